package checkout

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/atoll/atoll/internal/disk"
)

// How a used checkout gets back to the files that git wrote.

// treeRecord is what this process knows of a work tree that may be reused. It goes with
// the tree from one run to the next, so that a run in a large repository costs one walk.
type treeRecord struct {
	// pristine is the tree as git left it. It is on disk too.
	pristine baseline
	listings map[string]listing
	// final is set once the tree has been surveyed for the last time in a run.
	final *survey
}

// survey compares the files of a walk with the pristine ones.
type survey struct {
	pristine map[string]stamp
	// differing has the topmost names that are new or changed, and intact counts those outside them.
	differing []string
	intact    int
}

// add reports whether a file is pristine.
func (s *survey) add(f file) bool {
	if n := len(s.differing); n > 0 && strings.HasPrefix(f.name, s.differing[n-1]+"/") {
		return false
	}
	if before, ok := s.pristine[f.name]; ok && before == f.stamp {
		s.intact++
		return true
	}
	s.differing = append(s.differing, f.name)
	return false
}

var errAttributes = errors.New("the attributes have changed")

// recordPristine records the checkout as git has just left it. If it is a reused one, that
// fails when any .gitattributes differs from its previous commit's, because git does not rewrite a file
// when only its attributes change.
func (c *Checkout) recordPristine(src Source) error {
	index := filepath.Join(c.Path(), gitDirName, "index")
	info, statErr := os.Stat(index)
	reused := c.record != nil
	if !reused {
		if statErr != nil || c.area == nil || c.area.pool.limit == 0 || info.Size() < c.area.pool.minIndex {
			return nil
		}
		c.record = &treeRecord{listings: map[string]listing{}}
	}
	if before := c.record.pristine; before.Commit != src.commit() {
		now, err := c.mark(c.dir.pristinePath(), baseline{Commit: src.commit()})
		if c.record.pristine = now; err != nil {
			return err
		}
		if reused && (now.changesAttributesOf(before) || before.changesAttributesOf(now)) {
			return errAttributes
		}
	}
	// Through a hard link, this run could write the index from which the next one starts.
	if statErr == nil && ignoreMissing(os.Remove(c.dir.indexPath())) == nil && copyIndex(index, c.dir.indexPath(), info) == nil {
		c.code = src.code()
	}
	return nil
}

func (b baseline) changesAttributesOf(other baseline) bool {
	for name, stamp := range b.Files {
		if path.Base(name) == ".gitattributes" && other.Files[name] != stamp {
			return true
		}
	}
	return false
}

// copyIndex keeps the time of git's index too, by which git decides which entries to trust.
func copyIndex(from, to string, info fs.FileInfo) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, data, 0o666), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

// clean removes .git, and every file that has changed since recordPristine. It does not use
// git clean, which skips nested clones. The record keeps its Commit only if all the files of that are still there.
//
// A run can open a file for writing and hand the descriptor to a run that outlasts it. So
// before the checkout is used for another pull request or commit, such files are removed too.
func (c *Checkout) clean(ctx context.Context, forAnother bool) (err error) {
	if c.record == nil {
		pristine, err := readBaseline(c.dir.pristinePath())
		if err != nil {
			return err
		}
		c.record = &treeRecord{pristine: pristine, listings: map[string]listing{}}
	}
	r, found := c.record, c.record.final
	if root, err := stampOf(c.Path()); err != nil || root != r.pristine.Root {
		return errors.Join(err, fs.ErrInvalid)
	}
	if r.final = nil; found == nil || forAnother {
		found = &survey{pristine: r.pristine.Files}
		err = c.walkAll(ctx, nil, func(f file) error {
			if forAnother && f.Mode.IsRegular() {
				if f.stamp = (stamp{}); !disk.HasWriter(f.path) {
					f.stamp, _ = stampOf(f.path) // a writer may only just have left
				}
			}
			if !found.add(f) {
				return fs.SkipDir
			}
			return nil
		})
	}
	if found.intact < len(r.pristine.Files) {
		r.pristine.Commit = ""
	}
	for _, name := range append(found.differing, gitDirName) {
		err = errors.Join(err, disk.RemoveAll(filepath.Join(c.Path(), name)))
	}
	return err
}
