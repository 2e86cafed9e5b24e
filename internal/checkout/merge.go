package checkout

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// ErrConflict means that a pull request's head and its base cannot be merged.
var ErrConflict = errors.New("the branch conflicts with its base")

// Merge merges src's head into its base, with the head as the second parent.
// The new objects are stored in src.Blobs, because another node's git might
// merge differently.
func (m *Mirrors) Merge(ctx context.Context, src Source) (merge fsm.Merge, err error) {
	r, done := m.use(mirrorName(src.Pull.Repo))
	defer done()
	err = r.read(ctx, src, func() (err error) {
		merge, err = r.merge(ctx, src)
		return err
	})
	if err != nil {
		return fsm.Merge{}, fmt.Errorf("merge %s: %w", src.Pull, err)
	}
	return merge, nil
}

func (r *mirror) merge(ctx context.Context, src Source) (fsm.Merge, error) {
	if err := r.lock(ctx); err != nil {
		return fsm.Merge{}, err
	}
	defer r.unlock()
	head, base := string(src.Head), string(src.Base)
	g := git{dir: r.dir, config: []setting{{"user.name", "Atoll"}, {"user.email", "atoll@localhost"}}}
	out, err := g.run(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head)
	if failure, ok := errors.AsType[*gitError](err); ok {
		switch files := records(out); {
		case failure.exit.ExitCode() == 1 && len(files) > 1:
			err = forgeError{fmt.Errorf("%w, in %.1000s", ErrConflict, strings.Join(files[1:], ", "))}
		case strings.Contains(failure.stderr, "unrelated histories"):
			err = forgeError{errUnrelated}
		case strings.Contains(failure.stderr, "usage:"):
			err = forgeError{errors.New("--checkout-strategy=merge needs git 2.38 or later")}
		}
	}
	if err != nil {
		return fsm.Merge{}, err
	}
	commit, err := g.run(ctx, "commit-tree", "-p", base, "-p", head, "-m", "Merge "+head, strings.TrimRight(out, "\x00\n"))
	if err != nil {
		return fsm.Merge{}, err
	}
	merge := fsm.Merge{Commit: fsm.Commit(strings.TrimSpace(commit)), Base: src.Base}
	g.stdin = strings.NewReader(fmt.Sprintf("%s\n^%s\n^%s\n", merge.Commit, base, head))
	pack, err := g.run(ctx, "pack-objects", "--revs", "--stdout", "--quiet")
	if err != nil {
		return fsm.Merge{}, err
	}
	if merge.Pack, err = src.Blobs.Put(ctx, strings.NewReader(pack)); err != nil {
		return fsm.Merge{}, forgeError{err}
	}
	return merge, nil
}

// ensureMerge adds src's merge, if it has one, to a mirror that has its parents.
func (r *mirror) ensureMerge(ctx context.Context, src Source) error {
	wanted := []want{{commit: src.Merge.Commit}}
	if src.Merge.Commit == "" || len(r.lacks(wanted)) == 0 {
		return nil
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	defer r.unlock()
	if len(r.lacks(wanted)) == 0 {
		return nil
	}
	pack, err := src.Blobs.Open(ctx, src.Merge.Pack)
	if err != nil {
		return forgeError{err}
	}
	defer pack.Close()
	if _, err := (git{dir: r.dir, stdin: pack}).run(ctx, "index-pack", "--stdin"); err != nil {
		return err
	}
	_, err = r.git().run(ctx, "update-ref", pinPrefix+string(src.Merge.Commit), string(src.Merge.Commit))
	return err
}
