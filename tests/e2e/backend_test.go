package e2e

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// The cluster as Terraform's http backend.

func (r *rig) tokenFor(t *testing.T, name, role string, states ...string) string {
	t.Helper()
	r.awaitNewestFormat(t)
	token, err := r.Up()[0].API.CreateToken(t.Context(), wire.NewToken{Name: name, Role: role, States: states})
	must(t, err)
	return token.Secret
}

// callBackend sends a request as Terraform would.
func callBackend(t *testing.T, method, url, password, body string) (status int, reply string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	req.SetBasicAuth("anyone", password)
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return resp.StatusCode, string(text)
}

func TestOwnTerraformUsesTheBackend(t *testing.T) {
	for _, program := range []string{"tofu", "terraform"} {
		t.Run(program, func(t *testing.T) {
			r := start(t, 3)
			leader := r.Leader(t)
			dir, token, address := t.TempDir(), r.tokenFor(t, "team", "state", "team/*"), r.Others(leader)[0].URL+"/v1/states/team/net"
			command := func(args ...string) *exec.Cmd {
				cmd := exec.Command(harness.Tool(t, program), append(args[:1:1], append([]string{"-no-color"}, args[1:]...)...)...)
				cmd.Dir, cmd.Env = dir, []string{
					"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "CHECKPOINT_DISABLE=1", "TF_HTTP_USERNAME=me", "TF_HTTP_PASSWORD=" + token,
					"TF_HTTP_ADDRESS=" + address, "TF_HTTP_LOCK_ADDRESS=" + address, "TF_HTTP_UNLOCK_ADDRESS=" + address,
				}
				return cmd
			}
			run := func(args ...string) string { out, _ := command(args...).CombinedOutput(); return string(out) }
			must(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte("terraform {\n backend \"http\" {}\n}\n"+r.journal.Resource("net", "1", "")), 0o644))
			contains(t, run("init"), "successfully initialized")

			// The leader dies just before the write.
			release := r.journal.Hold(t, "net")
			apply := harness.StartProcess(t, command("apply", "-auto-approve"), filepath.Join(dir, "log"))
			r.journal.Await(t, "begin net 1")
			contains(t, run("plan"), "Error acquiring the state lock")
			leader.Kill()
			release()
			harness.Eventually(t, "the apply to end", func() bool { return !apply.Running() })
			contains(t, apply.Tail(), "Apply complete")
			contains(t, run("plan"), "No changes")

			status, _ := callBackend(t, "LOCK", address, token, `{"ID": "left", "Operation": "OperationTypeApply"}`)
			equal(t, "status of a lock", status, http.StatusOK)
			contains(t, run("plan"), "Error acquiring the state lock", "left")
			contains(t, run("force-unlock", "-force", "left"), "successfully unlocked")
			contains(t, run("plan"), "No changes")

			r.Others(leader)[1].Kill()
			lacks(t, run("plan", "-lock=false"), "to add")
		})
	}
}

