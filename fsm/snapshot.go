package fsm

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// A snapshot is snapshotMagic, a header, and then each record as three fields
// (table, key, value), each a uvarint length and that many bytes. An empty
// table name ends it. The header's digest covers the records.
const (
	snapshotMagic = "atollsnp"
	maxField      = 64 << 20
)

// Snapshot is the state at one index. Writes go on while it is open.
type Snapshot struct {
	tx   *bolt.Tx
	file *stateFile
}

// Snapshot pins the present state until Release.
func (m *Machine) Snapshot() (*Snapshot, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	tx, err := m.db.Begin(false)
	if err != nil {
		return nil, err
	}
	m.db.users.Add(1)
	return &Snapshot{tx, m.db}, nil
}

// Release ends the snapshot.
func (s *Snapshot) Release() {
	if s.tx.Rollback() == nil {
		_ = s.file.release() // only a file that has been replaced is closed here
	}
}

// Read calls fn with the snapshot's state.
func (s *Snapshot) Read(fn func(*View)) error {
	v := &View{tx: s.tx}
	fn(v)
	return v.err
}

// ScanDigest recomputes the digest from the snapshot's records. It differs
// from the digest in the snapshot's Position if the file has been damaged.
func (s *Snapshot) ScanDigest() uint64 { return scanDigest(s.tx) }

// Encode writes the snapshot. Equal states give equal bytes.
func (s *Snapshot) Encode(to io.Writer) error {
	h, err := readHeader(s.tx)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(to)
	buf, err := binary.Append([]byte(snapshotMagic), binary.BigEndian, h)
	if err != nil {
		return err
	}
	var digest uint64
	err = eachRecord(s.tx, func(r write) error {
		digest += r.sum()
		for _, field := range [][]byte{[]byte(r.bucket), r.key, r.value} {
			buf = append(binary.AppendUvarint(buf, uint64(len(field))), field...)
		}
		_, err := w.Write(buf)
		buf = buf[:0]
		return err
	})
	if err != nil {
		return err
	}
	if digest != h.Digest { // the log must not be compacted behind such a snapshot
		return fmt.Errorf("%w state file: its records do not match its digest", ErrCorrupt)
	}
	if _, err := w.Write(append(buf, 0)); err != nil {
		return err
	}
	return w.Flush()
}

// SnapshotPosition reads the start of a snapshot.
func SnapshotPosition(r io.Reader) (Position, error) {
	h, err := readSnapshotHeader(r)
	return h.Position, err
}

func readSnapshotHeader(r io.Reader) (header, error) {
	var start struct {
		Magic  [len(snapshotMagic)]byte
		Header header
	}
	if err := binary.Read(r, binary.BigEndian, &start); err != nil {
		return header{}, fmt.Errorf("%w snapshot: %w", ErrCorrupt, err)
	}
	if string(start.Magic[:]) != snapshotMagic {
		return header{}, fmt.Errorf("%w snapshot: not one of Atoll's", ErrCorrupt)
	}
	return start.Header, CheckFormat("the snapshot", Format(min(start.Header.Format, math.MaxInt32)))
}

// Restore replaces the state with a snapshot. A snapshot that is cut short or
// altered is refused before anything changes.
func (m *Machine) Restore(r io.Reader) error {
	next := m.path + ".restore"
	if err := os.Remove(next); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer func() { _ = os.Remove(next) }()
	db, err := openDB(next)
	if err != nil {
		return err
	}
	if err := errors.Join(load(db, bufio.NewReader(r)), db.Sync(), db.Close()); err != nil {
		return err
	}

	// A crash may undo the rename. The old state is then behind the snapshot,
	// which the next start notices.
	if err := os.Rename(next, m.path); err != nil {
		return err
	}
	if db, err = openDB(m.path); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.db
	m.db = newStateFile(db)
	return old.release()
}

func load(db *bolt.DB, r *bufio.Reader) error {
	at, err := readSnapshotHeader(r)
	if err != nil {
		return err
	}
	var digest uint64
	for done := false; !done; {
		// Small transactions keep memory flat.
		err := db.Update(func(tx *bolt.Tx) error {
			for range 4096 {
				w, err := readRecord(r)
				if err != nil {
					return fmt.Errorf("%w snapshot: %w", ErrCorrupt, err)
				}
				if done = w.bucket == ""; done {
					return writeHeader(tx, at)
				}
				digest += w.sum()
				b := tx.Bucket([]byte(w.bucket))
				b.FillPercent = 0.9
				if err := b.Put(w.key, w.value); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if digest != at.Digest {
		return fmt.Errorf("%w snapshot: its records do not match its digest", ErrCorrupt)
	}
	return nil
}

func readRecord(r *bufio.Reader) (w write, err error) {
	name, err := readField(r)
	if err != nil || len(name) == 0 {
		return w, err
	}
	if w.bucket = string(name); !slices.Contains(tableNames, w.bucket) {
		return w, fmt.Errorf("unknown table %.40q", name)
	}
	if w.key, err = readField(r); err != nil {
		return w, err
	}
	w.value, err = readField(r)
	return w, err
}

func readField(r *bufio.Reader) ([]byte, error) {
	n, err := binary.ReadUvarint(r)
	if err != nil {
		return nil, err
	}
	if n > maxField {
		return nil, fmt.Errorf("a field of %d bytes", n)
	}
	field := make([]byte, n)
	_, err = io.ReadFull(r, field)
	return field, err
}
