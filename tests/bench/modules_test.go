package bench

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/klauspost/compress/zstd"
)

func BenchmarkSameModules(b *testing.B) {
	begin(b)
	projects, modules := sized(20, 3), b.TempDir()
	var all []byte
	for name, content := range distinctFiles(sized(3000, 300), 8000) {
		all = append(all, content...)
		must(b, os.MkdirAll(filepath.Join(modules, filepath.Dir(name)), 0o755))
		must(b, os.WriteFile(filepath.Join(modules, name), []byte(content), 0o644))
	}
	encoder, err := zstd.NewWriter(nil)
	must(b, err)
	oneCopy := int64(len(encoder.EncodeAll(all, nil)))

	r := startRig(b, clusterSize, "ATOLL_SANDBOX_READ="+modules)
	pull, hook := r.open(b, r.NewRepo(b, nil), "change", commandProjects(projects, "mkdir .terraform && cp -R "+modules+" .terraform/modules"))
	start := r.sentBetweenNodes(b)
	r.plan(b, pull, hook, projects)
	settle()
	first := r.sentBetweenNodes(b)
	compare(fmt.Sprintf("stored for %d projects with the same modules", projects), megabytes(sizeOf(b, filepath.Join(r.Nodes[0].Dir, "blobs"))), megabytes(oneCopy), atMost(1.5))
	r.plan(b, pull, r.push(b, pull, terraformProjects(projects, projects, 1)), projects)
	settle()
	compare("sent between nodes on their second push", megabytes(r.sentBetweenNodes(b)-first), megabytes(first-start), atMost(0.05))
}

func megabytes(n int64) figure { return figure{float64(n) / 1e6, "%.1f MB"} }

func sizeOf(b *testing.B, dir string) (total int64) {
	must(b, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return err
	}))
	return total
}

var byteCounts = regexp.MustCompile(`bytes_(?:acked|received):(\d+)`)

// sentBetweenNodes adds up the kernel's counts for the open connections to the peer ports.
func (r *rig) sentBetweenNodes(b *testing.B) (total int64) {
	for _, n := range r.Nodes {
		_, port, _ := net.SplitHostPort(n.PeerAddr())
		out, err := exec.Command("ss", "-Htin", "sport", "=", ":"+port).Output()
		must(b, err)
		for _, m := range byteCounts.FindAllStringSubmatch(string(out), -1) {
			count, _ := strconv.ParseInt(m[1], 10, 64)
			total += count
		}
	}
	return total
}
