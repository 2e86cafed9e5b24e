package terraform

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

// OutsideFile is a file that a plan wrote outside the checkout, such as
// /tmp/fn.zip. Other runs may write the same path, and other nodes lack it. So
// a copy is kept with the plan, named by its hash, and the apply puts it back.
type OutsideFile struct {
	Path string      `json:"path"`
	Hash string      `json:"hash"`
	Mode os.FileMode `json:"mode"`
	// Archive is set on the output of a data source, which no apply rewrites.
	Archive bool `json:"archive,omitempty"`
}

func isBelow(dir, path string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// isNewTempFile reports whether a planned value names a file that this run may
// have written to a directory for temporary files. A path elsewhere is more
// likely to be one on the machine that the plan describes.
func (r Run) isNewTempFile(value string) bool {
	var stat unix.Stat_t
	return isTempFile(value) && unix.Stat(value, &stat) == nil && int(stat.Uid) == os.Getuid() && !time.Unix(stat.Mtim.Unix()).Before(r.Began)
}

func isTempFile(path string) bool {
	inTemp := func(dir string) bool { return isBelow(dir, path) }
	return filepath.IsAbs(path) && filepath.Ext(path) != ".tfstate" && slices.ContainsFunc([]string{os.TempDir(), "/tmp", "/var/tmp"}, inTemp)
}

// keepFiles copies those of the archives and other files that lie outside the
// checkout. archives maps paths to the checksums that the plan has for them.
func (r Run) keepFiles(dir string, archives map[string]string, others map[string]bool) (kept []OutsideFile, _ error) {
	for name := range archives {
		others[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		path := pathFrom(dir, name)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || isBelow(realPath(r.Checkout), realPath(path)) {
			continue
		}
		planned, isArchive := archives[name]
		copied := filepath.Join(r.Kept, fmt.Sprint("new-", os.Getpid()))
		if err := copyFile(path, copied, 0o600); err != nil {
			return nil, fmt.Errorf("keep %s for the apply: %w", path, err)
		}
		file := OutsideFile{Path: path, Hash: hashFile(copied), Mode: info.Mode().Perm(), Archive: isArchive}
		if sum, _ := base64.StdEncoding.DecodeString(planned); len(sum) > 0 && hex.EncodeToString(sum) != file.Hash {
			return nil, errOverwritten(path, "plan")
		}
		if err := os.Rename(copied, filepath.Join(r.Kept, file.Hash)); err != nil {
			return nil, err
		}
		kept = append(kept, file)
	}
	return kept, nil
}

func errOverwritten(path, during string) error {
	return fmt.Errorf("%s was overwritten during the %s, and no longer holds what was planned: "+
		"it is outside the checkout, where other runs write too, so move it below ${path.root}", path, during)
}

// RestoreFiles puts back the files that an apply's plans wrote outside the
// checkout. Other runs that use their directories wait until release is called.
func (r Run) RestoreFiles(p Process) (release func(), _ error) {
	var dirs []string
	files := slices.Clone(r.Passed)
	for _, plan := range r.Plans {
		for _, f := range plan.Files {
			dirs, files = append(dirs, filepath.Dir(f.Path)), append(files, f)
		}
		if len(plan.Files) > 0 {
			dirs = append(dirs, plan.Locks...)
		}
	}
	// The plan stage takes these locks in the same order.
	releasePassed, err := lockPassed(p, r.passedPaths())
	if err != nil {
		return nil, err
	}
	releaseDirs, err := lockDirs(p, dirs)
	if err != nil {
		releasePassed()
		return nil, err
	}
	release = func() { releaseDirs(); releasePassed() }
	for _, f := range files {
		if hashFile(f.Path) == f.Hash {
			continue
		}
		if err := copyFile(filepath.Join(r.Kept, f.Hash), f.Path, f.Mode); err != nil {
			release()
			return nil, fmt.Errorf("nothing was applied, since %s cannot be put back as it was planned: %w", f.Path, err)
		}
	}
	// Two plans of one stage may have written the same path.
	if err := r.checkFiles(); err != nil {
		release()
		return nil, fmt.Errorf("nothing was applied: %w", err)
	}
	return release, nil
}

// checkFiles fails if an archive is there with other content than was planned.
func (r Run) checkFiles() error {
	for _, plan := range r.Plans {
		for _, f := range plan.Files {
			if f.Archive && cmp.Or(hashFile(f.Path), f.Hash) != f.Hash {
				return errOverwritten(f.Path, "run")
			}
		}
	}
	return nil
}

func copyFile(from, to string, mode os.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	f, err := renameio.NewPendingFile(to, renameio.WithTempDir(filepath.Dir(to)), renameio.WithPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	if _, err := io.Copy(f, source); err != nil {
		return err
	}
	return f.CloseAtomicallyReplace()
}

// lockDirs makes the runs that write to the same directories take turns. The
// lock is on the directory itself, so it also holds among nodes that share a
// machine. A directory that cannot be locked is left out, since checksums still
// reveal a conflict.
func lockDirs(p Process, dirs []string) (release func(), _ error) {
	var held []*os.File
	release = func() {
		for _, f := range held {
			_ = f.Close()
		}
	}
	resolved := map[string]bool{}
	for _, dir := range dirs {
		_ = os.MkdirAll(dir, 0o755)
		resolved[realPath(dir)] = true
	}
	for _, dir := range slices.Sorted(maps.Keys(resolved)) {
		f, err := os.Open(dir)
		if err != nil {
			continue
		}
		held = append(held, f)
		for tries := 0; errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); tries++ {
			if tries == 0 {
				p.Print("Waiting for another run that uses files in " + dir + ".")
			}
			select {
			case <-p.Context.Done():
				release()
				return nil, p.Context.Err()
			case <-time.After(100 * time.Millisecond):
			}
		}
	}
	return release, nil
}
