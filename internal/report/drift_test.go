package report

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

func checkedProject(dir string, drifted, failed bool) fsm.ProjectRecord {
	return fsm.ProjectRecord{
		Project: fsm.Project{Dir: dir, Workspace: fsm.DefaultWorkspace}, Drifted: drifted, CheckFailed: failed,
		Checked: &fsm.ProjectEvent{Summary: fsm.Summary{Change: 1}},
	}
}

func TestDriftIssueIsOpenOnlyForDrift(t *testing.T) {
	for _, c := range []struct {
		drifted, failed, closed bool
		text                    string
	}{
		{true, false, false, "| `a\\|@b` | 0 to add, 1 to change, 0 to destroy |"},
		{true, true, false, "had drifted, and its last check failed"},
		{false, true, true, "its check failed"},
		{false, false, true, "No project"},
	} {
		issue := Config{}.driftIssue(findings{projects: []fsm.ProjectRecord{checkedProject("a|@b", c.drifted, c.failed)}}, 4000)
		if issue.Close != c.closed || !strings.Contains(issue.Body, c.text) {
			t.Errorf("%+v: got %+v", c, issue)
		}
	}
}

func TestDriftIssueFitsTheForge(t *testing.T) {
	var found findings
	for i := range 500 {
		found.projects = append(found.projects, checkedProject(fmt.Sprint("dir", i), true, false))
	}
	body := Config{BaseURL: "https://atoll.example.com"}.driftIssue(found, 4000).Body
	if len(body) > 4000 || !strings.Contains(body, "more projects") || !strings.HasSuffix(body, driftMarker) {
		t.Errorf("%d bytes:\n%s", len(body), body)
	}
}

// issueTracker has the open issues. While it opens one, it also opens those in meanwhile.
type issueTracker struct {
	forge.Forge
	open, meanwhile []forge.Issue
}

func (f *issueTracker) OwnIssues(context.Context, fsm.Repo) ([]forge.Issue, error) {
	return slices.Clone(f.open), nil
}

func (f *issueTracker) OpenIssue(_ context.Context, _ fsm.Repo, title, body string) (int64, error) {
	f.open = append(append(f.open, f.meanwhile...), forge.Issue{Number: 9, Title: title, Body: body})
	return 9, nil
}

func (f *issueTracker) EditIssue(_ context.Context, _ fsm.Repo, issue forge.Issue) error {
	f.open[slices.IndexFunc(f.open, func(i forge.Issue) bool { return i.Number == issue.Number })] = issue
	f.open = slices.DeleteFunc(f.open, func(i forge.Issue) bool { return i.Close })
	return nil
}

func TestDriftHasAtMostOneOpenIssue(t *testing.T) {
	issue := func(number int64, text string) forge.Issue {
		return forge.Issue{Number: number, Body: text + driftMarker}
	}
	other := forge.Issue{Number: 1, Body: "about something else"}
	for name, c := range map[string]struct {
		tracker issueTracker
		close   bool
		number  int64
		want    []forge.Issue
	}{
		"none is open":       {issueTracker{open: []forge.Issue{other}}, false, 9, []forge.Issue{other, issue(9, "new")}},
		"two are open":       {issueTracker{open: []forge.Issue{issue(2, "old"), issue(3, "old")}}, false, 2, []forge.Issue{issue(2, "new")}},
		"a successor's wins": {issueTracker{meanwhile: []forge.Issue{issue(2, "newer")}}, false, 2, []forge.Issue{issue(2, "newer")}},
		"the drift is gone":  {issueTracker{open: []forge.Issue{other, issue(2, "old"), issue(3, "old")}}, true, 0, []forge.Issue{other}},
	} {
		number, err := showIssue(t.Context(), &c.tracker, fsm.Repo{}, forge.Issue{Body: "new" + driftMarker, Close: c.close})
		if err != nil || number != c.number || !slices.Equal(c.tracker.open, c.want) {
			t.Errorf("%s: got issue %d, error %v, and open %+v", name, number, err, c.tracker.open)
		}
	}
}
