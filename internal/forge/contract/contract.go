// Package contract checks that a forge keeps the promises of forge.Forge, as
// far as one credential can find out alone. `atoll doctor --live` runs its cases
// on a user's forge, and tests/contract runs them on every adapter.
//
// The cases work on branches that share no history with the repository's own,
// and merge only into one of those.
package contract

import (
	"context"
	"errors"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// Forge is a forge on which pull requests can be opened and closed, which Atoll
// otherwise leaves to people.
type Forge interface {
	forge.Forge
	// OpenPull opens a pull request between two branches of repo, and returns its number.
	OpenPull(ctx context.Context, repo fsm.Repo, branch, base, title string) (int64, error)
	// ClosePull closes a pull request without merging it.
	ClosePull(ctx context.Context, id fsm.PullID) error
}

// A step is one case. It builds on what the steps before it have left in the scene.
type step struct {
	// calls are the methods that it checks, with commas between them.
	calls   string
	promise string
	check   func(*scene, context.Context) error
	// vital is set if the later steps cannot do without it.
	vital bool
}

var steps = []step{
	{"Ping, Examine", "the credential is accepted, and may write", (*scene).checkCredential, false},
	{"Repository", "the repository is found, and a missing one is not", (*scene).checkRepository, true},
	{"OpenIssue, OwnIssues, EditIssue", "issues are opened, listed, edited and closed", (*scene).checkIssues, false},
	{"Remote", "git can read and push", (*scene).checkRemote, true},
	{"Pull", "a new pull request is shown, with the tips of its branches", (*scene).checkOpening, true},
	{"CanWrite", "its author may write, and a stranger may not", (*scene).checkAccess, false},
	{"Teams", "a user's teams can be read", (*scene).checkTeams, false},
	{"PostComment, OwnComments, DeleteComment", "comments keep their text up to the limit, and are deleted", (*scene).checkComments, false},
	{"HideComment", "a hidden comment keeps its marker", (*scene).checkHiding, false},
	{"React", "a reaction is accepted", (*scene).checkReaction, false},
	{"CommentsSince", "only newer comments are listed, oldest first", (*scene).checkCommentsSince, false},
	{"ChangedSince", "a push is a change, and a comment is none", (*scene).checkChangedSince, false},
	{"Pull, HeadRef", "the head follows a push, and the old one can be fetched", (*scene).checkHead, false},
	{"SetStatus", "each state is accepted, but not for an unknown commit", (*scene).checkStatuses, false},
	{"Approved", "without a review it is not approved", (*scene).checkUnapproved, false},
	{"OpenPulls", "open pull requests are listed as they are", (*scene).checkOpenPulls, true},
	{"Mergeable, Merge", "only the present head is merged, and its branch is deleted", (*scene).checkMerge, true},
	{"Mergeable", "a conflict shows", (*scene).checkConflict, false},
	{"Pull, MergedSince", "a merge is told from a close", (*scene).checkEndings, false},
}

// beyondReach is what one credential cannot check alone.
var beyondReach = []Result{
	{"Sent, Parse", "webhooks are understood", NotTried, "the forge would have to reach this machine"},
	{"DismissApprovals", "approvals count, and are dismissed", NotTried, "an approval needs a second person"},
	{"Pull", "forks, drafts and renamed repositories are recognised", NotTried, "that needs a second person, or changes the repository"},
	{"Approved, Mergeable", "force-pushes, required checks and required workflows are read", NotTried, "that needs an approval, and rules for the scratch branch"},
	{"Merge, Below", "merge queues and stacks are joined", NotTried, "that needs rules for the scratch branch"},
}

// Outcome is how a case ended.
type Outcome int

// The outcomes.
const (
	Held Outcome = iota
	Failed
	NotTried
)

// Result is what came of one case. It holds no secret.
type Result struct {
	// Calls names methods of forge.Forge, with commas between them.
	Calls   string
	Promise string
	Outcome Outcome
	// Reason is empty if the promise held.
	Reason string
}

// Run goes through the cases on a scratch repository, and then removes what it
// has made, even if ctx has ended. The last result is that of the clean-up.
func Run(ctx context.Context, f Forge, repo fsm.Repo) (results []Result) {
	s := newScene(f, repo)
	defer func() {
		result := Result{Calls: "clean-up", Promise: "no branch, open pull request or open issue is left"}
		if err := s.cleanUp(context.WithoutCancel(ctx)); err != nil {
			result.Outcome, result.Reason = Failed, err.Error()+"\nLook for "+s.tag+" in the repository's branches, pull requests and issues."
		}
		results = append(results, result)
	}()
	obstacle := ""
	for _, step := range steps {
		result := Result{step.calls, step.promise, NotTried, obstacle}
		if obstacle == "" {
			result.Outcome, result.Reason = s.try(ctx, step)
		}
		if obstacle == "" && step.vital && result.Outcome == Failed {
			obstacle = "it builds on " + strings.ReplaceAll(step.calls, ", ", " and ")
		}
		results = append(results, result)
	}
	return append(results, beyondReach...)
}

// optional is the error of a case that needs a permission which Atoll can do without.
type optional struct{ error }

func (s *scene) try(ctx context.Context, step step) (Outcome, string) {
	err := ctx.Err()
	if err == nil {
		err = step.check(s, ctx)
	}
	switch _, excused := errors.AsType[optional](err); {
	case err == nil:
		return Held, ""
	case ctx.Err() != nil:
		return NotTried, "the check was interrupted"
	case excused:
		return NotTried, err.Error()
	}
	return Failed, err.Error()
}
