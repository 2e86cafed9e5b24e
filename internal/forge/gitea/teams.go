package gitea

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// Teams implements forge.Forge. It needs the scope read:organization, and Gitea
// shows a team's members only to those members and to the organisation's owners.
func (f *Forge) Teams(ctx context.Context, repo fsm.Repo, user string, wanted []string) (names []string, err error) {
	const op = "look up the user's teams"
	at, err := f.locate(repo)
	if err != nil {
		return nil, forge.Refusal(op, err)
	}
	if !accountPattern().MatchString(user) {
		return nil, nil
	}
	if _, resp, _ := f.api(ctx).GetRepoTeams(at.owner, at.name); gotStatus(resp, http.StatusMethodNotAllowed) {
		return nil, nil // a person owns it
	}
	teams, _, err := listAll(f, op,
		func(t *sdk.Team) int64 { return t.ID },
		func(page sdk.ListOptions) ([]*sdk.Team, *sdk.Response, error) {
			return f.api(ctx).ListOrgTeams(at.owner, sdk.ListTeamsOptions{ListOptions: page})
		})
	for _, team := range teams {
		if wanted != nil && !slices.ContainsFunc(wanted, func(name string) bool { return strings.EqualFold(name, team.Name) }) {
			continue
		}
		_, resp, memberErr := f.api(ctx).GetTeamMember(team.ID, user)
		if memberErr == nil {
			names = append(names, team.Name)
		} else if !gotStatus(resp, http.StatusNotFound) {
			err = f.failed(op, resp, memberErr)
			break
		}
	}
	if forge.Is(err, forge.Refused) {
		return nil, forge.Refusal(op, fmt.Errorf("%w: it must own the organisation, and its token needs read:organization", forge.ErrAccessUnknown))
	}
	return names, err
}
