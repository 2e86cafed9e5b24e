package cli

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/unicode/norm"

	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/inputs"
)

// checkDir is the directory that `atoll config check` treats as the repository.
type checkDir struct {
	root *os.Root
	// file is empty if the command named none. data is kept, since a pipe can be read only once.
	file string
	data []byte
	// links has the targets of the symbolic links that walk has found.
	links map[string]string
}

func openCheckDir(file string) (d *checkDir, err error) {
	d = &checkDir{file: file, links: map[string]string{}}
	if file != "" {
		if d.data, err = readBounded(os.Open, file); err != nil {
			return nil, err
		}
	}
	d.root, err = os.OpenRoot(filepath.Dir(file))
	return d, err
}

func (d *checkDir) close() { _ = d.root.Close() }

// readBounded reads just enough of an oversized file for it to be refused.
func readBounded(open func(string) (*os.File, error), name string) ([]byte, error) {
	f, err := open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, config.MaxFile+1))
}

// read treats a link that leaves the directory as missing, as it is in a commit.
func (d *checkDir) read(name string) ([]byte, error) {
	if info, err := d.root.Stat(name); err != nil || info.IsDir() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	return readBounded(d.root.Open, name)
}

// load reads the config as part of a tree of these files.
func (d *checkDir) load(rules config.Rules, files []string) (*config.Repo, error) {
	for _, name := range rules.ConfigFiles() {
		if _, err := d.root.Lstat(name); err == nil {
			files = append(files, name)
		}
	}
	tree := config.NewTree(inputs.Commit{Files: files, Links: d.links, Read: d.read})
	if d.file != "" {
		return rules.Parse(d.file, d.data, tree)
	}
	return rules.Load(tree)
}

// walk lists the files that a commit could contain, and skips what it cannot read.
func (d *checkDir) walk() (files []string) {
	_ = fs.WalkDir(d.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case entry.IsDir() && slices.Contains([]string{".git", ".terraform", ".terragrunt-cache"}, entry.Name()):
			return fs.SkipDir
		case entry.Type() == fs.ModeSymlink:
			files = append(files, name)
			d.links[name], _ = d.root.Readlink(name)
		case entry.Type().IsRegular():
			files = append(files, name)
		}
		return nil
	})
	return files
}

// missing lists the projects' directories that do not exist, once each.
func (d *checkDir) missing(projects []config.Project) (dirs []string) {
	for _, p := range projects {
		if !d.has(p.Dir) {
			dirs = append(dirs, p.Dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// configOnly reports whether the config was copied here without its repository.
func (d *checkDir) configOnly(projects []config.Project) bool {
	return len(d.missing(projects)) > 0 && !slices.ContainsFunc(projects, func(p config.Project) bool { return p.Dir != "." && d.has(p.Dir) })
}

func (d *checkDir) has(name string) bool {
	return slices.ContainsFunc([]string{name, norm.NFC.String(name), norm.NFD.String(name)}, func(form string) bool {
		_, err := d.root.Lstat(form)
		return err == nil
	})
}
