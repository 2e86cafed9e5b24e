package harness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

var memoryCgroup = regexp.MustCompile(`(?m)^\d+:memory:(.*)$`)

// LimitMemory gives a node's future servers and their runs that much memory together, as a container
// would. It makes a cgroup below this process's own, which only version 1 of cgroups allows.
func LimitMemory(t T, n *Node, mebibytes int) error {
	list, _ := os.ReadFile("/proc/self/cgroup")
	own := memoryCgroup.FindSubmatch(list)
	if own == nil {
		return errors.New("it needs the memory controller of cgroups version 1")
	}
	dir := filepath.Join("/sys/fs/cgroup/memory", string(own[1]), "atoll-test-"+rand.Text())
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	t.Cleanup(func() {
		n.endRuns()
		Eventually(t, "the cgroup to be empty", func() bool { return os.Remove(dir) == nil })
	})
	n.Prefix = append([]string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(dir, "cgroup.procs")}, n.Prefix...)
	return os.WriteFile(filepath.Join(dir, "memory.limit_in_bytes"), fmt.Append(nil, mebibytes<<20), 0o644)
}
