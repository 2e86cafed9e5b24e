// Package blob keeps one node's blobs: files addressed by the hash of their
// content, compressed with zstd and then encrypted with age under the cluster
// key. Everything is streamed.
package blob

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/transport"
)

var (
	// ErrNotFound means that there is no such blob.
	ErrNotFound = errors.New("blob not found")
	// ErrCorrupt means that a blob is not what its id says.
	ErrCorrupt = errors.New("corrupt blob")
)

// Store is a directory of blobs.
type Store struct {
	dir   string
	keys  keyring
	known knownFiles

	// sweeping keeps Remove from deleting a blob after it has been found or rewritten, but
	// before its time has been updated.
	sweeping sync.RWMutex
}

// Open opens or creates a store, and drops what a crash left half written.
func Open(dir string, keys transport.Keyring) (*Store, error) {
	s := &Store{dir: dir, keys: keyring(keys)}
	if err := disk.RemoveAll(s.tempDir()); err != nil {
		return nil, err
	}
	return s, os.MkdirAll(s.tempDir(), 0o700)
}

func (s *Store) tempDir() string { return filepath.Join(s.dir, "tmp") }

func valid(id fsm.BlobID) bool {
	raw, err := hex.DecodeString(string(id))
	return err == nil && len(raw) == sha256.Size
}

func (s *Store) path(id fsm.BlobID) string { return filepath.Join(s.dir, string(id)) }

func idOf(h hash.Hash) fsm.BlobID { return fsm.BlobID(hex.EncodeToString(h.Sum(nil))) }

// Keep reports whether the store has a blob, and if so marks it as just used.
func (s *Store) Keep(id fsm.BlobID) bool {
	s.sweeping.RLock()
	defer s.sweeping.RUnlock()
	now := time.Now()
	return s.Has(id) && os.Chtimes(s.path(id), now, now) == nil
}

// Has reports whether the store has a blob, under a key that it still has.
func (s *Store) Has(id fsm.BlobID) bool {
	r, err := s.open(id)
	return err == nil && r.Close() == nil
}

// HasUnder reports whether the store has a blob under one key.
func (s *Store) HasUnder(k transport.Key, id fsm.BlobID) bool {
	return (&Store{dir: s.dir, keys: keyring{k}}).Has(id)
}

var encoders = sync.Pool{New: func() any {
	enc, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
	return enc
}}

// Put stores what r gives, durably.
func (s *Store) Put(r io.Reader) (fsm.BlobID, error) {
	return s.write(func(packed io.Writer) (fsm.BlobID, error) {
		enc := encoders.Get().(*zstd.Encoder)
		defer encoders.Put(enc)
		enc.Reset(packed)
		sum := sha256.New()
		_, err := io.Copy(enc, io.TeeReader(r, sum))
		return idOf(sum), errors.Join(err, enc.Close())
	})
}

// PutFile is Put for a file, which is only hashed if the store has it already.
// A read-only file is not even read again until it changes.
func (s *Store) PutFile(path string) (fsm.BlobID, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	return s.known.put(f, s.Keep, func() (fsm.BlobID, error) { return s.putFile(f) })
}

func (s *Store) putFile(f *os.File) (fsm.BlobID, error) {
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return "", err
	}
	if id := idOf(sum); s.Keep(id) {
		return id, nil
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return "", err
	}
	return s.Put(f)
}

// Import stores what another store's Export gave, if it is the blob it claims to be.
func (s *Store) Import(id fsm.BlobID, packed io.Reader) error {
	_, err := s.write(func(to io.Writer) (fsm.BlobID, error) {
		return id, Check(id, io.TeeReader(packed, to))
	})
	return err
}

// Check reads what Export gave, and fails unless it is the blob it claims to be.
func Check(id fsm.BlobID, packed io.Reader) error {
	plain, err := unpack(id, packed)
	if err != nil {
		return err
	}
	defer plain.close()
	_, err = io.Copy(io.Discard, plain)
	return err
}

// write encrypts what fill writes into a new file, under the id that it returns.
func (s *Store) write(fill func(io.Writer) (fsm.BlobID, error)) (fsm.BlobID, error) {
	f, err := os.CreateTemp(s.tempDir(), "")
	if err != nil {
		return "", fmt.Errorf("store a blob: %w", err)
	}
	defer func() { _, _ = f.Close(), os.Remove(f.Name()) }()
	sealed, err := age.Encrypt(f, s.keys)
	if err != nil {
		return "", fmt.Errorf("store a blob: %w", err)
	}
	id, err := fill(sealed)
	if err != nil {
		return "", err
	}
	if err := errors.Join(sealed.Close(), f.Sync()); err != nil {
		return "", fmt.Errorf("store a blob: %w", err)
	}
	s.sweeping.RLock()
	defer s.sweeping.RUnlock()
	if err := os.Rename(f.Name(), s.path(id)); err != nil {
		return "", err
	}
	return id, disk.SyncDir(s.dir)
}

// Export returns a blob compressed but not encrypted, for a peer to Import
// under whichever key it prefers.
func (s *Store) Export(id fsm.BlobID) (io.ReadCloser, error) { return s.open(id) }

// Open returns a blob's content. If the file turns out corrupt, reading fails
// with ErrCorrupt and the file is removed, so that it is fetched again.
func (s *Store) Open(id fsm.BlobID) (io.ReadCloser, error) {
	r, err := s.open(id)
	if err != nil {
		return nil, err
	}
	if r.plain, err = unpack(id, r.from); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	r.from = r.plain
	return r, nil
}

func (s *Store) open(id fsm.BlobID) (*reader, error) {
	if !valid(id) {
		return nil, fmt.Errorf("%w: %.80q is not a blob's id", ErrNotFound, id)
	}
	f, err := os.Open(s.path(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, id)
	} else if err != nil {
		return nil, err
	}
	r := &reader{file: f}
	if r.from, err = age.Decrypt(f, s.keys); err != nil {
		if !errors.Is(err, ErrUnknownKey) {
			err = r.discard(err)
		}
		return nil, errors.Join(err, f.Close())
	}
	return r, nil
}

// Verify reads a blob whole.
func (s *Store) Verify(id fsm.BlobID) error {
	r, err := s.Open(id)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, r)
	return errors.Join(err, r.Close())
}

// Renew is Verify that also re-encrypts a blob if it is not under the first
// key, so that the other keys can be dropped.
func (s *Store) Renew(id fsm.BlobID) error {
	if err := s.Verify(id); err != nil || s.HasUnder(s.keys[0], id) {
		return err
	}
	packed, err := s.Export(id)
	if err != nil {
		return err
	}
	return errors.Join(s.Import(id, packed), packed.Close())
}

// List returns the id of every blob.
func (s *Store) List() ([]fsm.BlobID, error) {
	entries, err := os.ReadDir(s.dir)
	var ids []fsm.BlobID
	for _, e := range entries {
		if id := fsm.BlobID(e.Name()); valid(id) {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// Remove deletes a blob unless it was written or kept since a time, and
// reports whether it did.
func (s *Store) Remove(id fsm.BlobID, unusedSince time.Time) bool {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	info, err := os.Stat(s.path(id))
	return valid(id) && err == nil && info.ModTime().Before(unusedSince) && os.Remove(s.path(id)) == nil
}
