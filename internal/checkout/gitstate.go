package checkout

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// This file finds what a run changed in .git, such as commits, fetched refs and
// settings, so that a bundle can carry it.

// walkGit visits what a bundle may carry of the checkout's .git.
func (c *Checkout) walkGit(ctx context.Context, clones []*clone, visit func(file) error) error {
	dir := file{name: gitDirName, path: filepath.Join(c.Path(), gitDirName), box: c.box}
	var err error
	if dir.stamp, err = stampOf(dir.path); err != nil || !dir.Mode.IsDir() {
		return ignoreMissing(err)
	}
	given := map[string]bool{}
	for _, cl := range clones {
		given[path.Join(cl.GitDir, alternatesName)] = true // it names this node's mirror
		for _, oid := range cl.LFS {
			given[path.Join(cl.GitDir, lfsObjects, oid[:2], oid[2:4], oid)] = true
		}
		for _, scratch := range []string{"lfs/tmp", "lfs/incomplete", "lfs/logs"} {
			given[path.Join(cl.GitDir, scratch)] = true
		}
	}
	if err := visit(dir); err != nil {
		return err
	}
	return walkBelow(ctx, dir, regularOnly(func(f file) error {
		if given[f.name] || !f.Mode.IsDir() && path.Ext(f.name) == ".lock" {
			return fs.SkipDir
		}
		return visit(f)
	}))
}

// markGit returns the stamps of .git, and keeps each clone's index for gitChanges.
func (c *Checkout) markGit() (map[string]stamp, error) {
	root, err := os.OpenRoot(c.dir.dir()) // a bundle may have made .git a link
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for i, cl := range c.clones {
		// Git replaces an index, and never writes into one. Without the link, a
		// bundle at worst carries an index that it does not need.
		_ = os.Remove(c.dir.markedIndexPath(i))
		_ = root.Link(filepath.Join(treeName, cl.GitDir, "index"), filepath.Base(c.dir.markedIndexPath(i)))
	}
	stamps := map[string]stamp{}
	return stamps, c.walkGit(context.Background(), c.clones, func(f file) error {
		stamps[f.name] = f.stamp
		return nil
	})
}

// gitChanges returns the files in .git that are new or changed since the
// baseline, and the names that are gone.
func (c *Checkout) gitChanges(ctx context.Context, base baseline) (changed []file, gone []string, err error) {
	if base.Git == nil { // an older build made the baseline
		return nil, nil, nil
	}
	isDir := map[string]bool{} // has a key for all that exists
	collect := func(f file) error {
		if _, seen := isDir[f.name]; !seen && base.Git[f.name] != f.stamp {
			changed = append(changed, f)
		}
		isDir[f.name] = f.Mode.IsDir()
		return nil
	}
	if err := c.walkGit(ctx, base.Clones, collect); err != nil {
		return nil, nil, err
	}
	for i, cl := range base.Clones {
		// Even git status rewrites the index, to record the files' times.
		changed = slices.DeleteFunc(changed, func(f file) bool {
			return f.name == cl.GitDir+"/index" && c.sameEntries(ctx, cl, f.path, c.dir.markedIndexPath(i))
		})
		pack, err := c.packBorrowed(ctx, cl, changed)
		if err != nil {
			return nil, nil, fmt.Errorf("keep the commits in %s: %w", cl.GitDir, err)
		}
		// The pack may have replaced one of the same name.
		changed = slices.DeleteFunc(changed, func(f file) bool { return slices.Contains(pack, f.name) })
		for _, name := range pack {
			f := file{name: name, path: filepath.Join(c.Path(), name), box: c.box}
			if f.stamp, err = stampOf(f.path); err != nil {
				return nil, nil, err
			}
			changed = append(changed, f)
		}
	}
	return changed, goneFrom(base.Git, isDir), nil
}

