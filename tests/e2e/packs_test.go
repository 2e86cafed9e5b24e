package e2e

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

func TestServerIsKilledWhileItPacksModules(t *testing.T) {
	long(t)
	const config = `repos: [{id: /.*/, keep_plans: true}]
workflows:
  default:
    plan:
      steps:
      - init
      - plan
      - run: for m in a b c; do mkdir -p .terraform/modules/$m; head -c 12000000 /dev/urandom | split -a 3 -b 20000 - .terraform/modules/$m/; done
      - run: cat .terraform/modules/*/* | cksum | sed 's/^/checksum /'
    apply:
      steps:
      - run: cat .terraform/modules/*/* | cksum | sed 's/^/checksum /'
`
	r := startConfigured(t, 1, config)
	r.awaitKeeping(t)
	pull := r.repo.OpenPull(t, "feature", r.journal.Project("a", "1"))
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(time.Millisecond) { // a pack is soon written
		if packs, _ := filepath.Glob(filepath.Join(r.WorkDir, "*/pack*")); len(packs) > 0 {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("no pack was written")
		}
	}
	r.Nodes[0].Kill()
	harness.Start(t, r.Nodes...)
	_, planned, _ := strings.Cut(pull.Answer(t, 1, "checksum "), "checksum ")
	planned, _, _ = strings.Cut(planned, "\n")
	contains(t, planned, " 36000000")
	kept, _ := r.push(t, pull, map[string]string{"notes.md": "1"})
	equal(t, "kept by the reads from before the kill", kept, []string{"a"})
	pull.Ask(t, "atoll apply", "checksum "+planned)
	equal(t, "starts of the plan", r.runs(t, "plan")[0].Attempt, 1)
}
