package e2e

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/transport"
)

func TestBadWebhooks(t *testing.T) {
	r := start(t, 1, "--repo-allowlist", "127.0.0.1/nobody/*")
	pull := r.open(t, "feature", "db")
	pull.Answer(t, 1, "not in Atoll's allowlist", r.repo.FullName())
	pull.Ask(t, "atoll plan", "allowlist")
	good := r.Balancer.Await(t, `"opened"`)

	forged := good
	forged.Body = append(slices.Clone(good.Body), ' ')
	unsigned := r.Sign(good, good.Body)
	unsigned.Header.Del("X-Gitea-Signature")
	for name, tc := range map[string]struct {
		hook   harness.Webhook
		status int
		says   string
	}{
		"outside the allowlist": {good, 200, "is not in --repo-allowlist"},
		"wrong signature":       {forged, 401, "signature"},
		"no signature":          {unsigned, 401, "signature"},
		"not JSON":              {r.Sign(good, []byte("<html>")), 200, "JSON"},
		"too large":             {r.Sign(good, bytes.Repeat([]byte(" "), 25<<20+1)), 413, "25 MiB"},
		"not a forge":           {harness.Webhook{Header: http.Header{}, Body: good.Body}, 400, "headers"},
	} {
		if tc.status == http.StatusRequestEntityTooLarge {
			tc.hook.Header.Set("Expect", "100-continue") // or the refusal races with the upload
		}
		if status, body := tc.hook.Send(r.Nodes[0]); status != tc.status || !strings.Contains(body, tc.says) {
			t.Errorf("%s: got %d %s, want %d and %q", name, status, body, tc.status, tc.says)
		}
	}
	r.expectClean(t, pull)
	equal(t, "answers", len(pull.Answers(t)), 2)
	equal(t, "runs", r.Runs(t), nil)
}

func TestBadProjects(t *testing.T) {
	r := start(t, 1)
	pull := r.repo.OpenPull(t, "feature", map[string]string{"network/main.tf": "resource \"terraform_data\" \"x\" {\n"})
	pull.Answer(t, 1, "**failed**", "Unclosed configuration block", "main.tf line 1", "push a fix")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "failure")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan: network/default", "failure")
	r.expectClean(t, pull)

	pull.Ask(t, "atoll plan -d networks", "Nothing was planned", "networks", `"network"`)
	pull.Ask(t, "atoll plan -d ../../etc", "not a command", "../../etc")
	pull.Ask(t, "atoll apply -d networks", "no plan for `networks`")
	r.expectClean(t, pull)

	// One broken project holds back a bare apply, and not the others' plans.
	pull.Push(t, r.journal.Project("db", "1"))
	pull.Answer(t, 5, "| `db` | 1 | 0 | 0 | planned |", "| `network` |  |  |  | **failed** |")
	pull.Ask(t, "atoll apply", "Nothing was applied", "Some projects have no plan")
	equal(t, "locks", r.holders(t), map[string][]int64{"db": {pull.Number}})
	pull.Ask(t, "atoll apply -d db", "| applied |")
}

func TestMissingTofu(t *testing.T) {
	long(t)
	onlyGit := t.TempDir()
	git, err := exec.LookPath("git")
	must(t, err)
	must(t, os.Symlink(git, filepath.Join(onlyGit, "git")))
	r := prepare(t, harness.ClusterConfig{Size: 1, Env: []string{"PATH=" + onlyGit}})
	harness.Start(t, r.Nodes...)
	pull := r.open(t, "feature", "db")
	pull.Answer(t, 1, "tofu is not on the PATH", "node1")
	pull.AwaitStatus(t, pull.Head(t), "atlantis/plan", "failure")
	r.expectClean(t, pull)
	contains(t, r.Nodes[0].Log(), "plans on this node will fail")

	// An apply that cannot get ready keeps its plan.
	link := filepath.Join(onlyGit, "tofu")
	must(t, os.Symlink(harness.Tool(t, "tofu"), link))
	pull.Push(t, map[string]string{"db/main.tf": r.journal.LocalState("db") + `resource "terraform_data" "x" {}`})
	pull.Answer(t, 2, "| planned |")
	must(t, os.Rename(link, link+".away"))
	pull.Ask(t, "atoll apply", "tofu is not on the PATH", "the plan is kept")
	must(t, os.Rename(link+".away", link))
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestServerRefusesToStart(t *testing.T) {
	r := start(t, 1)
	n := r.Nodes[0]
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	takenPort, freePort := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port), strconv.Itoa(harness.FreePort(t))
	newer := t.TempDir()
	must(t, os.WriteFile(filepath.Join(newer, "format"), []byte("99\n"), 0o600))
	key := transport.GenerateKey().Encode()

	for says, args := range map[string][]string{
		"is in use by another process": {"--port", freePort},
		"(--port): listen tcp 127.0.0.1:" + takenPort + ": bind: address already in use":         {"--data-dir", t.TempDir(), "--port", takenPort},
		"(--cluster-port): listen tcp 127.0.0.1:" + takenPort + ": bind: address already in use": {"--data-dir", t.TempDir(), "--port", freePort, "--cluster-key", key, "--cluster-port", takenPort},
		"newer version of Atoll":                 {"--data-dir", newer, "--port", freePort},
		"--cluster-key is required in a cluster": {"--data-dir", t.TempDir(), "--join", "127.0.0.1:" + takenPort},
	} {
		out, err := n.Command(args...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), says) {
			t.Errorf("%v: got %v and %q, want %q", args, err, out, says)
		}
	}
	r.planned(t, "feature", "db") // the first server is unharmed
}

func TestWrongClusterKeyGetsInNowhere(t *testing.T) {
	r := start(t, 3)
	stranger := r.Others(r.Leader(t))[0]
	stranger.Wipe(t)
	stranger.Env = append(stranger.Env, "ATOLL_CLUSTER_KEY="+transport.GenerateKey().Encode())
	stranger.Launch(t, "--node-name", "stranger")
	harness.Eventually(t, "the stranger to be told why", func() bool {
		status, body := stranger.Get("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, "the cluster keys differ")
	})
	contains(t, stranger.Log(), "give every node the same --cluster-key")
	own, err := stranger.Status()
	must(t, err)
	equal(t, "the stranger's view", fmt.Sprint(own.Leader, own.Index, own.Nodes), fmt.Sprint("", uint64(0), []string{}))
	theirs, err := r.Leader(t).Status()
	must(t, err)
	if len(theirs.Nodes) != 3 || strings.Contains(fmt.Sprint(theirs.Nodes), "stranger") {
		t.Errorf("the cluster's view: %+v", theirs.Nodes)
	}
}
