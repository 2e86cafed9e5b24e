package e2e

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// atlantisCall returns the status and the body of a call in the manner of Atlantis's API.
func atlantisCall(t *testing.T, n *harness.Node, token, key, path, body string) (int, string) {
	t.Helper()
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(t.Context(), method, n.URL+path, strings.NewReader(body))
	must(t, err)
	req.Header.Set("X-Atlantis-Token", token)
	req.Header.Set("Idempotency-Key", key)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(text)
}

// exits runs the atoll command with an input, checks its exit code, and returns its output.
func (r *rig) exits(t *testing.T, code int, input string, args ...string) string {
	t.Helper()
	cmd := r.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code {
		t.Fatalf("atoll %v exits with %d, want %d:\n%s", args, got, code, out)
	}
	return string(out)
}

func (r *rig) keptPlan(t *testing.T, args ...string) (plan wire.Plan) {
	t.Helper()
	out, err := r.Command(append([]string{"plan", "--json", "--keep", "1h"}, args...)...).Output()
	must(t, err)
	must(t, json.Unmarshal(out, &plan))
	return plan
}

// Checks "One holder" and "Apply at most once".
func TestARefSharesItsLocksWithPullRequests(t *testing.T) {
	r := start(t, 1, "--catch-up-interval", "300ms")
	files := r.journal.Project("db", "1")
	maps.Copy(files, r.journal.Project("net", "1"))
	r.repo.Push(t, "main", files)
	repo := r.repo.FullName()

	// Forges ignore case, and another spelling must not get locks of its own.
	plan := r.keptPlan(t, "--ref", "main", "-d", "db", strings.ToUpper(repo))
	equal(t, "the plan", []any{plan.Repo, plan.State, len(plan.Projects)}, []any{repo, "planned", 1})
	pull := r.repo.OpenPull(t, "feature", r.journal.Project("db", "2"))
	pull.Answer(t, 1, "locked by API plan "+plan.ID, "number 1 in line")
	contains(t, r.cli(t, "why", repo+"#-"+plan.ID), "keeps its locks until")

	r.cli(t, "apply-lock", "set", "--reason", "freeze")
	contains(t, r.exits(t, 6, "", "plans", "apply", "--yes", plan.ID), "global apply lock", "freeze")
	r.cli(t, "apply-lock", "clear")
	contains(t, r.exits(t, 1, "n\n", "plans", "apply", plan.ID), "terraform_data.journal will be created", "not confirmed")
	contains(t, r.exits(t, 0, "y\n", "plans", "apply", plan.ID), "Apply complete!", ": applied.")
	contains(t, r.exits(t, 6, "", "plans", "apply", "--yes", plan.ID), "applied only once")
	equal(t, "the journal", r.journal.Lines(), []string{"begin db 1", "end db 1"})

	// The lock has passed on. With one project locked, no other is applied, and the ref takes no place in line.
	pull.Answer(t, 2, "| planned |")
	contains(t, r.exits(t, 1, "", "apply", "--ref", "main", "--yes", repo), "it is locked by #1", "net/default")
	equal(t, "the journal", len(r.journal.Lines()), 2)
	equal(t, "the locks", r.holders(t), map[string][]int64{"db": {pull.Number}})
	contains(t, r.cli(t, "audit", "--user", "api-secret"), "apply-plan", "db/default")
	r.AwaitIdle(t)
	equal(t, "what was set aside", strings.Count(r.cli(t, "set-aside", "list"), "\n"), 1)
}

func TestARefIsRefusedWhatItCannotHave(t *testing.T) {
	r := start(t, 1, "--repo-config-json", `{"repos": [{"id": "/.*/", "allowed_overrides": ["apply_requirements"]}]}`, "--repo-allowlist", "*,!*/secret")
	files := r.journal.Project("db", "1")
	maps.Copy(files, r.journal.Project("net", "1"))
	files["atlantis.yaml"] = "version: 3\nprojects:\n- {name: db, dir: db, apply_requirements: [approved]}\n- {name: net, dir: net}\n"
	commit, repo := r.repo.Push(t, "main", files), r.repo.FullName()

	contains(t, r.exits(t, 4, "", "plan", "--ref", "main", "ops/secret"), "--repo-allowlist")
	contains(t, r.exits(t, 5, "", "plan", "--ref", "mian", repo), "is not a branch, a tag")
	contains(t, r.exits(t, 2, "", "plan", "--ref", "main", "-d", "../x", repo), "outside the repository")
	contains(t, r.exits(t, 4, "", "plan", "--ref", "main", "--arg", "-chdir=x", repo), "--blocked-extra-args")
	contains(t, r.exits(t, 1, "", "plan", "--ref", "main", "-p", "nett", repo), `Did you mean "net"?`)
	contains(t, r.exits(t, 0, "", "plan", "--ref", "main", "--base", "main", repo), "It has no project.")
	contains(t, r.exits(t, 1, "", "apply", "--ref", commit, "--yes", repo), "approved, which only a pull request can be", "another project was refused")
	contains(t, r.exits(t, 1, "no\n", "apply", "--ref", "main", "-p", "net", repo), "will be created", "Apply plan")
	equal(t, "the journal", r.journal.Lines(), nil)
	equal(t, "the locks", r.Locks(t), nil)
}

// Checks "Apply at most once".
func TestAtlantisAPI(t *testing.T) {
	r := start(t, 1)
	r.repo.Push(t, "main", r.journal.Project("db", "1"))
	call := func(key, path, body string, want int, texts ...string) {
		t.Helper()
		status, text := atlantisCall(t, r.Nodes[0], r.APISecret, key, path, body)
		equal(t, path+": "+text, status, want)
		contains(t, text, texts...)
	}
	request := `{"Repository": "` + r.repo.FullName() + `", "ref": "main", "Type": "Gitea", "PR": 7, "Paths": [{"Directory": "db"}]}`
	for path, body := range map[string]string{"/api/plan": request, "/api/apply": request, "/api/locks": "", "/status": ""} {
		status, text := atlantisCall(t, r.Nodes[0], "wrong", "", path, body)
		equal(t, path, status, http.StatusUnauthorized)
		contains(t, text, `"error":"the credential`)
	}
	call("", "/api/plan", strings.Replace(request, "Gitea", "Github", 1), 400, "no forge of the Type")
	call("", "/api/plan", request, 200, `"Command":1`, `"RepoRelDir":"db"`, "will be created")
	call("", "/api/locks", "", 200, `{"Locks":[]}`)

	kept := r.keptPlan(t, "--ref", "main", r.repo.FullName())
	call("", "/api/locks", "", 200, `"ProjectRepoPath":"db"`, `"PullID":"0"`, `"User":"api-secret"`)
	call("", "/api/apply", request, 500, `"Failure":"it is locked by API plan `+kept.ID)
	r.cli(t, "locks", "release", "--yes", r.Locks(t)[0].ID)
	contains(t, r.cli(t, "plans", "show", kept.ID), "discarded")

	r.cli(t, "apply-lock", "set")
	call("", "/api/apply", request, 409, "global apply lock")
	r.cli(t, "apply-lock", "clear")
	for range 2 {
		call("once", "/api/apply", request, 200, `"Command":0`, "Apply complete! Resources: 1 added")
	}
	equal(t, "applies", len(r.runs(t, "apply")), 1)
	call("", "/status", "", 200, `"shutting_down":false`, `"in_progress_operations":0`)
}
