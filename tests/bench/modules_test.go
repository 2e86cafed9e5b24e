package bench

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/atoll/atoll/tests/harness"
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

	// A node that plans a project makes the modules' packs itself, and is sent none.
	for _, planners := range []int{clusterSize, 1} {
		r, sent := prepareRelayedRig(b, 0, "ATOLL_SANDBOX_READ="+modules)
		for _, n := range r.Nodes[planners:] {
			n.Args = append(n.Args, "--run-slots", "0")
		}
		harness.Start(b, r.Nodes...)
		pull, hook := r.open(b, r.NewRepo(b, nil), "change", commandProjects(projects, "mkdir .terraform && cp -R "+modules+" .terraform/modules"))
		// send counts until the voters have fetched what they lack.
		send := func(hook harness.Webhook) figure {
			settle()
			before := sent.Load()
			r.startPlan(b, pull, hook, projects)()
			awaitRest()
			return megabytes(sent.Load() - before)
		}
		first := send(hook)
		if planners == clusterSize {
			compare(fmt.Sprintf("stored for %d projects with the same modules", projects), megabytes(sizeOf(b, filepath.Join(r.Nodes[0].Dir, "blobs"))), megabytes(oneCopy), atMost(1.5))
		}
		compare(fmt.Sprintf("sent on their second push, %d of %d nodes planning", planners, clusterSize), send(r.push(b, pull, terraformProjects(projects, projects, 1))), first, atMost(0.05))
	}
}

func megabytes(n int64) figure { return figure{float64(n) / 1e6, "%.2f MB"} }

func sizeOf(b *testing.B, dir string) (total int64) {
	must(b, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return err
	}))
	return total
}
