package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

func TestForgeFlagsAloneMakeANode(t *testing.T) {
	t.Parallel()
	g, home, port := gitea(), t.TempDir(), strconv.Itoa(harness.FreePort(t))
	atoll := func(args ...string) *exec.Cmd {
		cmd := exec.Command(binary(), args...)
		cmd.Env = []string{
			"HOME=" + home, "PATH=" + filepath.Dir(harness.Tool(t, "terraform")) + ":" + os.Getenv("PATH"),
			// Only so that the test keeps to loopback and to a port of its own.
			"ATOLL_LISTEN_ADDR=127.0.0.1", "ATLANTIS_PORT=" + port, "ATOLL_ADDR=127.0.0.1:" + port, "ATOLL_LOG_FORMAT=json",
		}
		cmd.Env = append(cmd.Env, harness.SandboxEnv()...)
		return cmd
	}
	logPath := filepath.Join(home, "log")
	harness.StartProcess(t, atoll("server", "--gitea-base-url", g.URL, "--gitea-user", g.Bot.Name, "--gitea-token", g.Bot.Token,
		"--gitea-webhook-secret", "s3cret", "--repo-allowlist", "*"), logPath)
	harness.Eventually(t, "atoll status to find the node and its secret", func() bool {
		out, _ := atoll("status").Output()
		return strings.Contains(string(out), "leader  up")
	})
	secret, err := os.Stat(filepath.Join(home, ".atoll", "api-secret"))
	must(t, err)
	equal(t, "the secret's mode", secret.Mode(), 0o600)

	repo, journal := g.NewRepo(t, nil), harness.NewJournal(t, t.TempDir())
	repo.AddHook(t, "http://127.0.0.1:"+port+"/events", "s3cret")
	pull := repo.OpenPull(t, "feature", journal.Project("db", "1"))
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")

	log, err := os.ReadFile(logPath)
	must(t, err)
	contains(t, string(log), `"component":"raft"`, filepath.Join(".atoll", "api-secret"))
	for line := range strings.Lines(string(log)) {
		if strings.HasSuffix(line, "\n") && !json.Valid([]byte(line)) {
			t.Errorf("a log line is not JSON: %s", line)
		}
	}
}

func TestAnyNodeAnswersTheAdminAPI(t *testing.T) {
	long(t)
	r := start(t, 3)
	pull := r.planned(t, "feature", "db", "net")
	r.AwaitIdle(t)
	leader := r.Leader(t)
	get := func(n *harness.Node, path, secret string, into any) *http.Response {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, n.URL+path, nil)
		must(t, err)
		req.Header.Set("Authorization", "Bearer "+secret)
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		defer resp.Body.Close()
		must(t, json.NewDecoder(resp.Body).Decode(into))
		return resp
	}
	for _, n := range r.Nodes {
		for _, path := range []string{"status", "locks", "runs", "queue", "workspaces", "set-aside", "rescued", "leases", "runs/2/log"} {
			var problem wire.Problem
			resp := get(n, "/v1/"+path, "wrong", &problem) //nolint:bodyclose // get closes it
			equal(t, path, []any{resp.StatusCode, problem.Status, resp.Header.Get("Content-Type")}, []any{401, 401, "application/problem+json"})
		}
		status, err := n.Status()
		must(t, err)
		equal(t, "status", []any{status.Node, status.Leader, len(status.Nodes), status.Warnings}, []any{n.Name, leader.Name, 3, []string{}})

		var dirs []any
		for cursor, pages := "", 0; pages == 0 || cursor != ""; pages++ {
			var page wire.List[map[string]any]
			get(n, "/v1/locks?limit=1&cursor="+cursor, r.APISecret, &page) //nolint:bodyclose // get closes it
			lock := page.Items[0]
			equal(t, "lock", []any{lock["repo"], lock["workspace"], lock["project"], lock["pull"], lock["waiters"]},
				[]any{r.repo.FullName(), "default", "", float64(pull.Number), []any{}})
			dirs, cursor = append(dirs, lock["dir"]), page.Next
		}
		equal(t, "locks, a page at a time", dirs, []any{"db", "net"})
	}

	r.Nodes[0].Kill() // the CLI's first address
	r.Leader(t)
	contains(t, r.cli(t, "runs", "list", "--all"), "find projects", "plan", "succeeded")
	contains(t, r.cli(t, "runs", "log", r.runs(t, "plan")[0].ID), "$ tofu init", "$ tofu plan")
	r.awaitStatus(t, "node node1 is down")

	r.Nodes[1].Kill()
	r.awaitStatus(t, "no leader")
	var problem wire.Problem
	get(r.Nodes[2], "/v1/locks", r.APISecret, &problem) //nolint:bodyclose // get closes it
	equal(t, "a list without quorum", problem.Status, 503)
	health, _ := r.Nodes[2].Get("/healthz")
	equal(t, "health without quorum", health, 200)
}
