package config

import (
	"cmp"
	"slices"
	"strings"
)

// readPolicies reads the server's "policies" block. A set may lack a path only
// if custom is set, since only conftest needs one.
func readPolicies(v value, custom bool) Policies {
	var p Policies
	var sets value
	shared := PolicySet{ApproveCount: 1, ItemRegex: `(?s).+`}
	v.object(shared.inheritable(fields{
		"conftest_version": to(&p.ConftestVersion, value.version),
		"policy_sets":      keep(&sets),
	}))
	if p.Shared = shared; !sets.given() {
		return p
	}
	required := []string{"name", "path"}
	if custom {
		required = required[:1]
	}
	names := map[string]bool{}
	for v := range sets.items {
		set := shared
		v.object(set.inheritable(fields{
			"name": func(v value) {
				if set.Name = v.nonBlank(); names[set.Name] {
					v.failf("two policy sets are named %s; rename one", quote(set.Name))
				}
				names[set.Name] = true
			},
			"path":                 to(&set.Path, value.nonBlank),
			"prevent_self_approve": to(&set.PreventSelfApprove, value.boolean),
			"source": func(v value) {
				if source := v.text(); source != "local" {
					v.failf(`the source %s is not supported, so this set could never be checked; put the policies on every node and use "local"`, quote(source))
				}
			},
		}), required...)
		p.Sets = append(p.Sets, set)
	}
	return p
}

// inheritable adds the keys that the block and each of its sets may have.
func (s *PolicySet) inheritable(others fields) fields {
	others["owners"] = func(v value) {
		v.object(fields{
			"users": func(v value) { s.Users = slices.Concat(s.Users, listOf(value.nonBlank)(v)) },
			"teams": func(v value) { s.Teams = slices.Concat(s.Teams, listOf(value.nonBlank)(v)) },
		})
	}
	others["approve_count"] = func(v value) {
		if s.ApproveCount = cmp.Or(v.integer(), s.ApproveCount); s.ApproveCount < 0 {
			v.failf("the count must be 1 or more")
		}
	}
	others["sticky_policy_approvals"] = to(&s.Sticky, value.boolean)
	others["policy_item_regex"] = func(v value) { s.ItemRegex = cmp.Or(v.regex(), s.ItemRegex) }
	return others
}

// All returns the policy sets. If there are none, a workflow's own checks must
// still pass, and count as one set.
func (p Policies) All() []PolicySet {
	if len(p.Sets) > 0 {
		return p.Sets
	}
	set := p.Shared
	set.Name, set.ApproveCount, set.ItemRegex = "Custom", max(set.ApproveCount, 1), cmp.Or(set.ItemRegex, `(?s).+`)
	return []PolicySet{set}
}

// For returns the sets that a policy stage must pass, and whether its run steps
// give their results.
func (p Policies) For(steps []Step, custom bool) ([]PolicySet, bool) {
	if len(p.Sets) == 0 && (custom || slices.ContainsFunc(steps, func(s Step) bool { return s.Kind == StepRun })) {
		return p.All(), true
	}
	return p.Sets, custom
}

// OwnedBy reports whether a user who is in these teams may approve the set's failures.
func (s PolicySet) OwnedBy(user string, teams []string) bool {
	return containsFold(s.Users, user) || slices.ContainsFunc(teams, func(team string) bool { return containsFold(s.Teams, team) })
}

func containsFold(list []string, item string) bool {
	return slices.ContainsFunc(list, func(s string) bool { return strings.EqualFold(s, item) })
}
