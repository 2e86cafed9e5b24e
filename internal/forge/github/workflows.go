package github

import (
	"context"
	"strings"

	"github.com/atoll/atoll/internal/forge"
)

// requiredWorkflow is one that a ruleset asks for. SHA is set if the rule pins it to a commit.
type requiredWorkflow struct {
	Path, SHA    string
	RepositoryID int64
}

// workflowFile is the file that a workflow was run from. Its URL names the commit.
type workflowFile struct{ Path, RepositoryName, RepositoryFileURL string }

// workflowPassed reports whether the latest run of a required workflow has passed as a whole. Its jobs do
// not tell: one may be allowed to fail, and one that waits for another is not listed yet.
func (c *call) workflowPassed(ctx context.Context, want requiredWorkflow, checks []check) (bool, error) {
	var latest checkSuite
	isSource := map[string]bool{}
	for _, k := range checks {
		run := k.CheckSuite.WorkflowRun
		if run.File.Path != want.Path || want.SHA != "" && !strings.Contains(run.File.RepositoryFileURL, "/"+want.SHA+"/") {
			continue
		}
		if _, asked := isSource[run.File.RepositoryName]; !asked {
			var err error
			if isSource[run.File.RepositoryName], err = c.isRepository(ctx, run.File.RepositoryName, want.RepositoryID); err != nil {
				return false, err
			}
		}
		if isSource[run.File.RepositoryName] && run.CreatedAt.After(latest.WorkflowRun.CreatedAt) {
			latest = k.CheckSuite
		}
	}
	return isPass(latest.Conclusion), nil
}

// isRepository reports whether the repository of some name has that id. One that is
// hidden is not the pull request's own, so only a ruleset can have run its workflow here.
func (c *call) isRepository(ctx context.Context, name string, id int64) (bool, error) {
	named, err := parseRepoPath(name)
	if err != nil {
		return false, forge.BadResponse(c.op, err)
	}
	var data struct{ Own, Named struct{ DatabaseID int64 } }
	_, err = c.graphql(ctx, `query Sources($owner: String!, $name: String!, $sourceOwner: String!, $sourceName: String!) {
		own: repository(owner: $owner, name: $name) { databaseId }
		named: repository(owner: $sourceOwner, name: $sourceName) { databaseId }
	}`, variables{"owner": c.owner, "name": c.name, "sourceOwner": named.owner, "sourceName": named.name}, &data)
	return err == nil && (data.Named.DatabaseID == id || data.Named.DatabaseID == 0 && data.Own.DatabaseID != id), err
}
