package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/tests/harness"
)

// How drift is reported: the issue, the notices, and the exit code.

// awaitIssue waits until the repository's newest issue has a state and a title. No other may be open.
func (r *rig) awaitIssue(t *testing.T, state sdk.StateType, title string, texts ...string) (issue *sdk.Issue) {
	t.Helper()
	var all []*sdk.Issue
	harness.Eventually(t, "the issue to be "+string(state)+" as "+title, func() bool {
		var err error
		all, _, err = r.Gitea.Client(r.Gitea.Author).ListRepoIssues(r.repo.Owner, r.repo.Name, sdk.ListIssueOption{State: sdk.StateAll, Type: sdk.IssueTypeIssue})
		must(t, err)
		slices.SortFunc(all, func(a, b *sdk.Issue) int { return int(b.Index - a.Index) })
		// Gitea stores an edit's title before its body.
		return len(all) > 0 && all[0].State == state && all[0].Title == title && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(all[0].Body, text) })
	})
	for _, older := range all[1:] {
		equal(t, "an older issue", older.State, sdk.StateClosed)
	}
	return all[0]
}

func TestDriftIsReported(t *testing.T) {
	long(t)
	var notices sync.Map // the latest for each path
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		notices.Store(req.URL.Path, string(body))
		_ = json.NewEncoder(w).Encode(map[string]bool{"ok": true})
	}))
	t.Cleanup(receiver.Close)
	awaitNotice := func(path string, texts ...string) {
		t.Helper()
		harness.Eventually(t, "a notice with "+strings.Join(texts, " and "), func() bool {
			latest, _ := notices.LoadOrStore(path, "")
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(latest.(string), text) })
		})
	}
	flags := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(flags, []byte(strings.ReplaceAll(`
slack-token: for-slack
slack-api-url: RECEIVER
webhooks: [{event: drift, kind: http, url: RECEIVER/drift}, {event: drift, kind: slack, channel: infra}]
`, "RECEIVER", receiver.URL)), 0o600))
	r := start(t, 1, "--config", flags, "--atoll-url", "https://atoll.example.com")
	set := func(dir, value string) { must(t, os.WriteFile(r.journal.Path(dir), []byte(value), 0o644)) }
	files := map[string]string{}
	for _, dir := range []string{"db", "net"} {
		set(dir, "as applied")
		files[dir+"/main.tf"] = `resource "terraform_data" "a" { input = file("` + r.journal.Path(dir) + `") }`
	}
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	pull.Merge(t)
	r.awaitProject(t, "db", "in_sync")
	check := func(code int) string {
		t.Helper()
		return r.cliWith(t, "", code, "drift", "check", r.repo.FullName())
	}
	contains(t, check(0), "in_sync")

	set("db", "changed by hand")
	contains(t, check(8), "drifted", "+0 ~1 -0")
	first := r.awaitIssue(t, sdk.StateOpen, "Drift in 1 project")
	contains(t, first.Body, "| `db` | [0 to add, 1 to change, 0 to destroy](https://atoll.example.com/ui/projects/")
	lacks(t, first.Body, "`net`")
	awaitNotice("/drift", `"projects_with_drift":1,"total_projects":2`, `"path":"db","workspace":"default","has_drift":true,"to_add":0,"to_change":1`)
	awaitNotice("/chat.postMessage", `"channel":"infra"`, "Drift in 1 project")
	r.awaitStatus(t, "atoll projects --state drifted")
	r.awaitMetrics(t, map[string]float64{`atoll_projects{state="drifted"}`: 1, `atoll_projects{state="in_sync"}`: 1})
	lacks(t, r.cli(t, "projects", "--repo", r.repo.FullName(), "--state", "drifted"), "in_sync")
	contains(t, r.cli(t, "projects", "--json"), `"dir": "net"`)
	contains(t, r.cli(t, "projects", "show", r.repo.FullName(), "db"), ": drifted.", "applied", "#1")
	r.cliWith(t, "", 5, "projects", "show", r.repo.FullName(), "nowhere")

	// A failure hides neither the other project's drift nor the project's own earlier drift.
	must(t, os.Remove(r.journal.Path("db")))
	set("net", "changed by hand")
	contains(t, check(1), "1 could not be checked and 1 drifted")
	edited := r.awaitIssue(t, sdk.StateOpen, "Drift in 2 projects", "had drifted, and its last check failed", "`net`")
	equal(t, "the edited issue", edited.Index, first.Index)
	awaitNotice("/drift", `"projects_with_drift":2`, `"error":"the check failed`)

	// After a person has closed it, the next change opens another.
	_, _, err := r.Gitea.Client(r.Gitea.Author).EditIssue(r.repo.Owner, r.repo.Name, first.Index, sdk.EditIssueOption{State: new(sdk.StateClosed)})
	must(t, err)
	set("db", "as applied")
	check(8)
	r.awaitIssue(t, sdk.StateOpen, "Drift in 1 project")

	// The repair closes it, without another check.
	r.cli(t, "apply", "--ref", harness.MainBranch, "-d", "net", "--yes", r.repo.FullName())
	r.awaitIssue(t, sdk.StateClosed, "Drift is resolved")
	awaitNotice("/drift", `"projects_with_drift":0`)

	// Without issues the notices still come, and the issue follows the first check after they are back.
	allowIssues := func(on bool) {
		_, _, err := r.Gitea.Client(r.Gitea.Author).EditRepo(r.repo.Owner, r.repo.Name, sdk.EditRepoOption{HasIssues: &on})
		must(t, err)
	}
	allowIssues(false)
	set("db", "changed again")
	check(8)
	awaitNotice("/drift", `"projects_with_drift":1`)
	r.awaitStatus(t, "issue")
	allowIssues(true)
	check(8)
	r.awaitIssue(t, sdk.StateOpen, "Drift in 1 project")
}
