package store

import (
	"fmt"
	"time"
)

// A node whose disk hangs still has a working network, so its peers would go on
// relying on it. It therefore watches its own disks, and falls silent when one hangs:
//
//   - The data directory's: it sends and answers nothing of Raft's. Its peers then
//     treat it as down, and elect another leader if it led.
//   - The work directory's: it still votes, but stops calling the leader, which then takes its runs away.
//
// When the write returns, the node comes back as it would after a partition.

// Stalled returns an error while the disk of the data directory hangs.
func (s *Store) Stalled() error { return stallError("data", s.dataDisk.Stalled()) }

// WorkStalled returns an error while the disk of the work directory hangs.
func (s *Store) WorkStalled() error { return stallError("work", s.workDisk.Stalled()) }

func stallError(dir string, stalled time.Duration) error {
	if stalled == 0 {
		return nil
	}
	return fmt.Errorf("the disk of its %s directory hangs", dir)
}

func (s *Store) onDataStall(stalled bool) {
	s.leadership.fire()
	if s.raft.Load() != nil {
		s.net.SetStalled(stalled)
	}
	if stalled {
		s.log.Error("the disk of the data directory hangs: this node takes no part in the cluster until it answers")
	} else {
		s.log.Warn("the disk of the data directory answers again")
	}
}

func (s *Store) onWorkStall(stalled bool) {
	if stalled {
		s.log.Error("the disk of the work directory hangs: this node gives up its runs until it answers")
	} else {
		s.log.Warn("the disk of the work directory answers again")
	}
}

func (s *Store) probeDisks() {
	if s.cfg.WorkDir != "" {
		s.tasks.Go(func() { s.workDisk.Probe(s.ctx, s.cfg.WorkDir) })
	}
	s.dataDisk.Probe(s.ctx, s.cfg.Dir)
}
