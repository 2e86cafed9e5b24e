package gitlabsite

import (
	"fmt"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// invitation gives the members of the private group guest at most role in the group host.
type invitation struct {
	guest, host string
	role        Role
}

// Invite invites the private group guest to the group host.
func (s *Site) Invite(guest, host string, role Role) {
	s.Do(func() { s.front.invited = append(s.front.invited, invitation{guest, host, role}) })
}

// NewProjectToken makes a project access token, whose account is a Developer of the project and in no group.
func (s *Site) NewProjectToken(t harness.T, r *standin.Repo) harness.User {
	t.Helper()
	bot := s.NewUser(t, fmt.Sprintf("project_%d_bot_4ffca233", r.Model.ID))
	r.Grant(t, bot, model.Write)
	return bot
}

// invitedRole is the role that who has in group by invitation, as viewer sees it.
// GitLab shows a private group's members only to members of the guest or the host.
func (f *front) invitedRole(group string, who, viewer *model.Account) (role Role) {
	for _, in := range f.invited {
		if within(group, in.host) && max(f.ownRole(in.guest, viewer), f.ownRole(in.host, viewer)) >= Guest {
			role = max(role, min(in.role, f.ownRole(in.guest, who)))
		}
	}
	return role
}
