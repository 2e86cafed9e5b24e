package gitea

import (
	"context"
	"net/http"
	"slices"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const opAccess = "check write access"

// CanWrite implements forge.Forge. No endpoint of Gitea answers this for every
// token and every user, so it tries three sources in turn until one gives a
// definite answer: the permission endpoint, the hint, and the list of
// assignees.
func (f *Forge) CanWrite(ctx context.Context, repo fsm.Repo, user string, hint fsm.Access) (bool, error) {
	at, err := f.locate(repo)
	if err != nil {
		return false, forge.Refusal(opAccess, err)
	}
	if !accountPattern().MatchString(user) {
		return false, nil
	}
	access, err := f.askPermission(ctx, at, user)
	if access == fsm.AccessUnknown && err == nil {
		access = hint
	}
	if access == fsm.AccessUnknown && err == nil {
		access, err = f.askAssignees(ctx, at, user)
	}
	if access == fsm.AccessUnknown && err == nil {
		err = forge.Refusal(opAccess, forge.ErrAccessUnknown)
	}
	return access == fsm.AccessWrite, err
}

// askPermission uses the permission endpoint, which shows other users'
// permissions only to an admin of the repository.
func (f *Forge) askPermission(ctx context.Context, at repoPath, user string) (fsm.Access, error) {
	result, resp, err := f.api(ctx).CollaboratorPermission(at.owner, at.name, user)
	switch {
	case gotStatus(resp, http.StatusNotFound): // no such user, or no such repository
		return fsm.AccessRead, f.checkVisible(ctx, opAccess, at)
	case err != nil:
		failure := f.failed(opAccess, resp, err)
		if failure.Status == http.StatusForbidden && failure.Fault == forge.Refused {
			return fsm.AccessUnknown, nil
		}
		return fsm.AccessUnknown, failure
	case result == nil:
		return fsm.AccessUnknown, nil
	case administers(result.Permission):
		return fsm.AccessWrite, nil
	}

	// The endpoint returns a team's overall mode, not its mode for code. In
	// Gitea 1.25 that is "none" for every team below admin. A team from an
	// older version may be "write" without any access to code.
	modeWrites := writes(result.Permission)
	teams, err := f.teams(ctx, at)
	misleads := func(team *sdk.Team) bool { return writes(team.Permission) == modeWrites && pushes(team) != modeWrites }
	switch {
	case err != nil, slices.ContainsFunc(teams, misleads):
		return fsm.AccessUnknown, err
	case modeWrites:
		return fsm.AccessWrite, nil
	default:
		return fsm.AccessRead, nil
	}
}

// askAssignees uses the list of people to whom an issue can be assigned. The
// list has everyone who was given write access, and may have members of any
// team. A site admin who was given no access is not on it, and is treated as a
// reader.
func (f *Forge) askAssignees(ctx context.Context, at repoPath, user string) (fsm.Access, error) {
	assignees, resp, err := f.api(ctx).GetAssignees(at.owner, at.name)
	if err != nil {
		return fsm.AccessUnknown, f.failed(opAccess, resp, err)
	}
	if !slices.ContainsFunc(assignees, func(u *sdk.User) bool { return strings.EqualFold(login(u), user) }) {
		return fsm.AccessRead, nil
	}
	teams, err := f.teams(ctx, at)
	if err != nil {
		return fsm.AccessUnknown, err
	}
	pushers := slices.DeleteFunc(slices.Clone(teams), func(team *sdk.Team) bool { return !pushes(team) })
	if len(pushers) == len(teams) {
		return fsm.AccessWrite, nil
	}
	return f.askTeams(ctx, pushers, user)
}

// askTeams looks for user in teams that may push. Gitea shows a team only to
// its members and owners, and only to a token with read:organization.
func (f *Forge) askTeams(ctx context.Context, pushers []*sdk.Team, user string) (fsm.Access, error) {
	for _, team := range pushers {
		member, resp, err := f.api(ctx).GetTeamMember(team.ID, user)
		if err != nil {
			if failure := f.failed(opAccess, resp, err); failure.Fault != forge.Refused {
				return fsm.AccessUnknown, failure
			}
		} else if strings.EqualFold(login(member), user) {
			return fsm.AccessWrite, nil
		}
	}
	return fsm.AccessUnknown, nil
}

// teams lists the teams that have access to a repository.
func (f *Forge) teams(ctx context.Context, at repoPath) ([]*sdk.Team, error) {
	teams, resp, err := f.api(ctx).GetRepoTeams(at.owner, at.name)
	if gotStatus(resp, http.StatusMethodNotAllowed) { // a person owns it
		return nil, nil
	}
	if err != nil {
		return nil, f.failed(opAccess, resp, err)
	}
	return slices.DeleteFunc(teams, func(team *sdk.Team) bool { return team == nil }), nil
}

func pushes(team *sdk.Team) bool {
	return administers(team.Permission) || writes(sdk.AccessMode(team.UnitsMap[string(sdk.RepoUnitCode)]))
}

func writes(mode sdk.AccessMode) bool { return mode == sdk.AccessModeWrite || administers(mode) }

func administers(mode sdk.AccessMode) bool {
	return mode == sdk.AccessModeAdmin || mode == sdk.AccessModeOwner
}
