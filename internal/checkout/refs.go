package checkout

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// ErrBadRef means that a name does not lead to exactly one commit.
var ErrBadRef = errors.New("bad ref")

const branches, tags = "refs/heads/", "refs/tags/"

// refPattern rejects what git would read as an option, a pattern or a refspec.
var refPattern = regexp.MustCompile(`^[^-+\x00-\x20~^:?*\[\\][^\x00-\x20~^:?*\[\\]*$`)

// Ref is a branch, a tag or a commit, as the forge has it now.
type Ref struct {
	Commit fsm.Commit
	// Name lacks refs/heads/ or refs/tags/. It is empty for a bare commit.
	Name   string
	Branch bool
}

// FindRef asks the forge where a branch or a tag points. It returns a full
// commit id without checking that it exists.
func FindRef(ctx context.Context, remote forge.Remote, name string) (Ref, error) {
	if commitPattern.MatchString(name) {
		return Ref{Commit: fsm.Commit(name)}, nil
	}
	if len(name) > 255 || !refPattern.MatchString(name) {
		return Ref{}, fmt.Errorf("%w: %.80q is not the name of a branch or a tag", ErrBadRef, name)
	}
	branch, tag := branches+name, tags+name
	if strings.HasPrefix(name, branches) || strings.HasPrefix(name, tags) {
		branch, tag = branches+strings.TrimPrefix(name, branches), tags+strings.TrimPrefix(name, tags)
	}
	out, err := runRemote(ctx, "/nonexistent", time.Minute, remote, "ls-remote", "--heads", "--tags", "--", remote.URL, branch, tag, tag+"^{}")
	if err != nil {
		return Ref{}, err
	}
	tips := map[string]fsm.Commit{}
	for line := range strings.Lines(out) {
		commit, ref, _ := strings.Cut(strings.TrimSpace(line), "\t")
		tips[strings.TrimSuffix(ref, "^{}")] = fsm.Commit(commit) // an annotated tag's commit follows it
	}
	switch {
	case tips[branch] != "" && tips[tag] != "":
		return Ref{}, fmt.Errorf("%w: say %s or %s, since there are both", ErrBadRef, branch, tag)
	case tips[branch] != "":
		return Ref{tips[branch], strings.TrimPrefix(branch, branches), true}, nil
	case tips[tag] != "":
		return Ref{tips[tag], strings.TrimPrefix(tag, tags), false}, nil
	}
	return Ref{}, fmt.Errorf("%w: %q is not a branch, a tag or a full commit id", ErrBadRef, name)
}
