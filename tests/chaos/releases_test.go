package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/atoll/atoll/tests/harness"
)

// A cluster with mixed releases is kept at the released format, so that any node can go back.
const holdFormat = "ATOLL_MAX_FORMAT=1"

// The released build tells from the boot id that its machine has restarted.
const bootID = "/proc/sys/kernel/random/boot_id"

func (w *world) newBootID(n *harness.Node) {
	must(w.t, os.WriteFile(n.Dir+".boot", fmt.Appendln(nil, rand.Uint64()), 0o644))
}

// switchRelease restarts the victims with the other build.
func (w *world) switchRelease(victims []*harness.Node, _ *rand.Rand) func() {
	for _, n := range victims {
		n.Kill()
		n.Binary = map[string]string{binary: released, released: binary}[n.Binary]
	}
	return nil
}

// finishUpgrade moves every node to this build, and lets the format rise.
func (w *world) finishUpgrade() {
	for _, n := range w.Nodes {
		n.Kill()
		n.Binary, n.Env = binary, slices.DeleteFunc(n.Env, func(entry string) bool { return entry == holdFormat })
		w.heal()
	}
	w.mixed = false
}
