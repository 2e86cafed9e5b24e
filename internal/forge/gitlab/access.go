package gitlab

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// CanWrite implements forge.Forge. The user must be at least a Developer,
// directly or through a group. An administrator who is not a member is treated
// as a reader.
func (f *Forge) CanWrite(ctx context.Context, repo fsm.Repo, user string, hint fsm.Access) (bool, error) {
	t, err := f.begin(ctx, "check write access", repo)
	if err != nil {
		return false, err
	}
	writes, err := t.writes(user)
	if forge.Is(err, forge.Refused) && statusOf(err) == http.StatusForbidden {
		if hint == fsm.AccessUnknown {
			return false, t.refused("%w: it may not list the members of %s", forge.ErrAccessUnknown, t.project)
		}
		return hint == fsm.AccessWrite, nil
	}
	if !writes && err == nil {
		err = t.checkSeesAllMembers(ctx)
	}
	return writes, err
}

func (t task) writes(user string) (bool, error) {
	role, err := t.role("projects", t.project, user)
	return role >= sdk.DeveloperPermissions, err
}

// member replaces the client's two member types, which lack membership_state.
type member struct {
	sdk.BasicUser
	Role sdk.AccessLevelValue `json:"access_level"`
	// Membership is "awaiting" until an owner has granted a seat.
	Membership string `json:"membership_state"`
}

// role returns a user's highest role in a project or group, including inherited
// and shared roles. kind is "projects" or "groups". Searching the members saves
// a call to look up the user's id.
func (t task) role(kind, path, user string) (sdk.AccessLevelValue, error) {
	if !isName(user) {
		return sdk.NoPermissions, nil
	}
	named := func(m *member) bool { return strings.EqualFold(m.Username, user) }
	members, _, err := listing[member]{
		id: func(m *member) int64 { return m.ID },
		page: func(page sdk.ListOptions) (members []*member, _ *sdk.Response, _ error) {
			req, err := t.api.NewRequest(http.MethodGet, fmt.Sprintf("%s/%s/members/all", kind, sdk.PathEscape(path)),
				&sdk.ListProjectMembersOptions{ListOptions: page, Query: &user}, []sdk.RequestOptionFunc{t.withContext})
			if err != nil {
				return nil, nil, err
			}
			resp, err := t.api.Do(req, &members)
			return members, resp, err
		},
		stopAt: named,
	}.read(t)
	if i := slices.IndexFunc(members, named); i >= 0 && members[i].State == "active" && members[i].Membership != "awaiting" {
		return members[i].Role, nil
	}
	return sdk.NoPermissions, err
}
