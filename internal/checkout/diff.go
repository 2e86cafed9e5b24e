package checkout

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

var errUnrelated = errors.New("the head and the base branch have no history in common")

// Diff lists a pull request's files and its changes. The lists of changes
// include deletions and both sides of renames, and are empty if the Source has
// no Base.
type Diff struct {
	// Files are the regular files and symbolic links at Head, or at the merge.
	Files []string
	// Changed are the files that differ between the merge base and Head.
	Changed []string
	// BaseChanged are the files that differ between the merge base and Base.
	// Head lacks these changes.
	BaseChanged []string
}

// Diff compares src's commits, which it fetches if need be, without a checkout.
func (m *Mirrors) Diff(ctx context.Context, src Source) (Diff, error) {
	r, done := m.use(mirrorName(src.Pull.Repo))
	defer done()
	var d Diff
	err := r.read(ctx, src, func() (err error) {
		d, err = r.diff(ctx, src)
		return err
	})
	if err != nil {
		return Diff{}, fmt.Errorf("read %s: %w", src.Pull, err)
	}
	return d, nil
}

func (r *mirror) diff(ctx context.Context, src Source) (d Diff, err error) {
	head, base := string(src.Head), string(src.Base)
	if d.Files, err = r.files(ctx, string(src.commit())); err != nil || base == "" {
		return d, err
	}
	fork, err := r.mergeBase(ctx, head, base)
	if err != nil {
		return d, err
	}
	if d.Changed, err = r.changed(ctx, fork, head); err != nil {
		return d, err
	}
	d.BaseChanged, err = r.changed(ctx, fork, base)
	return d, err
}

func (r *mirror) mergeBase(ctx context.Context, a, b string) (string, error) {
	out, err := r.git().run(ctx, "merge-base", a, b)
	if failure, ok := errors.AsType[*gitError](err); ok && failure.exit.ExitCode() == 1 && failure.stderr == "" {
		return "", forgeError{errUnrelated}
	}
	return strings.TrimSpace(out), err
}

func (r *mirror) files(ctx context.Context, commit string) ([]string, error) {
	out, err := r.git().run(ctx, "ls-tree", "-r", "-z", commit)
	var files []string
	for _, record := range records(out) {
		if object, name, _ := strings.Cut(record, "\t"); strings.Contains(object, " blob ") {
			files = append(files, name)
		}
	}
	return files, err
}

func (r *mirror) changed(ctx context.Context, from, to string) ([]string, error) {
	if from == to {
		return nil, nil
	}
	out, err := r.git().run(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to)
	return records(out), err
}

// records splits the output of -z.
func records(out string) []string {
	if out == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(out, "\x00"), "\x00")
}
