package fsm

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
)

// ErrCorrupt means that a state file or a snapshot is not what was written.
var ErrCorrupt = errors.New("corrupt")

// Machine is the state in one bbolt file. Read and Snapshot may be called from
// any goroutine; Apply and Restore from one at a time.
type Machine struct {
	path string

	// mu is held for writing only to replace or close db.
	mu sync.RWMutex
	db *stateFile
}

// stateFile is closed by the last of its users: the Machine, and its open snapshots.
// Restore must not wait for those, since Raft may be holding one until Restore has returned.
type stateFile struct {
	*bolt.DB
	users atomic.Int64
}

func newStateFile(db *bolt.DB) *stateFile {
	f := &stateFile{DB: db}
	f.users.Store(1)
	return f
}

func (f *stateFile) release() error {
	if f.users.Add(-1) > 0 {
		return nil
	}
	return f.Close()
}

// Position identifies a state.
type Position struct {
	// Index is that of the last entry applied.
	Index uint64
	// Digest is the sum of a hash of every record. It commits with the data,
	// and is equal on nodes at the same index.
	Digest uint64
}

var (
	metaBucket = []byte("meta")
	headerKey  = []byte("header")
)

// header is at the start of a state file or snapshot. The format comes first in
// every version.
type header struct {
	Format uint64
	Position
}

func readHeader(tx *bolt.Tx) (h header, err error) {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return h, errors.New("no header")
	}
	_, err = binary.Decode(meta.Get(headerKey), binary.BigEndian, &h)
	return h, err
}

func writeHeader(tx *bolt.Tx, h header) error {
	data, err := binary.Append(nil, binary.BigEndian, h)
	if err != nil {
		return err
	}
	return tx.Bucket(metaBucket).Put(headerKey, data)
}

// Open opens the state at path, or creates an empty one. It returns ErrCorrupt
// unless an existing file is exactly as Close left it. The caller then removes
// the file, and rebuilds it from the log.
func Open(path string) (m *Machine, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("state file %s: %w", path, err)
		}
	}()
	if err := takeChecksum(path); err != nil {
		return nil, err
	}
	db, err := openDB(path)
	if err != nil {
		return nil, err
	}
	if err := db.View(checkState); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Machine{path: path, db: newStateFile(db)}, nil
}

func checkState(tx *bolt.Tx) error {
	h, err := readHeader(tx)
	if err := cmp.Or(CheckFormat("it", Format(h.Format)), err); err != nil {
		return err
	}
	if scanDigest(tx) != h.Digest {
		return fmt.Errorf("%w: its records do not match its digest", ErrCorrupt)
	}
	return nil
}

// scanDigest recomputes the digest from the records.
func scanDigest(tx *bolt.Tx) (digest uint64) {
	_ = eachRecord(tx, func(w write) error { digest += w.sum(); return nil })
	return digest
}

func openDB(path string) (*bolt.DB, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		Timeout:        time.Second,
		NoFreelistSync: true,
		NoSync:         true,
		FreelistType:   bolt.FreelistMapType,
		// Growing the map waits for every reader, a snapshot included.
		InitialMmapSize: 1 << 30,
	})
	if err != nil {
		return nil, err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range tableNames {
			if _, err := tx.CreateBucketIfNotExists([]byte(name)); err != nil {
				return err
			}
		}
		if tx.Bucket(metaBucket) != nil {
			return nil
		}
		if _, err := tx.CreateBucket(metaBucket); err != nil {
			return err
		}
		return writeHeader(tx, header{Format: uint64(Format1)})
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func eachRecord(tx *bolt.Tx, fn func(write) error) error {
	return tx.ForEach(func(name []byte, b *bolt.Bucket) error {
		if string(name) == string(metaBucket) {
			return nil
		}
		return b.ForEach(func(k, v []byte) error { return fn(write{string(name), k, v}) })
	})
}

// Close waits for readers, syncs and closes the file, and writes its checksum.
func (m *Machine) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.db.Path() == "" { // closed before
		return nil
	}
	if err := errors.Join(m.db.Sync(), m.db.Close()); err != nil {
		return err
	}
	return writeChecksum(m.path)
}

// Read calls fn with the present state. fn must not block or call the Machine.
func (m *Machine) Read(fn func(*View)) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.db.View(func(tx *bolt.Tx) error {
		v := &View{tx: tx}
		fn(v)
		return v.err
	})
}

// Position says which state this is.
func (v *View) Position() Position { return v.header().Position }

func (v *View) header() header {
	h, err := readHeader(v.tx)
	if err != nil {
		v.fail(err)
	}
	return h
}

// Entry is a committed entry of the log.
type Entry struct {
	Index, Term uint64
	// Command is an encoded Command, or nil for an entry of Raft's own.
	Command []byte
}

// Apply carries out entries in one transaction, and returns a result
// for each. Entries at or below the state's index are skipped, since a
// restart replays the log. After an error the state is as it was before, and
// the node cannot go on.
func (m *Machine) Apply(entries []Entry) ([]Result, []Change, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	out := make([]Result, len(entries))
	var changes []Change
	err := m.db.Update(func(btx *bolt.Tx) error {
		h, err := readHeader(btx)
		if err != nil {
			return err
		}
		at := h
		for i, e := range entries {
			if e.Index <= at.Index {
				continue
			}
			at.Index = e.Index
			if e.Command == nil {
				continue
			}
			c, err := DecodeCommand(e.Command)
			if errors.Is(err, ErrNewerFormat) {
				return fmt.Errorf("log entry %d: %w", e.Index, err)
			} else if err != nil {
				out[i] = refused(Invalid, "%v", err)
				continue
			}
			at.Format = max(at.Format, uint64(c.Format))
			if c.Time.IsZero() { // in a record, the zero time means "not yet"
				out[i] = refused(Invalid, "command %s has no time", c.Op.name())
				continue
			}
			tx := &txn{View: View{tx: btx}, now: c.Time, digest: at.Digest}
			out[i] = tx.execute(c, e.Term)
			if tx.err != nil {
				return fmt.Errorf("log entry %d: %w", e.Index, tx.err)
			}
			at.Digest = tx.digest
			changes = append(changes, tx.changes...)
		}
		if at == h {
			return errReplayed
		}
		return writeHeader(btx, at)
	})
	if err != nil && !errors.Is(err, errReplayed) {
		return nil, nil, err
	}
	return out, changes, nil
}

// errReplayed rolls back a transaction that has nothing to sync.
var errReplayed = errors.New("already applied")
