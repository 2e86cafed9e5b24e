package github

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// The query reads at most 100 ancestors, since no team is nested that deeply.
var teamsOfUser = selection{"Teams", pageParams + ", $user: String!, $isUser: Boolean!", `owner { __typename ... on Organization {
	viewerIsAMember @include(if: $isUser)
	visible: teams(first: 1) { totalCount }
	teams(userLogins: [$user], ` + pageArgs + `) {` + pageInfo + `nodes { slug ancestors(first: 100) { nodes { slug } } } }
} }`}

type team struct {
	Slug      string
	Ancestors connection[struct{ Slug string }]
}

// Teams implements forge.Forge. Teams go by their slugs, and the members of a
// child team are in its parents too.
func (f *Forge) Teams(ctx context.Context, repo fsm.Repo, user string, _ []string) (slugs []string, err error) {
	c, err := f.begin(ctx, "look up the user's teams", repo)
	if err != nil || !accountPattern().MatchString(user) {
		return nil, err
	}
	type owner struct {
		Kind            string `json:"__typename"`
		ViewerIsAMember bool
		Visible         struct{ TotalCount int }
		Teams           connection[team]
	}
	var org owner
	// An installation is no member of anything, and its token may also come from a file.
	isUser := f.app == nil && !strings.HasPrefix(c.token, "ghs_")
	teams, err := readAll(c, func(page variables) (connection[team], error) {
		data, _, err := askRepo[struct{ Owner owner }](ctx, c, teamsOfUser, page.with(variables{"user": user, "isUser": isUser}))
		org = data.Owner
		return org.Teams, err
	})
	switch {
	case forge.Is(err, forge.Refused):
		if err := c.checkVisible(ctx); err != nil {
			return nil, err
		}
		return nil, forge.Refusal(c.op, fmt.Errorf("%w: a classic token needs the scope read:org, and any other credential must read the organisation's members", forge.ErrAccessUnknown))
	case err != nil:
		return nil, err
	case isUser && org.Kind == "Organization" && !org.ViewerIsAMember && org.Visible.TotalCount == 0:
		return nil, forge.Refusal(c.op, fmt.Errorf("%w: it must be a member of %s to see its teams", forge.ErrAccessUnknown, c.owner))
	}
	for _, team := range teams {
		slugs = append(slugs, team.Slug)
		for _, parent := range team.Ancestors.items() {
			slugs = append(slugs, parent.Slug)
		}
	}
	slices.Sort(slugs)
	return slices.Compact(slugs), nil
}
