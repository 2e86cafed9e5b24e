package chaos

import (
	"fmt"
	"os"
	"strings"

	"github.com/atoll/atoll/tests/harness"
)

// trespass is a resource whose apply tries to read and write the data directory of its own
// node, and notes how that went. The released build has no sandbox, and makes no homes/.
func (w *world) trespass() string {
	if len(harness.SandboxEnv()) > 0 {
		return ""
	}
	var dirs []string
	for _, n := range w.Nodes {
		dirs = append(dirs, n.Dir)
	}
	return fmt.Sprintf(`
resource "terraform_data" "trespass" {
  provisioner "local-exec" {
    command = <<-SH
      for data in %[1]s; do
        case $HOME in $data/homes/*) ;; *) continue ;; esac
        for attempt in "head -c 1 $data/raft/log.db" "ls $data/mirrors" "ls %[2]s" "mkdir $data/planted"; do
          if $attempt >/dev/null 2>&1; then echo "got $attempt"; else echo "denied $attempt"; fi
        done
      done >> '%[3]s'
    SH
  }
}
`, strings.Join(dirs, " "), w.WorkDir, w.journal.Path("trespasses"))
}

func (w *world) trespasses() []string {
	data, _ := os.ReadFile(w.journal.Path("trespasses"))
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

// checkRunsAreContained takes no fault as an excuse.
func checkRunsAreContained(e evidence) (v violations) {
	for _, line := range e.Trespasses {
		if attempt, ok := strings.CutPrefix(line, "got "); ok {
			v.add("Runs are contained", "a run succeeded in: %s", attempt)
		}
	}
	if e.Sandboxed && len(e.Journal) > 0 && len(e.Trespasses) == 0 {
		v.add("Runs are contained", "no apply had a home of its own, so none was in a sandbox")
	}
	return v
}