// inspect runs git on a clone's files and objects, but with the mirror's config. A
// run may have changed the clone's own config to name programs for git to start.
func (c *Checkout) inspect(cl *clone) git {
	g := c.git(cl)
	return git{dir: cl.Mirror, workTree: g.workTree, box: c.box, env: []string{
		"GIT_OBJECT_DIRECTORY=" + filepath.Join(g.dir, "objects"),
		"GIT_INDEX_FILE=" + filepath.Join(g.dir, "index"),
		"GIT_SHALLOW_FILE=" + filepath.Join(g.dir, "shallow"),
	}}
}

// sameEntries reports whether two index files stage the same content.
func (c *Checkout) sameEntries(ctx context.Context, cl *clone, a, b string) bool {
	list := func(index string) (string, error) {
		g := c.inspect(cl)
		g.env = append(g.env, "GIT_INDEX_FILE="+index)
		return g.run(ctx, "ls-files", "--stage", "-v", "-z")
	}
	inA, errA := list(a)
	inB, errB := list(b)
	return errors.Join(errA, errB) == nil && exists(b) && inA == inB
}

var (
	// refFile matches the files in a git directory that name objects.
	refFile = regexp.MustCompile(`^([A-Z_]*HEAD|packed-refs|(refs|logs)/.*)$`)
	// namedObject finds the ids in them. Nothing can refer to the branches that
	// FETCH_HEAD marks as not-for-merge.
	namedObject = regexp.MustCompile(`\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b(?:\tnot-for-merge)?`)
)

// packBorrowed copies into a clone the objects that its changed refs and index
// need, and that it borrows from the mirror. Git does not fetch or write an object
// that this node's mirror happens to have, and another node's may lack it. It
// returns the names of the pack's files.
func (c *Checkout) packBorrowed(ctx context.Context, cl *clone, changed []file) ([]string, error) {
	args := []string{"rev-list", "--objects", "--no-object-names", "--ignore-missing", "--stdin"}
	revisions, staged := map[string]bool{}, false
	for _, f := range changed {
		name, ok := strings.CutPrefix(f.name, cl.GitDir+"/")
		if staged = staged || ok && name == "index"; !ok || !f.Mode.IsRegular() || !refFile.MatchString(name) {
			continue
		}
		var content strings.Builder
		if err := f.read(func() error { return f.copyTo(&content) }); err != nil {
			return nil, err
		}
		for _, id := range namedObject.FindAllString(content.String(), -1) {
			if commitPattern.MatchString(id) {
				revisions[id] = true
			}
		}
	}
	if staged {
		args = append(args, "--indexed-objects")
	} else if len(revisions) == 0 {
		return nil, nil
	}
	for _, commit := range cl.Given {
		revisions["^"+string(commit)], revisions["^"+string(commit)+"^{tree}"] = true, true
	}
	g := c.inspect(cl)
	g.stdin = strings.NewReader(strings.Join(slices.Sorted(maps.Keys(revisions)), "\n") + "\n")
	needed, err := g.run(ctx, args...)
	if err != nil || needed == "" {
		return nil, err
	}
	found, err := git{dir: cl.Mirror, stdin: strings.NewReader(needed)}.run(ctx, "cat-file", "--batch-check=%(objectname)")
	borrowed := slices.DeleteFunc(strings.SplitAfter(found, "\n"), func(line string) bool { return line == "" || strings.HasSuffix(line, " missing\n") })
	if err != nil || len(borrowed) == 0 {
		return nil, err
	}
	prefix := path.Join(cl.GitDir, "objects/pack/pack")
	g.stdin = strings.NewReader(strings.Join(borrowed, ""))
	id, err := g.run(ctx, "pack-objects", "--quiet", filepath.Join(c.Path(), prefix))
	prefix += "-" + strings.TrimSpace(id)
	return []string{prefix + ".pack", prefix + ".idx"}, err
}

// refreshIndexes records the times of this checkout's files in each index that
// came from another checkout. Without that, git diff-index calls every file changed.
func (c *Checkout) refreshIndexes(ctx context.Context, restored map[string]bool) {
	for _, cl := range c.clones {
		if restored[cl.GitDir+"/index"] {
			// It fails if a file really has changed.
			_, _ = c.inspect(cl).run(ctx, "update-index", "-q", "--ignore-submodules", "--refresh")
		}
	}
}
