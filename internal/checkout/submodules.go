package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// maxSubmodules stops a few small repositories that include each other many
// times from filling the disk.
const maxSubmodules = 1000

// submodule is a commit in a tree, and what .gitmodules says about it.
type submodule struct {
	name, path, url string
	commit          fsm.Commit
}

// filler adds LFS files and submodules to a checkout. It does not run git
// submodule, which would fetch for every checkout, from any URL that the pull
// request names, and with one set of credentials for all of them.
type filler struct {
	*Checkout
	mirrors *Mirrors
	// top is the superproject's source.
	top Source
}

// fill completes a clone whose own tree has been checked out.
func (f filler) fill(ctx context.Context, cl *clone, from upstream) error {
	f.clones = append(f.clones, cl)
	if err := f.fillLFS(ctx, cl, from); err != nil {
		return err
	}
	subs, err := listSubmodules(ctx, f.git(cl))
	if err != nil {
		return err
	}
	for _, sub := range subs {
		if err := f.addSubmodule(ctx, cl, from, sub); err != nil {
			return fmt.Errorf("submodule %.200q: %w", sub.path, err)
		}
	}
	return nil
}

// listSubmodules returns the submodules that git clone would check out. Like git,
// it leaves out those with "update = none", and those that .gitmodules does not name.
func listSubmodules(ctx context.Context, g git) ([]submodule, error) {
	if !exists(filepath.Join(g.workTree, ".gitmodules")) {
		return nil, nil
	}
	settings, err := g.committedConfig(ctx, ".gitmodules")
	if err != nil {
		return nil, err
	}
	values, names := map[string]string{}, map[string]string{}
	for _, s := range settings {
		if key, ok := strings.CutPrefix(s.key, "submodule."); ok {
			values[key] = s.value
			if name, ok := strings.CutSuffix(key, ".path"); ok {
				names[s.value] = name
			}
		}
	}
	// Paths come from the index, where git allows none that leaves the work tree.
	out, err := g.run(ctx, "ls-files", "--stage", "-z")
	var subs []submodule
	for _, record := range records(out) {
		entry, dir, _ := strings.Cut(record, "\t")
		if name, ok := names[dir]; ok && strings.HasPrefix(entry, "160000 ") && values[name+".update"] != "none" {
			subs = append(subs, submodule{name, dir, values[name+".url"], fsm.Commit(strings.Fields(entry)[1])})
		}
	}
	return subs, err
}

func (f filler) addSubmodule(ctx context.Context, parent *clone, parentFrom upstream, sub submodule) error {
	workTree, gitDir := path.Join(parent.WorkTree, sub.path), path.Join(parent.GitDir, "modules", sub.name)
	if err := f.checkPlace(parent, sub.name, workTree, gitDir); err != nil {
		return err
	}
	upstreams, err := f.top.locate(ctx, parentFrom.remote.URL, sub.url)
	if err != nil {
		return err
	}
	var failures []error
	for _, from := range upstreams {
		src := Source{Remote: from.remote, Head: sub.commit, HeadRef: "HEAD", RefsAsOf: f.top.RefsAsOf}
		r := f.borrow(f.mirrors, from.mirror)
		cl := newClone(workTree, gitDir, r, src)
		if err := r.read(ctx, src, func() error { return f.update(ctx, cl, r, src, "") }); err != nil {
			failures = append(failures, from.explain(err))
			continue
		}
		if err := f.link(parent, cl, sub.name, from.remote.URL); err != nil {
			return err
		}
		return f.fill(ctx, cl, from)
	}
	return errors.Join(failures...)
}

// checkPlace refuses a submodule that would be written outside its own two
// directories.
func (f filler) checkPlace(parent *clone, name, workTree, gitDir string) error {
	if len(f.clones) > maxSubmodules {
		return fmt.Errorf("the repository has more than %d submodules", maxSubmodules)
	}
	// Some file systems ignore case.
	inside := func(other *clone) bool {
		return !strings.HasPrefix(parent.GitDir+"/", other.GitDir+"/") && strings.HasPrefix(strings.ToLower(gitDir), strings.ToLower(other.GitDir)+"/")
	}
	if !filepath.IsLocal(name) || name != path.Clean(name) || name == "." || slices.ContainsFunc(f.clones, inside) || exists(filepath.Join(f.Path(), gitDir)) {
		return fmt.Errorf("its name %.200q is not a directory of its own in .git/modules", name)
	}
	for dir := workTree; dir != "."; dir = path.Dir(dir) {
		if info, err := os.Lstat(filepath.Join(f.Path(), dir)); err != nil || !info.IsDir() {
			return fmt.Errorf("%.200q is not a directory", dir)
		}
	}
	return nil
}

// link connects a submodule's work tree, its git directory and its parent, as git
// submodule update --init does.
func (f filler) link(parent, cl *clone, name, url string) error {
	g := f.git(cl)
	toGitDir, err := filepath.Rel(g.workTree, g.dir)
	if err != nil {
		return err
	}
	toWorkTree, err := filepath.Rel(g.dir, g.workTree)
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(g.workTree, gitDirName), []byte("gitdir: "+toGitDir+"\n"), 0o666),
		g.addConfig(section("core", "", setting{"worktree", toWorkTree})),
		f.git(parent).addConfig(section("submodule", name, setting{"active", "true"}, setting{"url", url})),
	)
}

// inSubmodule reports whether a file of the checkout belongs to a submodule.
func inSubmodule(clones []*clone, name string) bool {
	return slices.ContainsFunc(clones, func(cl *clone) bool { return strings.HasPrefix(name, cl.WorkTree+"/") })
}
