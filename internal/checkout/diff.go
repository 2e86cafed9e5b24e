package checkout

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

var errUnrelated = errors.New("the head and the base branch have no history in common")

// Diff lists a pull request's files and its changes. The lists of changes
// include deletions and both sides of renames, and are empty if the Source has
// no Base.
type Diff struct {
	// Files are the regular files and symbolic links at Head, or at the merge.
	Files []string
	// Links has the targets of those that are links.
	Links map[string]string
	// Fork is the merge base of Head and Base.
	Fork fsm.Commit
	// Changed are the files that differ between the merge base and Head.
	Changed []string
	// BaseChanged are the files that differ between the merge base and Base.
	// It leaves out those that Head has changed in the same way.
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
	if d.Files, d.Links, err = r.files(ctx, string(src.commit())); err != nil || base == "" {
		return d, err
	}
	fork, err := r.mergeBase(ctx, head, base)
	if err != nil {
		return d, err
	}
	d.Fork = fsm.Commit(fork)
	if d.Changed, err = r.changed(ctx, fork, head); err != nil {
		return d, err
	}
	if d.BaseChanged, err = r.changed(ctx, fork, base); err != nil || len(d.BaseChanged) == 0 {
		return d, err
	}
	different, err := r.changed(ctx, head, base)
	slices.Sort(different)
	d.BaseChanged = slices.DeleteFunc(d.BaseChanged, func(name string) bool {
		_, differs := slices.BinarySearch(different, name)
		return !differs
	})
	return d, err
}

func (r *mirror) mergeBase(ctx context.Context, a, b string) (string, error) {
	out, err := r.git().run(ctx, "merge-base", a, b)
	if failure, ok := errors.AsType[*gitError](err); ok && failure.exit.ExitCode() == 1 && failure.stderr == "" {
		return "", forgeError{errUnrelated}
	}
	return strings.TrimSpace(out), err
}

func (r *mirror) files(ctx context.Context, commit string) (files []string, links map[string]string, err error) {
	out, err := r.git().run(ctx, "ls-tree", "-r", "-z", commit)
	var linkNames, linkObjects []string
	for _, record := range records(out) {
		entry, name, _ := strings.Cut(record, "\t")
		if mode, object, isBlob := strings.Cut(entry, " blob "); isBlob {
			if files = append(files, name); mode == "120000" {
				linkNames, linkObjects = append(linkNames, name), append(linkObjects, object)
			}
		}
	}
	if err != nil || linkNames == nil {
		return files, nil, err
	}
	links, err = r.linkTargets(ctx, linkNames, linkObjects)
	return files, links, err
}

// linkTargets reads the objects of symbolic links.
func (r *mirror) linkTargets(ctx context.Context, names, objects []string) (map[string]string, error) {
	g := r.git()
	g.stdin = strings.NewReader(strings.Join(objects, "\n") + "\n")
	cmd := g.command(ctx, "cat-file", "--batch=%(objectsize)")
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("run git: %w", err)
	}
	links, out := map[string]string{}, bufio.NewReader(stdout)
	for i := 0; i < len(names) && err == nil; i++ {
		var size int
		if _, err = fmt.Fscanln(out, &size); err == nil {
			target, _ := out.Peek(min(size, out.Size())) // no system follows a longer link
			links[names[i]] = string(target)
			_, err = out.Discard(size + 1)
		}
	}
	_ = stdout.Close()
	return links, cmp.Or(err, cmd.Wait())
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
