package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/forge"
)

const (
	mirrorSuffix = ".git"
	trashSuffix  = ".trash"
)

// Source says which commits are wanted and where to get them.
type Source struct {
	Pull   fsm.PullID
	Remote forge.Remote
	// HeadRef and BaseBranch are used if the forge does not allow fetching a
	// commit by its id.
	HeadRef string
	Head    fsm.Commit
	// HeadBranch only names the branch in a checkout.
	HeadBranch string
	// Base is empty when only the head is needed.
	Base       fsm.Commit
	BaseBranch string
	// Merge, if set, is checked out instead of Head. It merges Head into Base
	// or into an earlier base. Blobs has its pack.
	Merge fsm.Merge
	Blobs Blobs
	// RefsAsOf, if set, gives a checkout all the forge's branches and tags, as they
	// were at that time or later.
	RefsAsOf time.Time
	// Lend returns the remote of a submodule's repository on the same forge, or the
	// zero Remote if that repository must be fetched without a credential.
	Lend func(context.Context, fsm.Repo) (forge.Remote, error)
}

// commit is the one whose files are wanted.
func (s Source) commit() fsm.Commit { return cmp.Or(s.Merge.Commit, s.Head) }

var commitPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// want is a commit, and a ref of the forge that should lead to it.
type want struct {
	commit fsm.Commit
	ref    string
}

func (s Source) wants() []want {
	wants := []want{{s.Head, s.HeadRef}}
	if s.Base != "" && s.Base != s.Head {
		wants = append(wants, want{commit: s.Base})
		if s.BaseBranch != "" {
			wants[1].ref = "refs/heads/" + s.BaseBranch
		}
	}
	if base := s.Merge.Base; base != "" && base != s.Base && base != s.Head {
		wants = append(wants, want{commit: base})
	}
	return wants
}

func (s Source) validate() error {
	for _, w := range append(s.wants(), want{commit: s.commit()}) {
		if !commitPattern.MatchString(string(w.commit)) {
			return fmt.Errorf("%q is not a full commit id", w.commit)
		}
	}
	return nil
}

// Mirrors keeps one bare repository for each repository that this node works
// on. It is safe for concurrent use.
type Mirrors struct {
	dir string
	log *slog.Logger
	// stall is how long a transfer may go without receiving data.
	stall time.Duration

	mu    sync.Mutex
	inUse map[string]*mirror
}

// OpenMirrors keeps mirrors in dir, which no other process may use.
func OpenMirrors(dir string, log *slog.Logger) (*Mirrors, error) {
	dir, err := ensureDir(dir)
	if err != nil {
		return nil, fmt.Errorf("open mirrors: %w", err)
	}
	return &Mirrors{dir: dir, log: log, stall: 90 * time.Second, inUse: map[string]*mirror{}}, nil
}

// use returns a mirror, which Sweep does not remove until done is called.
func (m *Mirrors) use(name string) (r *mirror, done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r = m.inUse[name]; r == nil {
		r = &mirror{dir: filepath.Join(m.dir, name), log: m.log, stall: m.stall, writer: make(chan struct{}, 1)}
		m.inUse[name] = r
	}
	r.users++
	return r, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if r.users--; r.users == 0 {
			delete(m.inUse, name)
		}
	}
}

// Sweep removes the mirrors that neither a call nor a checkout has used for
// unusedFor, and lets git collect garbage in the others. LFS objects that have not
// been used for that long go too.
func (m *Mirrors) Sweep(ctx context.Context, unusedFor time.Duration) error {
	entries, err := os.ReadDir(m.dir)
	errs := []error{ignoreMissing(err)}
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasSuffix(name, trashSuffix):
			errs = append(errs, disk.RemoveAll(filepath.Join(m.dir, name)))
		case strings.HasSuffix(name, mirrorSuffix):
			errs = append(errs, m.sweep(ctx, name, unusedFor))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("sweep mirrors: %w", err)
	}
	return nil
}

func (m *Mirrors) sweep(ctx context.Context, name string, unusedFor time.Duration) error {
	r, done := m.use(name)
	defer done()

	// Only the rename, which is quick, makes other repositories wait.
	m.mu.Lock()
	if inUse := r.users > 1; inUse || time.Since(r.lastUsed()) < unusedFor {
		if inUse {
			unusedFor = max(unusedFor, time.Hour) // a checkout may be about to copy an LFS object
		}
		m.mu.Unlock()
		ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
		defer cancel()
		return r.collectGarbage(ctx, unusedFor)
	}
	trash, err := r.discard()
	m.mu.Unlock()
	if err != nil {
		return err
	}
	m.log.Info("unused mirror removed", "dir", r.dir)
	return disk.RemoveAll(trash)
}
