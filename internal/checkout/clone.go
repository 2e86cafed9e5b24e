package checkout

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

const alternatesName = "objects/info/alternates"

// clone is one git repository in a checkout: the superproject or a submodule.
// It is stored in the baseline.
type clone struct {
	// WorkTree and GitDir are relative to the checkout.
	WorkTree, GitDir string
	// Mirror is the directory whose objects the clone borrows.
	Mirror string
	// Given are the commits that every node has wherever it makes this clone.
	Given []fsm.Commit
	// LFS has the object id of each file in Git LFS, by its name in the clone.
	LFS map[string]string
}

func newClone(workTree, gitDir string, r *mirror, src Source) *clone {
	cl := &clone{WorkTree: workTree, GitDir: gitDir, Mirror: r.dir, Given: []fsm.Commit{src.Head}}
	if src.Merge.Base != "" {
		cl.Given = append(cl.Given, src.Merge.Base)
	}
	return cl
}

// git runs git in a clone that no run has touched yet.
func (c *Checkout) git(cl *clone) git {
	return git{dir: filepath.Join(c.Path(), cl.GitDir), workTree: filepath.Join(c.Path(), cl.WorkTree)}
}

// noCredential is the last credential helper that git tries. It only explains
// why a script's git cannot reach a private repository.
const noCredential = `!f() { test "$1" != get || echo 'Atoll gives its credential to git in hooks and steps only with --write-git-creds.' >&2; }; f`

// update changes a clone's work tree to src's commit, starting from git's index
// if there is one. has is the commit whose files it is known to have, if any.
func (c *Checkout) update(ctx context.Context, cl *clone, r *mirror, src Source, has fsm.Commit) error {
	refs, err := r.forgeRefs(ctx, src)
	if err != nil {
		return err
	}
	files := map[string]string{alternatesName: gitQuote(filepath.Join(r.dir, "objects")) + "\n"}
	if name, ok := defaultBranch(refs); ok {
		files[remoteBranches+"HEAD"] = "ref: " + name + "\n"
	}
	delete(refs, forgeHead)
	config := coreConfig(src.Head, false) +
		section("remote", "origin", setting{"url", src.Remote.URL}, setting{"fetch", "+" + branches + "*:" + remoteBranches + "*"}) +
		section("credential", src.Remote.URL, setting{"helper", noCredential})
	head := string(src.commit())
	if refs[tags+src.HeadBranch] != "" && refs[remoteBranches+src.HeadBranch] == "" {
		src.HeadBranch = "" // a plan of a tag
	}
	for name, tip := range map[string]fsm.Commit{src.HeadBranch: src.Head, src.BaseBranch: cmp.Or(src.Merge.Base, src.Base)} {
		if tip != "" && plainBranch.MatchString(name) {
			refs[remoteBranches+name] = tip
		}
	}
	if branch := src.branch(); plainBranch.MatchString(branch) {
		head, refs[branches+branch] = "ref: "+branches+branch, src.commit()
		config += section("branch", branch, setting{"remote", "origin"}, setting{"merge", branches + branch})
	}
	var packed strings.Builder
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		fmt.Fprintf(&packed, "%s %s\n", refs[name], name)
	}
	g := c.git(cl)
	files["HEAD"], files["packed-refs"], files["config"] = head+"\n", packed.String(), config
	if err := writeGitDir(g.dir, files); err != nil || has == src.commit() {
		return err
	}
	_, err = g.run(ctx, "read-tree", "--reset", "-u", "HEAD")
	return err
}

// plainBranch matches the branch names that are safe to write into a file of
// refs. Git allows a few more.
var plainBranch = regexp.MustCompile(`^[^\x00-\x20\x7f~^:?*\[\\]+$`)

// branch is the one that is checked out.
func (s Source) branch() string {
	if s.Merge.Commit != "" {
		return s.BaseBranch
	}
	return s.HeadBranch
}
