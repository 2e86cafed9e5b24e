package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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

	r, sent := startRelayedRig(b, 0, "ATOLL_SANDBOX_READ="+modules)
	pull, hook := r.open(b, r.NewRepo(b, nil), "change", commandProjects(projects, "mkdir .terraform && cp -R "+modules+" .terraform/modules"))
	start := sent.Load()
	r.plan(b, pull, hook, projects)
	settle()
	first := sent.Load()
	compare(fmt.Sprintf("stored for %d projects with the same modules", projects), megabytes(sizeOf(b, filepath.Join(r.Nodes[0].Dir, "blobs"))), megabytes(oneCopy), atMost(1.5))
	r.plan(b, pull, r.push(b, pull, terraformProjects(projects, projects, 1)), projects)
	settle()
	compare("sent between nodes on their second push", megabytes(sent.Load()-first), megabytes(first-start), atMost(0.05))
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
