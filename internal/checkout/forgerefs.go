package checkout

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
)

const (
	remoteBranches = "refs/remotes/origin/"
	// forgeHead is where a mirror keeps the tip of the default branch.
	forgeHead = "refs/forge/HEAD"
	// refListName is a file in a mirror that lists the forge's branches and
	// tags. Its modification time is when the forge was asked for them.
	refListName = "forge-refs"
)

// forgeRefs returns the forge's branches and tags under the names that they have
// in a clone, and forgeHead. It returns none if src does not ask for them.
func (r *mirror) forgeRefs(ctx context.Context, src Source) (map[string]fsm.Commit, error) {
	refs := map[string]fsm.Commit{}
	if src.RefsAsOf.IsZero() {
		return refs, nil
	}
	if err := r.ensureRefs(ctx, src); err != nil {
		return nil, err
	}
	list, err := os.ReadFile(filepath.Join(r.dir, refListName))
	for line := range strings.Lines(string(list)) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		refs[name] = fsm.Commit(id)
	}
	return refs, err
}

func (r *mirror) ensureRefs(ctx context.Context, src Source) error {
	path := filepath.Join(r.dir, refListName)
	fresh := func() bool {
		info, err := os.Stat(path)
		return err == nil && !info.ModTime().Before(src.RefsAsOf)
	}
	if fresh() {
		return nil
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	defer r.unlock()
	if fresh() {
		return nil
	}
	asked := time.Now()
	// As a pattern, HEAD may be missing.
	if err := r.fetchLocked(ctx, src.Remote, "+"+branches+"*:"+remoteBranches+"*", "+"+tags+"*:"+tags+"*", "+HEAD*:"+forgeHead+"*"); err != nil {
		return err
	}
	list, err := r.git().run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", remoteBranches, tags, forgeHead)
	if err != nil {
		return err
	}
	if err := disk.WriteFile(path, []byte(list)); err != nil {
		return err
	}
	return os.Chtimes(path, asked, asked)
}

// defaultBranch returns the ref in refs that origin/HEAD should point to. As git
// clone does with older servers, it looks for a branch at the same commit.
func defaultBranch(refs map[string]fsm.Commit) (ref string, ok bool) {
	for _, name := range append([]string{remoteBranches + "main", remoteBranches + "master"}, slices.Sorted(maps.Keys(refs))...) {
		if strings.HasPrefix(name, remoteBranches) && refs[name] != "" && refs[name] == refs[forgeHead] {
			return name, true
		}
	}
	return "", false
}
