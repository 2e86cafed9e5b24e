//go:build linux

package deploy

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// proof is a repository in which an installed Atoll shows that it works. Its
// projects need no disk in common with the test: they call it over HTTP.
type proof struct {
	repo       *harness.Repo
	backend    *harness.Backend
	gateURL    string
	hookSecret string
	applies    sync.Map // by project: *heldApply
}

// heldApply is a pull request whose apply waits in a provisioner until release.
type heldApply struct {
	*harness.Pull
	name    string
	release func()
	opened  chan struct{}
	// calls has the provisioner's host name and environment, once for each time that it ran.
	calls chan string
}

// newProof sends its webhooks to a port on loopback.
func newProof(t *testing.T, port int) *proof {
	t.Helper()
	p := &proof{repo: gitea().NewRepo(t, map[string]string{"README.md": "infra"}), backend: harness.StartBackend(t), hookSecret: rand.Text()}
	gate := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if found, ok := p.applies.Load(r.URL.Path[1:]); ok {
			found.(*heldApply).calls <- string(body)
			<-found.(*heldApply).opened
		}
	}))
	t.Cleanup(gate.Close)
	p.gateURL = gate.URL
	p.repo.AddHook(t, fmt.Sprintf("http://127.0.0.1:%d/events", port), p.hookSecret)
	return p
}

// forgeEnv is what a server needs to serve the repository.
func (p *proof) forgeEnv() []string {
	return []string{
		"ATOLL_GITEA_BASE_URL=" + gitea().URL, "ATOLL_GITEA_USER=" + gitea().Bot.Name, "ATOLL_GITEA_TOKEN=" + gitea().Bot.Token,
		"ATOLL_GITEA_WEBHOOK_SECRET=" + p.hookSecret, "ATOLL_REPO_ALLOWLIST=127.0.0.1/" + p.repo.FullName(),
		"ATOLL_DEFAULT_TF_DISTRIBUTION=opentofu", "ATOLL_TF_DOWNLOAD=false",
	}
}

// startApply plans a project, and returns in the middle of its apply, with the
// provisioner's host name and environment. The rest of the apply needs a file
// that was put in /tmp before, and a provider.
func (p *proof) startApply(t *testing.T, name string) (a *heldApply, host, env string) {
	t.Helper()
	a = &heldApply{name: name, opened: make(chan struct{}), calls: make(chan string, 8)}
	a.release = sync.OnceFunc(func() { close(a.opened) })
	t.Cleanup(a.release)
	p.applies.Store(name, a)
	a.Pull = p.repo.OpenPull(t, name, map[string]string{name + "/main.tf": p.backend.Config(name) + fmt.Sprintf(`
resource "terraform_data" "held" {
  provisioner "local-exec" {
    command = "kept=$(mktemp) && (uname -n; env) | curl -fsS --data-binary @- %s/%s && rm $kept"
  }
}

resource "local_file" "after" {
  filename = "after.txt"
  content  = terraform_data.held.id
}
`, p.gateURL, name)})
	a.Answer(t, 1, "2 to add")
	a.Comment(t, "atoll apply")
	harness.Eventually(t, "the apply to begin", func() bool { return len(a.calls) > 0 || len(a.Answers(t)) > 1 })
	if len(a.calls) == 0 {
		t.Fatalf("the apply did not reach its provisioner:\n%s", a.Answer(t, 2))
	}
	host, env, _ = strings.Cut(<-a.calls, "\n")
	return a, host, env
}

// finishApply lets an apply end, and requires it to have run once, whole, and be reported.
func (p *proof) finishApply(t *testing.T, a *heldApply) {
	t.Helper()
	a.release()
	a.Answer(t, 2, "Apply complete! Resources: 2 added")
	if state, lock := p.backend.State(a.name); !strings.Contains(state, "after.txt") || lock != "" || len(a.calls) > 0 {
		t.Fatalf("the apply ran %d times, and left the lock %q and the state:\n%s", 1+len(a.calls), lock, state)
	}
}

// mainJob plans, applies and merges.
func (p *proof) mainJob(t *testing.T) {
	t.Helper()
	a, _, _ := p.startApply(t, "main-job")
	p.finishApply(t, a)
	a.AwaitStatus(t, a.Head(t), "atlantis/apply", "success")
	a.Merge(t)
	a.Answer(t, 3, "Locks and plans are deleted")
}

// loneNode is a cluster of one on loopback, however it is started.
type loneNode struct {
	*proof
	port int
}

func newLoneNode(t *testing.T) loneNode {
	t.Helper()
	port := harness.FreePort(t)
	return loneNode{newProof(t, port), port}
}

func (n loneNode) env() []string {
	return append(append(n.forgeEnv(), harness.SandboxEnv()...), "ATOLL_LISTEN_ADDR=127.0.0.1", "ATOLL_PORT="+strconv.Itoa(n.port))
}

// hostEnv is env for a server that uses this machine's tools, and a new home.
func (n loneNode) hostEnv(t *testing.T) []string {
	t.Helper()
	return append(n.env(), "HOME="+t.TempDir(), "TF_CLI_CONFIG_FILE="+harness.TerraformRC(t),
		"PATH="+filepath.Dir(harness.Tool(t, "tofu"))+":"+os.Getenv("PATH"))
}

func (n loneNode) readiness() int {
	resp, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/readyz", n.port))
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func (n loneNode) start(t *testing.T, cmd *exec.Cmd) *harness.Process {
	t.Helper()
	process := harness.StartProcess(t, cmd, filepath.Join(t.TempDir(), "server.log"))
	harness.Eventually(t, "the server to be ready", func() bool { return n.readiness() == http.StatusOK || !process.Running() })
	if !process.Running() {
		t.Fatalf("the server ended: %v", process.Wait(t))
	}
	return process
}

// succeed runs a command to its end, and returns its trimmed standard output.
func succeed(t harness.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func wantText(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, text := range wanted {
		if !strings.Contains(got, text) {
			t.Fatalf("%q is missing from:\n%s", text, got)
		}
	}
}
