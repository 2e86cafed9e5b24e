package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
)

// maxCommandAge is how old a command that changes infrastructure may be when the leader
// first checks it. After that its author may no longer be watching, or may no longer
// want it.
const maxCommandAge = 15 * time.Minute

// Gate holds the settings that decide which events are admitted. Each field comes from
// a server flag.
type Gate struct {
	Repos *config.Server
	// Teams are the allowlists, by forge host.
	Teams map[string]config.TeamAllowlist
	// TrustedBots are the accounts that need no write access, by forge host.
	TrustedBots map[string][]string
	// Env is the environment of the team_authz command.
	Env []string

	AllowReaders, AllowForks, AllowDrafts, NoAutoplan bool
	NoAutoplanLabel, NoAutomergeLabel, NoUnlockLabel  string

	SilenceForks, SilenceNoProjects               bool
	SilenceStatusNoPlans, SilenceStatusNoProjects bool
	PendingApply                                  bool
	Emoji                                         string
}

// pullEvent is a queued event together with the state of its pull request.
type pullEvent struct {
	fsm.QueuedEvent
	// pull was just fetched from the forge, and stored is the state machine's record.
	pull   forge.Pull
	stored fsm.Pull
	// projects are the pull request's known projects. They are loaded only if the
	// command selects projects by a pattern, or has several selectors.
	projects []fsm.Project
}

// needsAutoplan reports whether the pull request is open and has a change that has not
// been planned automatically yet.
func (e pullEvent) needsAutoplan() bool {
	return e.pull.State.Open && (!e.stored.Autoplanned || !e.stored.State.SameChange(e.pull.State))
}

// checkSelections refuses an apply with several selectors as a whole, if one of them alone would be refused for what it names.
func (e pullEvent) checkSelections() fsm.Reason {
	if e.Request.Verb != fsm.VerbApply || len(e.Request.More) == 0 || e.stored.Job != 0 { // it is admitted again after the job
		return fsm.Reason{}
	}
	for _, sel := range e.Request.Selections() {
		matches, _ := config.Matcher(sel) // the comment's parser has checked it
		switch n := len(slices.DeleteFunc(slices.Clone(e.projects), func(p fsm.Project) bool { return !matches(p) })); {
		case n == 0:
			return fsm.Reason{Cause: fsm.CauseNoPlan}
		case n > 1 && !sel.Pattern:
			return fsm.Reason{Cause: fsm.CauseAmbiguous}
		}
	}
	return fsm.Reason{}
}

// decideEvent records in op whether the event is ignored or refused, and the options for its job.
func (a *admitter) decideEvent(ctx context.Context, op *fsm.Admit, e pullEvent) (err error) {
	if op.Ignore = a.Gate.ignores(e); op.Ignore {
		return nil
	}
	f, err := a.Forges.For(e.Pull.Repo)
	if err != nil {
		return err
	}
	op.Options = a.Gate.jobOptions(e, a.store.Format())
	op.Refusal, err = a.checkCommand(ctx, f, e)
	if err == nil && !op.Refusal.IsSet() && e.Request.Verb == fsm.VerbApprove {
		op.Options.OwnedPolicySets, op.Refusal, err = a.Gate.ownedSets(ctx, f, e)
	}
	if err == nil && !op.Refusal.IsSet() {
		op.Refusal = e.checkSelections()
	}
	if errors.Is(err, forge.ErrAccessUnknown) {
		op.Refusal, err = fsm.Reason{Cause: fsm.CauseNoAccess, Text: err.Error()}, nil
	}
	// A push is not a command. If the user who pushed may not plan, the push is ignored
	// instead of being answered with a refusal.
	op.Ignore = e.Kind == fsm.EventPullChanged && op.Refusal.Cause == fsm.CauseForbidden
	return err
}

// ignores reports whether the event should start no job and get no answer.
func (g Gate) ignores(e pullEvent) bool {
	switch {
	case e.Kind == fsm.EventLockGranted:
		return false
	case !g.Repos.For(e.Pull.Repo, e.pull.State.BaseBranch).Served:
		return true
	case e.pull.State.Fork && !g.AllowForks && g.SilenceForks:
		return true
	}
	return e.Kind == fsm.EventPullChanged && (g.NoAutoplan || e.pull.Draft && !g.AllowDrafts || e.pull.Labelled(g.NoAutoplanLabel))
}

