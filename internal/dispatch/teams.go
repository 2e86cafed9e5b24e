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

// authorize checks whether the user's teams may run the command. It asks the team_authz
// program if one is configured, and otherwise uses the forge's team allowlist.
func (a *admitter) authorize(ctx context.Context, f forge.Forge, e pullEvent, verb fsm.Verb) (fsm.Reason, error) {
	g, verb := a.Gate, verb.Permission()
	allowed := true
	if authz, ok := g.Repos.TeamAuthz(); ok {
		teams, err := f.Teams(ctx, e.Pull.Repo, e.User, nil)
		if err != nil {
			return fsm.Reason{}, err
		}
		for _, sel := range e.Request.Selections() {
			allowed, err = workflow.Authorize(ctx, workflow.AuthzRequest{
				Command: authz.Command, Args: authz.Args, Teams: teams, Env: g.Env, Sandbox: a.Sandbox,
				Facts: workflow.Facts{
					Pull: e.Pull, State: e.pull.State, HeadRepo: e.pull.State.HeadRepo, User: e.User, Verb: verb,
					ProjectName: sel.Name, Args: e.Request.Args, Operands: e.Request.Operands,
				},
			})
			if err != nil {
				return fsm.Reason{Cause: fsm.CauseNoAccess, Text: err.Error()}, ctx.Err()
			} else if !allowed {
				break
			}
		}
	} else if list := g.Teams[f.Host()]; !list.Empty() && !list.Allows(nil, verb) {
		teams, err := f.Teams(ctx, e.Pull.Repo, e.User, append([]string{}, list.Teams()...))
		if err != nil {
			return fsm.Reason{}, err
		}
		allowed = list.Allows(teams, verb)
	}
	if !allowed {
		return forbidden("The teams of %q do not permit %q here.", e.User, verb), nil
	}
	return fsm.Reason{}, nil
}

// ownedSets lists the policy sets that the author of an approve_policies may approve.
func (g Gate) ownedSets(ctx context.Context, f forge.Forge, e pullEvent) (owned []string, refusal fsm.Reason, err error) {
	sets := g.Repos.Policies().All()
	if name := e.Request.PolicySet; name != "" && !slices.ContainsFunc(sets, func(s config.PolicySet) bool { return s.Name == name }) {
		return nil, forbidden("There is no policy set %q.", name), nil
	}
	var wanted, teams []string
	for _, set := range sets {
		if !set.OwnedBy(e.User, nil) {
			wanted = append(wanted, set.Teams...)
		}
	}
	if len(wanted) > 0 {
		if teams, err = f.Teams(ctx, e.Pull.Repo, e.User, wanted); err != nil {
			return nil, fsm.Reason{}, err
		}
	}
	self := strings.EqualFold(e.User, e.pull.State.Author) && !e.Request.ClearApprovals
	for _, set := range sets {
		if set.OwnedBy(e.User, teams) && (!self || !set.PreventSelfApprove) {
			owned = append(owned, set.Name)
		}
	}
	return owned, fsm.Reason{}, nil
}
