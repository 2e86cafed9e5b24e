package blob

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/fsm"
)

// knownFiles remembers the ids of read-only files, such as the cached providers
// that every plan's bundle names, so that each is read once.
type knownFiles struct {
	reading singleflight.Group

	mu  sync.Mutex
	ids map[string]fsm.BlobID
}

const (
	maxKnownFiles = 4096
	// clockTick is longer than one tick of the clock that the kernel uses for file times.
	clockTick = 20 * time.Millisecond
)

// identity returns a text that changes whenever the file does, or "" if the
// file is not one to remember.
func identity(f *os.File) string {
	var st unix.Stat_t
	if unix.Fstat(int(f.Fd()), &st) != nil || st.Mode&0o222 != 0 || time.Since(time.Unix(st.Ctim.Unix())) < clockTick {
		return ""
	}
	return fmt.Sprint(st.Dev, st.Ino, st.Size, st.Mtim, st.Ctim)
}

// put calls store unless the file's blob is known and keep finds it.
func (k *knownFiles) put(f *os.File, keep func(fsm.BlobID) bool, store func() (fsm.BlobID, error)) (fsm.BlobID, error) {
	key := identity(f)
	if key == "" {
		return store()
	}
	id, err, _ := k.reading.Do(key, func() (any, error) {
		if id := k.get(key); id != "" && keep(id) {
			return id, nil
		}
		id, err := store()
		if err == nil {
			k.set(key, id)
		}
		return id, err
	})
	return id.(fsm.BlobID), err
}

func (k *knownFiles) get(key string) fsm.BlobID {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.ids[key]
}

func (k *knownFiles) set(key string, id fsm.BlobID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.ids == nil || len(k.ids) == maxKnownFiles {
		k.ids = map[string]fsm.BlobID{}
	}
	k.ids[key] = id
}
