package e2e

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// The commands for the states that the cluster keeps.

// cliWith gives the command an input, and checks its exit code.
func (r *rig) cliWith(t *testing.T, input string, code int, args ...string) string {
	t.Helper()
	cmd := r.Command(args...)
	cmd.Stdin = strings.NewReader(input)
	out, _ := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != code {
		t.Fatalf("atoll %v ended with %d, want %d:\n%s", args, got, code, out)
	}
	return string(out)
}

func TestStatesAreManagedFromTheCommandLine(t *testing.T) {
	r := start(t, 1)
	first, second, file := stateWith("l", 1, "a", "b"), stateWith("l", 2, "b", "c"), filepath.Join(t.TempDir(), "net.tfstate")
	must(t, os.WriteFile(file, []byte(first), 0o600))
	r.cli(t, "states", "upload", "team/net", file)
	r.cliWith(t, second, 0, "states", "upload", "team/net", "-")
	r.cli(t, "states", "upload", "other", file)
	contains(t, r.cliWith(t, "", 6, "states", "upload", "team/net", file), "the older 1")
	lacks(t, r.cli(t, "states", "list", "--prefix", "team/"), "other")
	equal(t, "the latest", r.cli(t, "states", "download", "team/net"), second)
	equal(t, "the first", r.cli(t, "states", "download", "--version", "1", "team/net"), first)
	contains(t, r.cli(t, "states", "diff", "team/net"), "From version 1 to 2", "+  terraform_data.c", "-  terraform_data.a")
	contains(t, r.cli(t, "states", "diff", "team/net", "2", "1"), "+  terraform_data.a")

	r.cliWith(t, "n\n", 1, "states", "rollback", "team/net", "1")
	r.cliWith(t, "y\n", 0, "states", "rollback", "team/net", "1")
	equal(t, "after a rollback", r.cli(t, "states", "download", "team/net"), first)
	r.cliWith(t, stateWith("new", 1), 0, "states", "upload", "--force", "--yes", "team/net", "-")
	r.cli(t, "states", "move", "team/net", "team/network")
	contains(t, r.cli(t, "states", "versions", "team/net"), "api-secret", "rolled back", "replaced", "moved to team/network")
	contains(t, r.cliWith(t, "", 5, "states", "download", "team/net"), "was moved")
	r.cliWith(t, "", 1, "states", "delete", "other")
	r.cli(t, "states", "delete", "--yes", "other")
	contains(t, r.cliWith(t, "", 5, "states", "download", "other"), "no state other")
	var versions []wire.StateVersion
	must(t, json.Unmarshal([]byte(r.cli(t, "states", "versions", "--json", "other")), &versions))
	equal(t, "versions", len(versions), 2)

	token := strings.TrimSpace(r.cli(t, "tokens", "create", "--state", "team/*", "--state", "shared", "ci"))
	contains(t, r.cli(t, "tokens", "list"), "state (team/*, shared)")
	r.cli(t, "states", "download", "--api-secret", token, "team/network")
	r.cliWith(t, "", 4, "states", "download", "--api-secret", token, "other")
	call := func(method, id string) {
		t.Helper()
		status, _ := callBackend(t, method, r.Nodes[0].URL+"/v1/states/team/network", token, `{"ID": "`+id+`", "Operation": "apply", "Who": "`+id+`@laptop"}`)
		equal(t, "status of "+method, status, http.StatusOK)
	}
	call("LOCK", "ada")
	contains(t, r.cli(t, "states", "list"), "locked by ada@laptop with token:ci", "deleted", "moved to team/network")

	// The lock changes hands while the question is open.
	unlock := r.Command("states", "unlock", "team/network")
	answer, err := unlock.StdinPipe()
	must(t, err)
	question, err := unlock.StderrPipe()
	must(t, err)
	must(t, unlock.Start())
	_, err = bufio.NewReader(question).ReadString('?')
	must(t, err)
	call("UNLOCK", "ada")
	call("LOCK", "bob")
	_, err = answer.Write([]byte("y\n"))
	must(t, err)
	must(t, unlock.Wait())
	contains(t, r.cli(t, "states", "unlock", "--yes", "team/network"), "bob@laptop")
	contains(t, r.cli(t, "states", "unlock", "team/network"), "Not locked.")
	r.cliWith(t, "", 5, "states", "unlock", "team/netw")

	r.cli(t, "states", "upload", "third", file)
	node, backup := r.Nodes[0], filepath.Join(t.TempDir(), "atoll.backup")
	r.cli(t, "backup", backup)
	key, err := os.ReadFile(filepath.Join(node.Dir, "cluster-key"))
	must(t, err)
	node.Wipe(t)
	contains(t, r.cli(t, "restore", "--data-dir", node.Dir, "--cluster-key", strings.TrimSpace(string(key)), backup), "out of date: 2", "atoll states confirm")
	harness.Start(t, node)
	r.cli(t, "states", "confirm", "third")
	equal(t, "unconfirmed states", strings.Count(r.cli(t, "states", "list"), "unconfirmed"), 1)
	equal(t, "the rest", r.cli(t, "states", "confirm", "--all", "--yes"), "Confirmed team/network\n")
	lacks(t, r.cli(t, "states", "list"), "unconfirmed")
}

func TestRescuedStateIsAdoptedFromTheCommandLine(t *testing.T) {
	long(t)
	r := start(t, 1)
	left := "cp left.txt a.tfstate; cp left.txt b.tfstate"
	r.deploy(t, "feature", map[string]string{"db/left.txt": stateWith("l", 1, "a"), "db/main.tf": r.journal.LocalState("db") + r.journal.Resource("db", "1", left)})
	rescued := harness.All(t, r.Cluster, (*client.Client).RescuedStates)
	equal(t, "rescued files", len(rescued), 2)
	contains(t, r.cli(t, "state", "adopt", rescued[0].ID), ":"+rescued[0].Path)

	r.cliWith(t, stateWith("other", 1), 0, "states", "upload", "db", "-")
	contains(t, r.cliWith(t, "", 6, "state", "adopt", "--name", "db", rescued[1].ID), "another state")
	r.cliWith(t, "y\n", 0, "state", "adopt", "--force", "--name", "db", rescued[1].ID)
	equal(t, "the state", r.cli(t, "states", "download", "db"), stateWith("l", 1, "a"))
	lacks(t, r.cli(t, "state", "list"), ".tfstate")
}
