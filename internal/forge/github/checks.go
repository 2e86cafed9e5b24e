package github

import (
	"context"
	"maps"
	"slices"
	"time"
)

const checksFields = `part: statusCheckRollup { list: contexts(` + pageArgs + `) {` + pageInfo + `nodes {
	... on StatusContext { name: context state isRequired(pullRequestNumber: $number) }
	... on CheckRun {
		name conclusion startedAt isRequired(pullRequestNumber: $number)
		checkSuite { app { databaseId } workflowRun { file { path } } }
	}
} } }`

// check is a commit status, which has a State, or else a check run.
type check struct {
	Name, State, Conclusion string
	IsRequired              bool
	StartedAt               time.Time
	CheckSuite              struct {
		App         struct{ DatabaseID int64 }
		WorkflowRun struct{ File struct{ Path string } }
	}
}

func (k check) app() int64       { return k.CheckSuite.App.DatabaseID }
func (k check) workflow() string { return k.CheckSuite.WorkflowRun.File.Path }

func (k check) passed() bool {
	return k.State == "SUCCESS" || slices.Contains([]string{"SUCCESS", "SKIPPED", "NEUTRAL"}, k.Conclusion)
}

// checks lists the checks on a pull request's head. If a check was run again,
// only its newest run counts, even if that has not started yet.
func (c *call) checks(ctx context.Context, number int64) ([]check, error) {
	listed, err := listOfPull[check](ctx, c, number, "Checks", checksFields)
	type identity struct {
		name, workflow string
		app            int64
		status         bool
	}
	newest := map[identity]check{}
	for _, k := range listed {
		id := identity{k.Name, k.workflow(), k.app(), k.State != ""}
		if old, ok := newest[id]; !ok || k.StartedAt.IsZero() || !old.StartedAt.IsZero() && !k.StartedAt.Before(old.StartedAt) {
			newest[id] = k
		}
	}
	return slices.Collect(maps.Values(newest)), err
}

// allPassed reports whether some checks match, and all of those have passed.
func allPassed(checks []check, matches func(check) bool) bool {
	return slices.ContainsFunc(checks, matches) && !slices.ContainsFunc(checks, func(k check) bool { return matches(k) && !k.passed() })
}
