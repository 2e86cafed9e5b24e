package githubsite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/tests/standin/model"
)

// graph is the world in GraphQL, as one caller sees it.
type graph struct {
	*hub
	*caller
}

func (g graph) query() object {
	return object{
		"viewer": actor(g.account),
		"repository": func(args arguments) any {
			name := args.text("owner") + "/" + args.text("name")
			if r := cmp.Or(g.world.Repo(name), g.world.Moved(name)); g.right(r) >= model.Read {
				return g.repository(r)
			}
			return failure{"NOT_FOUND", fmt.Sprintf("Could not resolve to a Repository with the name '%s'.", name)}
		},
		"nodes": func(args arguments) any {
			ids, _ := args["ids"].([]any)
			nodes := make([]any, len(ids))
			for i, id := range ids {
				nodes[i] = noNode(id)
				if c := g.findComment(id); c != nil {
					nodes[i] = g.issueComment(c)
				}
			}
			return nodes
		},
	}
}

func (g graph) mutation() object {
	done := object{"clientMutationId": nil}
	input := func(args arguments, name string) any {
		fields, _ := args["input"].(map[string]any)
		return fields[name]
	}
	return object{
		"enqueuePullRequest": g.guard("contents=write", func(args arguments) any { return g.enqueuePull(input(args, "pullRequestId")) }),
		"minimizeComment": g.guard("pull_requests=write", func(args arguments) any {
			c := g.findComment(input(args, "subjectId"))
			if c == nil {
				return noNode(input(args, "subjectId"))
			}
			c.Hidden, c.Updated = true, time.Now()
			return done
		}),
		"dismissPullRequestReview": g.guard("pull_requests=write", func(args arguments) any {
			id := input(args, "pullRequestReviewId")
			for _, repo := range filter(g.world.Repos, func(r *model.Repo) bool { return g.right(r) >= model.Write }) {
				for _, p := range repo.Pulls {
					if r := first(p.Reviews, func(r *model.Review) bool { return id == nodeID("PRR", r.ID) }); r != nil {
						r.Dismissed = true
						return done
					}
				}
			}
			return noNode(id)
		}),
	}
}

func noNode(id any) failure {
	return failure{"NOT_FOUND", fmt.Sprintf("Could not resolve to a node with the global id of '%v'", id)}
}

func (g graph) findComment(id any) *model.Comment {
	for _, r := range g.world.Repos {
		if c := first(r.Comments, func(c *model.Comment) bool { return id == nodeID("IC", c.ID) }); c != nil && g.right(r) >= model.Read {
			return c
		}
	}
	return nil
}

// guard returns value, or a failure if the caller lacks the permission.
func (g graph) guard(permission string, value any) any {
	if !g.has(permission) {
		return failure{"FORBIDDEN", g.inaccessible()}
	}
	return value
}

// actor drops "[bot]", as GraphQL does.
func actor(a *model.Account) object {
	return object{"__typename": accountTypes[a.Kind], "login": strings.TrimSuffix(a.Name, "[bot]")}
}

func (g graph) repository(r *model.Repo) object {
	var permission any
	if g.caller.installation == nil {
		permission = strings.ToUpper(roles[g.right(r)])
	}
	return object{
		"id": nodeID("R", r.ID), "nameWithOwner": r.FullName(), "isArchived": false, "viewerPermission": permission, "owner": g.owner(r),
		"mergeCommitAllowed": slices.Contains(r.Methods, model.MergeCommit), "rebaseMergeAllowed": slices.Contains(r.Methods, model.Rebase),
		"squashMergeAllowed": slices.Contains(r.Methods, model.Squash), "databaseId": r.ID,
		"mergeQueue":       func(args arguments) any { return g.mergeQueue(r, args.text("branch")) },
		"defaultBranchRef": g.ref(r, model.MainBranch),
		"ref": func(args arguments) any {
			return g.ref(r, strings.TrimPrefix(args.text("qualifiedName"), "refs/heads/"))
		},
		"pullRequest": g.guard("pull_requests=read", func(args arguments) any {
			if p := r.Pull(args.number("number")); p != nil {
				return g.pullRequest(p)
			}
			return failure{"NOT_FOUND", fmt.Sprintf("Could not resolve to a PullRequest with the number of %d.", args.number("number"))}
		}),
		"pullRequests": g.guard("pull_requests=read", func(args arguments) any {
			pulls := filter(r.Pulls, func(p *model.Pull) bool {
				return p.Seen() && args.admits("states", pullState(p)) && args.admits("baseRefName", p.BaseBranch)
			})
			if order, _ := args["orderBy"].(map[string]any); order["field"] == "UPDATED_AT" && order["direction"] == "DESC" {
				slices.SortStableFunc(pulls, func(a, b *model.Pull) int { return b.Updated.Compare(a.Updated) })
			}
			return connection(args, pulls, g.pullRequest)
		}),
	}
}

func (g graph) ref(r *model.Repo, branch string) any {
	if r.Branches[branch] == "" || g.right(r) < model.Read {
		return nil
	}
	var protection any
	// Nothing says that an installation is shown this, so here it is not.
	if rule, ok := r.Protections[branch]; ok && g.caller.installation == nil {
		protection = object{"requiresLinearHistory": rule.LinearHistory, "requiresConversationResolution": false}
	}
	return g.guard("contents=read", object{
		"name": branch, "target": object{"oid": r.Branches[branch]},
		"refUpdateRule": protection, "branchProtectionRule": g.guard("administration=read", nil),
		"rules": listOf(graphRules(g.rulesOf(r, branch)), itself),
	})
}

// owner takes a repository's admins, and those in a team, for an organisation's members.
func (g graph) owner(r *model.Repo) object {
	teams := filter(g.world.Teams, func(t *model.Team) bool { return t.Org == r.Owner })
	member := r.Right(g.account) == model.Admin || slices.ContainsFunc(teams, func(t *model.Team) bool { return slices.Contains(t.Members, g.account) })
	if !member && g.caller.installation == nil {
		teams = nil
	}
	owner := actor(r.Owner)
	if owner["viewerIsAMember"] = member; g.caller.installation != nil { // nothing says that it may ask
		owner["viewerIsAMember"] = failure{"FORBIDDEN", g.inaccessible()}
	}
	owner["teams"] = g.guard("members=read", func(args arguments) any {
		if g.Permissions == nil && !slices.Contains(g.Scopes, "read:org") {
			return failure{"INSUFFICIENT_SCOPES", "Your token has not been granted the required scopes to execute this query."}
		}
		return connection(args, filter(teams, func(t *model.Team) bool {
			return args["userLogins"] == nil || slices.ContainsFunc(t.Members, func(a *model.Account) bool { return args.admits("userLogins", a.Name) })
		}), team)
	})
	return owner
}

func team(t *model.Team) object {
	var ancestors []*model.Team
	for parent := t.Parent; parent != nil; parent = parent.Parent {
		ancestors = append(ancestors, parent)
	}
	return object{"slug": strings.ToLower(strings.ReplaceAll(t.Name, " ", "-")), "ancestors": listOf(ancestors, team)}
}
