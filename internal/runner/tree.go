package runner

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/inputs"
)

// loadConfig reads the repository's config, and returns the changed files that select
// projects. The caller must call done when it has finished with repo, even after an error.
func (d *discovery) loadConfig() (repo *config.Repo, changed []string, done func(), err error) {
	tree, changed, done, err := d.tree()
	if err != nil {
		return nil, nil, done, err
	}
	names := d.repoRules.ConfigFiles()
	if d.src.Base == "" || !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(d.diff.Changed, name) }) {
		repo, err = d.repoRules.Load(tree)
		return repo, changed, done, err
	}
	base := d.src
	base.Head, base.Merge = base.Base, fsm.Merge{}
	reader := d.runner.mirrors.Reader(d.assigned, base)
	defer reader.Close()
	inBase := slices.DeleteFunc(names, func(name string) bool {
		_, err := reader.Read(name, config.MaxFile)
		return errors.Is(err, fs.ErrNotExist)
	})
	repo, err = d.repoRules.LoadChange(tree, d.diff.Changed, inBase)
	return repo, changed, done, err
}

// tree returns the files of the checkout if there is one, and otherwise those of the commit.
func (d *discovery) tree() (tree config.Tree, changed []string, done func(), err error) {
	if d.co == nil {
		tree, done = d.commitTree(d.src, d.diff)
		return tree, d.diff.Changed, done, nil
	}
	var generated []string
	files, links, err := d.co.Files(d.assigned)
	if err == nil && d.Untracked {
		generated, err = d.co.Untracked(d.assigned)
	}
	read := func(name string) ([]byte, error) { return d.co.Read(name, config.MaxFile) }
	return config.NewTree(inputs.Commit{Files: files, Links: links, Read: read}), append(generated, d.diff.Changed...), func() {}, err
}

func (d *discovery) commitTree(src checkout.Source, diff checkout.Diff) (tree config.Tree, done func()) {
	reader := d.runner.mirrors.Reader(d.assigned, src)
	read := func(name string) ([]byte, error) { return reader.Read(name, config.MaxFile) }
	return config.NewTree(inputs.Commit{Files: diff.Files, Links: diff.Links, Read: read}), reader.Close
}
