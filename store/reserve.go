package store

import (
	"os"
	"path/filepath"
	"time"

	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/workqueue"
)

// reservedRoom is how much the log and the state can each grow on a full disk. It is bbolt's largest step.
const reservedRoom = 16 << 20

// keepRoom keeps disk space allocated to the log and the state, where no run can take it.
// A failure leaves what was reserved before.
func (s *Store) keepRoom() {
	reserved := map[string]os.FileInfo{}
	for {
		for _, name := range []string{logFile, stateFile} {
			path := filepath.Join(s.cfg.Dir, raftName, name)
			now, err := os.Stat(path)
			if before := reserved[name]; err != nil || before != nil && os.SameFile(before, now) && before.Size() == now.Size() {
				continue
			}
			if disk.Reserve(path, reservedRoom) == nil {
				reserved[name] = now
			}
		}
		if !workqueue.Sleep(s.ctx, time.Second) {
			return
		}
	}
}
