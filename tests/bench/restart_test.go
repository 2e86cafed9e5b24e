package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/atoll/atoll/store"
)

// BenchmarkRestart compares a start that must rebuild the state file, as after
// a crash, with one that finds the checksum of a clean stop.
func BenchmarkRestart(b *testing.B) {
	begin(b)
	cfg, runs := loneNode(b), sized(100_000, 2000)
	must(b, openFilled(b, cfg, runs).Close())
	start := func(into *samples) {
		var s *store.Store
		*into = append(*into, timed(func() {
			var err error
			s, err = store.Open(cfg)
			must(b, err)
			must(b, s.Sync(b.Context()))
		}))
		must(b, s.Close())
	}
	var rebuilt, clean samples
	for round := range rounds(3) {
		inTurn(round, func() { start(&clean) }, func() {
			must(b, os.Remove(filepath.Join(cfg.Dir, "raft", "state.db.sum")))
			start(&rebuilt)
		})
	}
	note("after a crash: %v; after a clean stop: %v", rebuilt, clean)
	compare(fmt.Sprintf("a start after a crash, with %d runs", runs), seconds(rebuilt.median()), seconds(clean.median()), noTarget)
}