func (g Gate) jobOptions(e pullEvent, format fsm.Format) fsm.JobOptions {
	opts := fsm.JobOptions{QuietIfEmpty: g.SilenceNoProjects, KeepOpen: e.pull.Labelled(g.NoAutomergeLabel), PendingApply: g.PendingApply}
	rules := g.Repos.For(e.Pull.Repo, e.pull.State.BaseBranch)
	if opts.Labels = rules.Placement().LabelsFor(e.Request.Verb); format >= fsm.Format2 {
		opts.Track, opts.AppliesOnMerge, opts.KeepOpen = true, rules.AppliesOnMerge() && e.pull.State.Open, opts.KeepOpen || e.pull.State.Merged
		opts.LabelsFor = map[fsm.Verb]fsm.Labels{fsm.VerbPlan: rules.Placement().LabelsFor(fsm.VerbPlan), fsm.VerbApply: rules.Placement().LabelsFor(fsm.VerbApply)}
	}
	if e.Kind == fsm.EventComment {
		opts.NoEmptyStatus = g.SilenceNoProjects && g.SilenceStatusNoProjects
	} else {
		opts.NoEmptyStatus = g.SilenceStatusNoPlans || g.SilenceStatusNoProjects
	}
	// The comment parser has already validated the pattern.
	if matches, err := config.Matcher(e.Request.Selections()...); err == nil && e.Request.IsMatched() {
		opts.Matches = slices.DeleteFunc(slices.Clone(e.projects), func(p fsm.Project) bool { return !matches(p) })
	}
	return opts
}

// queuePlace returns a pull request's place in a merge queue, if that is of any concern:
// if its group needs statuses, or Atoll has put it there.
func (g Gate) queuePlace(pull forge.Pull, wasQueued bool) *fsm.QueuePlace {
	rules := g.Repos.For(pull.ID.Repo, pull.State.BaseBranch)
	if pull.Queue == nil || !rules.Served || pull.Queue.Group == "" && !wasQueued {
		return nil
	}
	place := *pull.Queue
	place.AppliesOnMerge, place.NoEmptyStatus = rules.AppliesOnMerge(), g.SilenceStatusNoPlans || g.SilenceStatusNoProjects
	return &place
}

// checkCommand checks that the repository, the pull request and the user are allowed to
// run what the event asks for, and that the command is recent enough. It returns the
// reason to refuse the event, or the zero Reason if there is none.
func (a *admitter) checkCommand(ctx context.Context, f forge.Forge, e pullEvent) (fsm.Reason, error) {
	g, verb := a.Gate, e.Request.Verb
	switch {
	case e.Request.Refusal.IsSet() || verb == fsm.VerbHelp:
		return fsm.Reason{}, nil
	case !a.Filter.Allowlist.Allows(e.Pull.Repo):
		return fsm.Reason{Cause: fsm.CauseNotAllowlisted}, nil
	case e.pull.State.Fork && !e.pull.State.Merged && !g.AllowForks && (e.Kind != fsm.EventComment || verb.RunKind() != ""):
		return fsm.Reason{Cause: fsm.CauseFork}, nil
	case e.pull.State.Open && e.pull.State.Base == "" && (e.Kind != fsm.EventComment || verb.RunKind() != ""):
		return forbidden("The base branch %q has been deleted.", e.pull.State.BaseBranch), nil
	case verb == fsm.VerbApply && e.pull.State.Open && g.Repos.For(e.Pull.Repo, e.pull.State.BaseBranch).AppliesOnMerge():
		if refusal := fsm.RequireFormat("apply_on: merge", fsm.Format2, a.store.Format()); refusal != nil {
			return forbidden("%s", refusal.Message), nil
		}
		return fsm.Reason{Cause: fsm.CauseAppliesOnMerge}, nil
	case e.Kind == fsm.EventPullChanged && e.needsAutoplan():
		return a.authorize(ctx, f, e, fsm.VerbPlan)
	case verb == fsm.VerbUnlock && e.pull.Labelled(g.NoUnlockLabel):
		return forbidden("This pull request has the label %q, so it cannot be unlocked.", g.NoUnlockLabel), nil
	case e.Kind != fsm.EventComment || e.Examined:
		return fsm.Reason{}, nil
	}
	isAuthor := func(login string) bool { return strings.EqualFold(login, e.User) }
	if !g.AllowReaders && !slices.ContainsFunc(g.TrustedBots[e.Pull.Repo.Host], isAuthor) {
		if allowed, err := f.CanWrite(ctx, e.Pull.Repo, e.User, e.Access); !allowed {
			return fsm.Reason{Cause: fsm.CauseNoAccess}, err
		}
	}
	// Both times come from the forge's clock, so this node's clock does not matter.
	if (verb.RunKind().Mutates() || verb == fsm.VerbResolve) && e.pull.Now.Sub(e.Written) > maxCommandAge {
		return fsm.Reason{Cause: fsm.CauseArrivedLate}, nil
	}
	return a.authorize(ctx, f, e, verb)
}

func forbidden(format string, args ...any) fsm.Reason {
	return fsm.Reason{Cause: fsm.CauseForbidden, Text: fmt.Sprintf(format, args...)}
}
