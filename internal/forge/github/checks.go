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
		checkSuite { conclusion app { databaseId } workflowRun { createdAt file { path repositoryName repositoryFileUrl } } }
	}
} } }`

// check is a commit status, which has a State, or else a check run.
type check struct {
	Name, State, Conclusion string
	// IsRequired is also set by a ruleset that is not enforced.
	IsRequired bool
	StartedAt  time.Time
	CheckSuite checkSuite
}

// checkSuite is, for Actions, one run of a workflow with all its jobs.
type checkSuite struct {
	// Conclusion is empty until it has ended.
	Conclusion string
	// App stays zero if it is private to somebody else.
	App         struct{ DatabaseID int64 }
	WorkflowRun struct {
		CreatedAt time.Time
		File      workflowFile
	}
}

func isPass(conclusion string) bool {
	return slices.Contains([]string{"SUCCESS", "SKIPPED", "NEUTRAL"}, conclusion)
}

func (k check) passed() bool { return k.State == "SUCCESS" || isPass(k.Conclusion) }

// meets reports whether the check is the one that a rule asks for. If its App cannot be seen, GitHub's word decides.
func (k check) meets(want requiredCheck) bool {
	app := k.CheckSuite.App.DatabaseID
	return k.Name == want.Context && (want.IntegrationID <= 0 || app == want.IntegrationID || app == 0 && k.IsRequired)
}

// checks lists the checks on a pull request's head. If a check was run again,
// only its newest run counts, even if that has not started yet.
func (c *call) checks(ctx context.Context, number int64) ([]check, error) {
	listed, err := listOfPull[check](ctx, c, number, "Checks", checksFields)
	type identity struct {
		name     string
		workflow workflowFile
		app      int64
		status   bool
	}
	newest := map[identity]check{}
	for _, k := range listed {
		id := identity{k.Name, k.CheckSuite.WorkflowRun.File, k.CheckSuite.App.DatabaseID, k.State != ""}
		if old, ok := newest[id]; !ok || k.StartedAt.IsZero() || !old.StartedAt.IsZero() && !k.StartedAt.Before(old.StartedAt) {
			newest[id] = k
		}
	}
	return slices.Collect(maps.Values(newest)), err
}

// hasPassed reports whether some checks are the required one, and all of those have passed.
func hasPassed(checks []check, want requiredCheck) bool {
	return slices.ContainsFunc(checks, func(k check) bool { return k.meets(want) }) &&
		!slices.ContainsFunc(checks, func(k check) bool { return k.meets(want) && !k.passed() })
}
