// Package config owns the rules that say what Atoll works on: which
// repositories it serves, how their projects are set up, and which projects a
// change or a command selects. It reads no disk: a commit reaches it as a Tree.
//
// A Server is the operator's repos.yaml. It yields the Rules for one repository,
// which load that repository's atlantis.yaml as a Repo, which selects Projects.
package config

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/atoll/atoll/internal/inputs"
)

// Tree lists the files of one commit. Paths are clean, slash-separated and
// relative to the repository, whose root is ".".
type Tree struct {
	files map[string]bool
	dirs  map[string]bool
	// modules has the directories that directly hold Terraform files.
	modules    map[string]bool
	moduleDirs []string // sorted
	readFile   func(name string) ([]byte, error)
	inputs     *inputs.Model
}

// NewTree indexes a commit. The errors of its Read are passed on, wrapped.
func NewTree(c inputs.Commit) Tree {
	t := Tree{
		files:    make(map[string]bool, len(c.Files)),
		dirs:     map[string]bool{".": true},
		modules:  map[string]bool{},
		readFile: c.Read,
	}
	c.Read = t.read
	t.inputs = inputs.New(c)
	for _, file := range c.Files {
		t.files[file] = true
		dir := path.Dir(file)
		if inputs.IsTerraform(file) {
			t.modules[dir] = true
		}
		for ; !t.dirs[dir]; dir = path.Dir(dir) {
			t.dirs[dir] = true
		}
	}
	t.moduleDirs = slices.Sorted(maps.Keys(t.modules))
	return t
}

func (t Tree) read(name string) (data []byte, err error) {
	if err = fs.ErrNotExist; t.readFile != nil {
		data, err = t.readFile(name)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	return data, nil
}

func (t Tree) isModule(dir string) bool { return t.modules[dir] }

// leaf returns name if it is a file or a link, or else the parent of name that
// is one.
func (t Tree) leaf(name string) (string, bool) {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if t.files[name] {
			return name, true
		}
	}
	return "", false
}

// normalizeDir returns dir in the Unicode normalization form that the tree
// uses. Systems differ in that, and the difference is invisible.
func (t Tree) normalizeDir(dir string) string {
	for _, form := range []string{dir, norm.NFC.String(dir), norm.NFD.String(dir)} {
		if t.dirs[form] {
			return form
		}
	}
	return dir
}

// cleanDir reads a leading "/" as the root of the repository.
func cleanDir(dir string) string { return path.Clean(strings.TrimLeft(dir, "/")) }

// withPrefix returns the bounds of the sorted names that start with prefix.
func withPrefix(sorted []string, prefix string) (from, to int) {
	from, _ = slices.BinarySearch(sorted, prefix)
	n, _ := slices.BinarySearchFunc(sorted[from:], prefix, func(name, prefix string) int {
		if strings.HasPrefix(name, prefix) {
			return -1
		}
		return 1
	})
	return from, from + n
}
