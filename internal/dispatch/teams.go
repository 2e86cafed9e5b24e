package dispatch

import (
	"context"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/workflow"
)

// authorize holds a command to team_authz, or else to the forge's team allowlist.
func (g Gate) authorize(ctx context.Context, f forge.Forge, h pullEvent, verb fsm.Verb) (fsm.Reason, error) {
	if verb == fsm.VerbResolve {
		verb = fsm.VerbApply // it lets the next apply go, and no existing list names it
	}
	allowed := true
	if authz, ok := g.Repos.TeamAuthz(); ok {
		teams, err := f.Teams(ctx, h.Pull.Repo, h.User, nil)
		if err != nil {
			return fsm.Reason{}, err
		}
		allowed, err = workflow.Authorize(ctx, workflow.Question{
			Command: authz.Command, Args: authz.Args, Teams: teams, Env: g.Env,
			Facts: workflow.Facts{
				Pull: h.Pull, State: h.pull.State, HeadRepo: h.pull.State.HeadRepo, User: h.User, Verb: verb,
				ProjectName: h.Request.Selector.Name, Args: h.Request.Args, Operands: h.Request.Operands,
			},
		})
		if err != nil {
			return fsm.Reason{Cause: fsm.CauseNoAccess, Text: err.Error()}, ctx.Err()
		}
	} else if list := g.Teams[f.Host()]; !list.Empty() && !list.Allows(nil, verb) {
		teams, err := f.Teams(ctx, h.Pull.Repo, h.User, append([]string{}, list.Teams()...))
		if err != nil {
			return fsm.Reason{}, err
		}
		allowed = list.Allows(teams, verb)
	}
	if !allowed {
		return forbidden("The teams of %q do not permit %q here.", h.User, verb), nil
	}
	return fsm.Reason{}, nil
}

// ownedSets lists the policy sets that the author of an approve_policies may approve.
func (g Gate) ownedSets(ctx context.Context, f forge.Forge, h pullEvent) (owned []string, refusal fsm.Reason, err error) {
	sets := g.Repos.Policies().All()
	if name := h.Request.PolicySet; name != "" && !slices.ContainsFunc(sets, func(s config.PolicySet) bool { return s.Name == name }) {
		return nil, forbidden("There is no policy set %q.", name), nil
	}
	var wanted, teams []string
	for _, set := range sets {
		if !set.OwnedBy(h.User, nil) {
			wanted = append(wanted, set.Teams...)
		}
	}
	if len(wanted) > 0 {
		if teams, err = f.Teams(ctx, h.Pull.Repo, h.User, wanted); err != nil {
			return nil, fsm.Reason{}, err
		}
	}
	self := strings.EqualFold(h.User, h.pull.State.Author) && !h.Request.ClearApprovals
	for _, set := range sets {
		if set.OwnedBy(h.User, teams) && (!self || !set.PreventSelfApprove) {
			owned = append(owned, set.Name)
		}
	}
	return owned, fsm.Reason{}, nil
}
