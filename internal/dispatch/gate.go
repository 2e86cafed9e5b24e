package dispatch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
)

// maxCommandAge is how late a command that changes infrastructure may be first
// looked at. After that its author may no longer be watching, or mean it.
const maxCommandAge = 15 * time.Minute

// Gate has the settings by which events are let in. Each field is a flag's.
type Gate struct {
	Repos *config.Server
	// Teams are the allowlists, by forge host.
	Teams map[string]config.TeamAllowlist
	// Env is the environment of the team_authz command.
	Env []string

	AllowReaders, AllowForks, AllowDrafts, NoAutoplan bool
	NoAutoplanLabel, NoAutomergeLabel, NoUnlockLabel  string

	SilenceForks, SilenceNoProjects               bool
	SilenceStatusNoPlans, SilenceStatusNoProjects bool
	PendingApply                                  bool
	Emoji                                         string
}

// pullEvent is an event with what is known of its pull request.
type pullEvent struct {
	fsm.QueuedEvent
	pull   forge.Pull
	record fsm.Pull
	// known are the projects on record, if the event has a pattern.
	known []fsm.Project
}

// autoplans reports whether a sync event has news to plan.
func (h pullEvent) autoplans() bool {
	return h.pull.State.Open && (!h.record.Autoplanned || !h.record.State.SameChange(h.pull.State))
}

// decideEvent fills in what the leader makes of an event.
func (in *admitter) decideEvent(ctx context.Context, op *fsm.Admit, h pullEvent) (err error) {
	if op.Ignore = in.Gate.ignores(h); op.Ignore {
		return nil
	}
	f, err := in.Forges.For(h.Pull.Repo)
	if err != nil {
		return err
	}
	op.Options = in.Gate.jobOptions(h)
	op.Refusal, err = in.objection(ctx, f, h)
	if err == nil && !op.Refusal.Given() && h.Request.Verb == fsm.VerbApprove {
		op.Options.Owns, op.Refusal, err = in.Gate.ownedSets(ctx, f, h)
	}
	if errors.Is(err, forge.ErrAccessUnknown) {
		op.Refusal, err = fsm.Reason{Cause: fsm.CauseNoAccess, Text: err.Error()}, nil
	}
	// A push by someone who may not plan is no command, so it draws no refusal.
	op.Ignore = h.Kind == fsm.EventSync && op.Refusal.Cause == fsm.CauseForbidden
	return err
}

func (g Gate) ignores(h pullEvent) bool {
	switch {
	case h.Kind == fsm.EventGrant:
		return false
	case !g.Repos.For(h.Pull.Repo, h.pull.State.BaseBranch).Served:
		return true
	case h.pull.State.Fork && !g.AllowForks && g.SilenceForks:
		return true
	}
	return h.Kind == fsm.EventSync && (g.NoAutoplan || h.pull.Draft && !g.AllowDrafts || h.pull.Labelled(g.NoAutoplanLabel))
}

func (g Gate) jobOptions(h pullEvent) fsm.JobOptions {
	m := fsm.JobOptions{QuietIfEmpty: g.SilenceNoProjects, KeepOpen: h.pull.Labelled(g.NoAutomergeLabel), PendingApply: g.PendingApply}
	m.Labels = g.Repos.For(h.Pull.Repo, h.pull.State.BaseBranch).Placement().LabelsFor(h.Request.Verb)
	if h.Kind == fsm.EventComment {
		m.NoEmptyStatus = g.SilenceNoProjects && g.SilenceStatusNoProjects
	} else {
		m.NoEmptyStatus = g.SilenceStatusNoPlans || g.SilenceStatusNoProjects
	}
	// The grammar has checked the pattern.
	if matches, err := config.Matcher(h.Request.Selector); err == nil && h.Request.Selector.Pattern {
		m.Matches = slices.DeleteFunc(slices.Clone(h.known), func(p fsm.Project) bool { return !matches(p) })
	}
	return m
}

// objection is the leader's reason to refuse an event, if it has one.
func (in *admitter) objection(ctx context.Context, f forge.Forge, h pullEvent) (fsm.Reason, error) {
	g, verb := in.Gate, h.Request.Verb
	switch {
	case h.Request.Refusal.Given() || verb == fsm.VerbHelp:
		return fsm.Reason{}, nil
	case !in.Filter.Allowlist.Allows(h.Pull.Repo):
		return fsm.Reason{Cause: fsm.CauseNotAllowlisted}, nil
	case h.pull.State.Fork && !g.AllowForks && (h.Kind != fsm.EventComment || verb.RunKind() != ""):
		return fsm.Reason{Cause: fsm.CauseFork}, nil
	case h.pull.State.Open && h.pull.State.Base == "" && (h.Kind != fsm.EventComment || verb.RunKind() != ""):
		return forbidden("The base branch %q has been deleted.", h.pull.State.BaseBranch), nil
	case h.Kind == fsm.EventSync && h.autoplans():
		return g.authorize(ctx, f, h, fsm.VerbPlan)
	case verb == fsm.VerbUnlock && h.pull.Labelled(g.NoUnlockLabel):
		return forbidden("This pull request has the label %q, which keeps it from being unlocked.", g.NoUnlockLabel), nil
	case h.Kind != fsm.EventComment || h.Examined:
		return fsm.Reason{}, nil
	}
	if !g.AllowReaders {
		if allowed, err := f.CanWrite(ctx, h.Pull.Repo, h.User, h.Access); !allowed {
			return fsm.Reason{Cause: fsm.CauseNoAccess}, err
		}
	}
	// Both times are by the forge's clock, so ours may be wrong.
	if (verb.RunKind().Mutates() || verb == fsm.VerbResolve) && h.pull.Now.Sub(h.Written) > maxCommandAge {
		return fsm.Reason{Cause: fsm.CauseArrivedLate}, nil
	}
	return g.authorize(ctx, f, h, verb)
}

func forbidden(format string, args ...any) fsm.Reason {
	return fsm.Reason{Cause: fsm.CauseForbidden, Text: fmt.Sprintf(format, args...)}
}
