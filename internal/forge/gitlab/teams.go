package gitlab

import (
	"context"
	"net/http"
	"slices"
	"strings"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// Teams implements forge.Forge, with one call for each group. The wanted groups
// may be anywhere. If wanted is nil, it checks the project's top-level group
// and all groups below it. GitLab gives the same response for a hidden group as
// for one that does not exist, so either is an error unless the user is in one
// of the other groups.
func (f *Forge) Teams(ctx context.Context, repo fsm.Repo, user string, wanted []string) (names []string, err error) {
	t, err := f.begin(ctx, "look up the user's groups", repo)
	if err != nil {
		return nil, err
	}
	groups := slices.Clone(wanted)
	if wanted == nil {
		if groups, err = t.groupTree(); err != nil {
			return nil, err
		}
	}
	slices.Sort(groups) // parents first
	var hidden []string
	for _, group := range slices.Compact(groups) {
		if !isGroupPath(group) {
			continue
		}
		if wanted == nil && slices.ContainsFunc(names, func(parent string) bool { return strings.HasPrefix(group, parent+"/") }) {
			names = append(names, group)
			continue
		}
		switch role, err := t.role("groups", group, user); {
		case forge.Is(err, forge.Refused):
			hidden = append(hidden, group)
		case err != nil:
			return nil, err
		case role >= sdk.GuestPermissions:
			names = append(names, group)
		}
	}
	if len(names) == 0 && len(hidden) > 0 {
		return nil, t.refused("%w: it sees no group %s; name groups by their full paths, and make it a Guest of each",
			forge.ErrAccessUnknown, t.sanitize(strings.Join(hidden, ", ")))
	}
	return names, nil
}

// groupTree lists the project's top-level group and its visible descendants.
func (t task) groupTree() ([]string, error) {
	top, _, _ := strings.Cut(t.project, "/")
	descendants, _, err := listing[sdk.Group]{
		id: func(g *sdk.Group) int64 { return g.ID },
		page: func(page sdk.ListOptions) ([]*sdk.Group, *sdk.Response, error) {
			return t.api.Groups.ListDescendantGroups(top, &sdk.ListDescendantGroupsOptions{ListOptions: page, AllAvailable: new(true)}, t.withContext)
		},
	}.read(t)
	if statusOf(err) == http.StatusNotFound {
		project, err := t.settings()
		if err != nil || project.Namespace != nil && project.Namespace.Kind == "user" {
			return nil, err
		}
		return []string{top}, nil // which is hidden
	}
	groups := []string{top}
	for _, g := range descendants {
		groups = append(groups, g.FullPath)
	}
	return groups, err
}
