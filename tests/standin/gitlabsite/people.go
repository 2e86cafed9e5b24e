package gitlabsite

import (
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/tests/standin/model"
)

type membership struct {
	group string
	who   *model.Account
	role  Role
}

// within reports whether a path is group, or lies beneath it.
func within(path, group string) bool {
	return strings.HasPrefix(strings.ToLower(path)+"/", strings.ToLower(group)+"/")
}

// groupRole includes what is inherited, and what comes by invitation.
func (f *front) groupRole(group string, who *model.Account) Role {
	return max(f.ownRole(group, who), f.invitedRole(group, who, who))
}

// ownRole leaves out Site.Invite. A team's parent has invited it.
func (f *front) ownRole(group string, who *model.Account) (role Role) {
	for _, m := range f.members {
		if m.who == who && within(group, m.group) {
			role = max(role, m.role)
		}
	}
	for _, team := range f.world.Teams {
		for host := team; host != nil && slices.Contains(team.Members, who); host = host.Parent {
			if within(group, teamPath(host)) {
				role = max(role, Developer)
			}
		}
	}
	return role
}

var roles = map[model.Right]Role{model.Read: Reporter, model.Write: Developer, model.Admin: Maintainer}

func (f *front) projectRole(r *model.Repo, who *model.Account) Role {
	return max(roles[r.Right(who)], f.groupRole(r.Owner.Name, who))
}

// visibleGroups are those that the caller is in, and those above anything that they are in.
func (c *call) visibleGroups() (groups []string) {
	var leaves []string
	for _, m := range c.members {
		leaves = append(leaves, m.group)
	}
	for _, team := range c.world.Teams {
		leaves = append(leaves, teamPath(team))
	}
	leaves = slices.DeleteFunc(leaves, func(group string) bool { return c.groupRole(group, c.who) < Guest })
	for _, r := range c.world.Repos {
		if r.Owner.Kind == model.Organisation && c.projectRole(r, c.who) >= Guest {
			leaves = append(leaves, r.Owner.Name)
		}
	}
	for _, group := range leaves {
		for ; group != "."; group = path.Dir(group) {
			groups = append(groups, group)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

// group returns the one in the path, or answers.
func (c *call) group() (string, bool) {
	name := c.r.PathValue("group")
	return name, slices.ContainsFunc(c.visibleGroups(), func(g string) bool { return strings.EqualFold(g, name) }) ||
		c.fail(http.StatusNotFound, "404 Group Not Found")
}

func (c *call) listDescendants() {
	top, ok := c.group()
	if !ok {
		return
	}
	var items []object
	for i, group := range c.visibleGroups() {
		if within(path.Dir(group), top) {
			items = append(items, object{"id": i + 1, "path": path.Base(group), "full_path": group})
		}
	}
	c.page(items)
}

func (c *call) listGroupMembers() {
	if group, ok := c.group(); ok {
		c.listMembers(func(a *model.Account) Role { return max(c.ownRole(group, a), c.invitedRole(group, a, c.who)) })
	}
}

func (c *call) listProjectMembers() {
	group := c.repo.Owner.Name
	c.listMembers(func(a *model.Account) Role {
		return max(roles[c.repo.Right(a)], c.ownRole(group, a), c.invitedRole(group, a, c.who))
	})
}

// listMembers takes the query as part of a name.
func (c *call) listMembers(roleOf func(*model.Account) Role) {
	var items []object
	for _, a := range c.world.Accounts {
		if role := roleOf(a); role >= Guest && a.Kind != model.Organisation && strings.Contains(strings.ToLower(a.Name), strings.ToLower(c.query("query"))) {
			member := user(a)
			member["access_level"], member["membership_state"] = role, "active"
			items = append(items, member)
		}
	}
	c.page(items)
}

func (c *call) isBot() bool {
	return c.who.Name == c.site.Bot.Name || strings.HasPrefix(c.who.Name, "project_")
}

func (c *call) getUser() {
	self := user(c.who)
	self["bot"] = c.isBot()
	c.reply(http.StatusOK, self)
}

func (c *call) getToken() {
	token := c.token(c.who)
	details := object{"id": c.who.ID, "user_id": c.who.ID, "active": true, "revoked": false, "scopes": token.Scopes, "expires_at": nil}
	if !token.Expires.IsZero() {
		details["expires_at"] = token.Expires.UTC().Format(time.DateOnly)
	}
	c.reply(http.StatusOK, details)
}
