// Package spool keeps events on one node's disk while the cluster cannot take them. Each
// event has its own file, so a torn or unreadable one does not affect the others.
package spool

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
)

// errFull means that the spool holds as many events as the queue may.
var errFull = fmt.Errorf("the spool is at its limit of %d waiting events", fsm.MaxQueue)

const suffix = ".event"

// format is the version of a record.
const format = 1

// record is a file's content.
type record struct {
	Format int       `json:"format"`
	Event  fsm.Event `json:"event"`
}

// Spool is a durable queue of events, with many writers and one reader.
type Spool struct {
	dir   string
	added chan struct{}

	mu   sync.Mutex
	last uint64
	// waiting holds the numbers of the files, in order.
	waiting []uint64
}

// Open opens or creates a spool.
func Open(dir string) (*Spool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	s := &Spool{dir: dir, added: make(chan struct{}, 1)}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") { // half written, so never acknowledged
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
		stem, _, _ := strings.Cut(e.Name(), ".")
		if n, err := strconv.ParseUint(stem, 10, 64); err == nil {
			if s.last = n; e.Name() == stem+suffix { // not one that was renamed as unreadable
				s.waiting = append(s.waiting, n)
			}
		}
	}
	return s, nil
}

func (s *Spool) path(n uint64) string { return filepath.Join(s.dir, fmt.Sprintf("%020d%s", n, suffix)) }

// Len counts the waiting events.
func (s *Spool) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.waiting)
}

// Added receives after an Add.
func (s *Spool) Added() <-chan struct{} { return s.added }

// Add stores an event. After a nil return it survives a power cut.
func (s *Spool) Add(e fsm.Event) error {
	data, err := json.Marshal(record{format, e})
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.last++
	n, full := s.last, len(s.waiting) >= fsm.MaxQueue
	s.mu.Unlock()
	if full {
		return errFull
	}
	if err := disk.WriteFile(s.path(n), data); err != nil {
		return fmt.Errorf("write to the spool: %w", err)
	}
	s.mu.Lock()
	at, _ := slices.BinarySearch(s.waiting, n)
	s.waiting = slices.Insert(s.waiting, at, n)
	s.mu.Unlock()
	select {
	case s.added <- struct{}{}:
	default:
	}
	return nil
}

// Check returns why an Add would fail now, if it would.
func (s *Spool) Check() error {
	if s.Len() >= fsm.MaxQueue {
		return errFull
	}
	probe := filepath.Join(s.dir, ".probe")
	defer func() { _ = os.Remove(probe) }()
	if err := disk.WriteFile(probe, make([]byte, 4096)); err != nil {
		return fmt.Errorf("write to the spool: %w", err)
	}
	return nil
}

// Forward passes the oldest events, about maxBytes of them, to send, and removes
// them if it succeeds. A crash in between sends them again. A file that cannot be
// read is renamed to end in ".bad", and reported after the rest are sent.
func (s *Spool) Forward(maxBytes int, send func([]fsm.Event) error) error {
	s.mu.Lock()
	batch := slices.Clone(s.waiting[:min(1000, len(s.waiting))])
	s.mu.Unlock()
	var events []fsm.Event
	var bad []error
	for i, n := range batch {
		if maxBytes <= 0 {
			batch = batch[:i]
			break
		}
		data, err := os.ReadFile(s.path(n))
		if errors.Is(err, fs.ErrNotExist) {
			if _, err := os.Stat(s.dir); err != nil {
				return err // the whole directory is missing, and may come back
			}
			continue
		} else if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
			return err // the file itself may be fine
		}
		maxBytes -= len(data)
		var r record
		if err == nil {
			err = json.Unmarshal(data, &r)
		}
		if r.Format > format {
			return fmt.Errorf("%s: %w", s.path(n), fsm.ErrNewerFormat)
		} else if err != nil || !r.Event.Valid() {
			bad = append(bad, fmt.Errorf("%s is unreadable, so it gets the suffix .bad and is skipped", s.path(n)), os.Rename(s.path(n), s.path(n)+".bad"))
			continue
		}
		events = append(events, r.Event)
	}
	if len(events) > 0 {
		if err := send(events); err != nil {
			return errors.Join(append(bad, err)...)
		}
	}
	for _, n := range batch {
		_ = os.Remove(s.path(n))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = slices.DeleteFunc(s.waiting, func(n uint64) bool {
		_, sent := slices.BinarySearch(batch, n)
		return sent
	})
	return errors.Join(bad...)
}
