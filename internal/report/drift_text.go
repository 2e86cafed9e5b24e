package report

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/forge"
)

// driftMarker is the hidden text by which Atoll finds its issue.
var driftMarker = comment.Marker("drift")

// ProjectID is a project's id in the API, and in the URL of its page.
func ProjectID(p fsm.ProjectRecord) string {
	name := strings.Join([]string{p.Repo.Host, p.Repo.Name, p.Project.Dir, p.Project.Workspace, p.Project.Name}, "\x00")
	return base64.RawURLEncoding.EncodeToString([]byte(name))
}

// driftIssue renders findings in at most limit bytes.
func (c Config) driftIssue(found findings, limit int) forge.Issue {
	drifted := found.drifted()
	issue := forge.Issue{Title: "Drift in " + plural(len(drifted), "project"), Close: len(drifted) == 0}
	head := fmt.Sprintf("What is deployed differs from the branch %s, as of commit %s.", code(found.Branch), code(found.Commit.Short()))
	foot := "Atoll applies nothing unasked. It edits this issue when the results change, and closes it when no project has drifted."
	if issue.Close {
		issue.Title, head = "Drift is resolved", fmt.Sprintf("No project of the branch %s is known to have drifted any more.", code(found.Branch))
		foot = "Atoll opens a new issue if it finds drift again."
	}
	if found.Error.IsSet() {
		head += "\n\nThe last check could not list the projects, so these results are older:\n\n" + quote(describeCheckError(found))
	}
	foot += "\n\n" + driftMarker
	issue.Body = head + "\n\n" + c.driftTable(found.listed(), limit-len(head)-len(foot)-len("\n\n")) + foot
	return issue
}

// driftTable ends in an empty line, and counts the projects for which limit leaves no room.
func (c Config) driftTable(projects []fsm.ProjectRecord, limit int) string {
	if len(projects) == 0 {
		return ""
	}
	const lastRow = 64
	var table strings.Builder
	table.WriteString("| Project | Result |\n|---|---|\n")
	for i, p := range projects {
		result := describeCheck(p)
		if c.BaseURL != "" { // the page outlasts the check's run
			result = fmt.Sprintf("[%s](%s/ui/projects/%s)", result, c.BaseURL, ProjectID(p))
		}
		row := "| " + cell(label(p.Project, code)) + " | " + result + " |\n"
		if table.Len()+len(row)+lastRow > limit {
			fmt.Fprintf(&table, "| %s | |\n", plural(len(projects)-i, "more project"))
			break
		}
		table.WriteString(row)
	}
	return table.String() + "\n"
}

// describeCheck gives the result of a project that has been checked, in words that hold no user's text.
func describeCheck(p fsm.ProjectRecord) string {
	switch s := p.Checked.Summary; {
	case p.CheckFailed && p.HasDrifted():
		return "had drifted, and its last check failed"
	case p.CheckFailed:
		return "its check failed"
	case p.HasDrifted() && s.Import > 0:
		return fmt.Sprintf("%d to import, %d to add, %d to change, %d to destroy", s.Import, s.Add, s.Change, s.Destroy) + otherChanges(s)
	case p.HasDrifted():
		return fmt.Sprintf("%d to add, %d to change, %d to destroy", s.Add, s.Change, s.Destroy) + otherChanges(s)
	}
	return strings.ReplaceAll(string(p.State()), "_", " ")
}

func describeCheckError(found findings) string { return Describe(found.Error, Situation{Ref: true}) }