func TestBackendRefusesWhatWouldLoseState(t *testing.T) {
	r := start(t, 1)
	base, token, reader := r.Nodes[0].URL, r.tokenFor(t, "team", "state", "team/*", "shared"), r.tokenFor(t, "reader", "read-only")
	const net, lock, otherLock = "/v1/states/team/net", `{"ID": "a", "Operation": "apply"}`, `{"ID": "b", "Operation": "apply"}`
	for _, step := range []struct {
		method, path, password, body string
		want                         int
	}{
		{"GET", net, token, "", 204},
		{"GET", net, "wrong", "", 401},
		{"GET", net, reader, "", 403},
		{"GET", "/v1/states/other", token, "", 403},
		{"GET", "/v1/states/shared2", token, "", 403},
		{"GET", "/v1/states/", token, "", 400},
		{"GET", "/v1/stats/team/net", token, "", 400},
		{"GET", "/v1/runs/1", token, "", 401},
		{"POST", net, token, stateWith("l", 2), 200},
		{"POST", net, token, stateWith("l", 2), 200},
		{"POST", net, token, stateWith("l", 2, "a"), 409},
		{"POST", net, token, stateWith("l", 1), 409},
		{"POST", net, token, stateWith("other", 3), 409},
		{"POST", net + "?force=true", token, stateWith("other", 3), 403},
		{"POST", net, token, stateWith("l", 3)[:40], 400},
		{"LOCK", net, token, lock, 200},
		{"LOCK", net, token, lock, 200},
		{"LOCK", net, token, otherLock, 423},
		{"UNLOCK", net, token, otherLock, 409},
		{"POST", net, token, stateWith("l", 3), 409},
		{"POST", net + "?ID=a", token, stateWith("l", 3, "a"), 200},
		{"UNLOCK", net, token, lock, 200},
		{"POST", net + "?ID=a", token, stateWith("l", 4), 409},
		{"LOCK", net, token, otherLock, 200},
		{"UNLOCK", net, token, lock, 200}, // a repeat, which leaves the other lock alone
		{"LOCK", net, token, lock, 423},
		{"GET", net + "?version=9", token, "", 410},
		{"GET", net, token, "", 200},
	} {
		if status, reply := callBackend(t, step.method, base+step.path, step.password, step.body); status != step.want {
			t.Fatalf("%s %s with %.60s: got %d, want %d: %s", step.method, step.path, step.body, status, step.want, reply)
		}
	}
	equal(t, "the state", r.readState(t, "team/net"), stateWith("l", 3, "a"))
	r.cliFails(t, "may only read, write and lock its states", "locks", "list", "--api-secret", token)

	var trail []string
	for _, e := range harness.All(t, r.Cluster, (*client.Client).Audit) {
		if e.User == "token:team" {
			trail = append(trail, e.Action+" "+e.Target)
		}
	}
	equal(t, "the audit trail", slices.Compact(trail), []string{"write-state team/net, serial 2", "write-state team/net, serial 3", "read-state team/net, version 2"})
	for _, file := range glob(t, r.Nodes[0].Dir, "*", "*") {
		data, _ := os.ReadFile(file)
		lacks(t, string(data), "triggers_replace")
	}
}

func TestAProjectAndAPersonShareTheLockOnItsState(t *testing.T) {
	long(t)
	r := start(t, 1)
	token := r.tokenFor(t, "all", "state")
	pull, _, release := r.applying(t, map[string]string{"db/main.tf": r.journal.Resource("db", "1", "")})
	name := r.stateAt(t, "db/terraform.tfstate").Name
	call := func(method, body string, want int) string {
		t.Helper()
		status, reply := callBackend(t, method, r.Nodes[0].URL+"/v1/states/"+name, token, body)
		equal(t, "status of "+method, status, want)
		return reply
	}
	contains(t, call("LOCK", `{"ID": "mine"}`, http.StatusLocked), `"ID":"run-`)
	call("UNLOCK", "", http.StatusConflict)
	release()
	pull.Answer(t, 2, "| applied |")

	pull.Push(t, map[string]string{"db/main.tf": r.journal.Resource("db", "2", "")})
	pull.Answer(t, 3, "| planned |")
	call("LOCK", `{"ID": "mine"}`, http.StatusOK)
	pull.Ask(t, "atoll apply", "Nothing was applied", "own Terraform holds the lock")
	call("UNLOCK", `{"ID": "mine"}`, http.StatusOK)
	pull.Ask(t, "atoll apply", "| applied |")

	// A rollback takes the serial back, so Terraform alone would not always see that a plan is stale.
	pull.Push(t, map[string]string{"db/main.tf": r.journal.Resource("db", "3", "")})
	pull.Answer(t, 6, "| planned |")
	must(t, r.Nodes[0].API.RollBackState(t.Context(), wire.RollBackState{State: name, Version: 1}))
	pull.Ask(t, "atoll apply", "Nothing was applied", "has changed in the meantime")
}
