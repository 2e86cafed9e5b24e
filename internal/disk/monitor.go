package disk

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// StallAfter is how long one write may take before its disk counts as hung, and not as slow.
	StallAfter = 5 * time.Second
	// probeInterval is how often an idle disk is tried.
	probeInterval = time.Second
)

// Monitor tells when a disk hangs. A hung write returns no error and cannot be
// cancelled, so the only sign is that it has not returned.
type Monitor struct {
	// OnChange is called when the disk begins or ceases to hang.
	OnChange func(stalled bool)

	mu sync.Mutex
	// overdue counts the writes that have taken longer than StallAfter and are still under way.
	overdue int
	since   time.Time
}

// Watch runs a write to the disk.
func (m *Monitor) Watch(write func() error) error {
	counted := make(chan struct{})
	timer := time.AfterFunc(StallAfter, func() { m.count(1); close(counted) })
	defer func() {
		if !timer.Stop() {
			<-counted
			m.count(-1)
		}
	}()
	return write()
}

func (m *Monitor) count(delta int) {
	m.mu.Lock()
	was := m.overdue > 0
	m.overdue += delta
	is := m.overdue > 0
	if is && !was {
		m.since = time.Now().Add(-StallAfter)
	}
	m.mu.Unlock()
	if is != was {
		m.OnChange(is)
	}
}

// Stalled returns how long the disk has hung, or 0 if it does not.
func (m *Monitor) Stalled() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.overdue == 0 {
		return 0
	}
	return time.Since(m.since)
}

// Probe writes to dir regularly until ctx ends, so that a disk which nothing
// else is using is found to hang too. Errors, as of a full disk, are not its concern.
func (m *Monitor) Probe(ctx context.Context, dir string) {
	var file *os.File
	defer func() { _ = file.Close() }()
	tick := time.NewTicker(probeInterval)
	defer tick.Stop()
	for {
		_ = m.Watch(func() (err error) {
			if file == nil {
				if file, err = Scratch(dir, unix.O_DSYNC); err != nil {
					return err
				}
			}
			// Overwriting one byte changes no metadata that must be synced, so the probe does not wait for the journal.
			_, err = file.WriteAt([]byte{0}, 0)
			return err
		})
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// Scratch returns a file in dir that has no name, so that no crash can leave it behind.
func Scratch(dir string, flags int) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, "scratch-"+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL|flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
