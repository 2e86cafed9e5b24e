// Package chaos runs real clusters under load and seeded faults, and checks
// what clients, the forge and the applies themselves saw.
package chaos

import (
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

var (
	seed     = flag.Uint64("seed", 1, "chooses the faults and the load; 0 takes one from the clock")
	duration = flag.Duration("duration", 80*time.Second, "how long faults go on")

	scope harness.Scope
	// binary is this build, and released the last release's.
	binary, released string
	gitea            = sync.OnceValue(func() *harness.Gitea { return harness.StartGitea(&scope) })
)

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	defer scope.Close()
	const binaryVar, releasedVar = "CHAOS_BINARY", "CHAOS_RELEASED"
	if harness.EnterSandbox(&scope) {
		binary, released = os.Getenv(binaryVar), os.Getenv(releasedVar)
		return m.Run()
	}
	// The sandbox has no network, so whatever may need one comes first.
	binary = harness.BuildAtoll(&scope)
	if flag.Parse(); !testing.Short() {
		released = harness.BuildReleased(&scope)
	}
	harness.Tool(&scope, "gitea")
	harness.Tool(&scope, "tofu")
	harness.TerraformRC(&scope)
	code, err := harness.RunSandboxed(binaryVar+"="+binary, releasedVar+"="+released)
	if err != nil {
		fmt.Println("partitions and full disks are skipped, since namespaces cannot be made:", err)
		return m.Run()
	}
	return code
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
