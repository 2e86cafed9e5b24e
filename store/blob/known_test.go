package blob

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
)

func TestReadOnlyFileIsReadOnceUntilItChanges(t *testing.T) {
	s, path, reads := open(t, t.TempDir(), key), filepath.Join(t.TempDir(), "provider"), 0
	expect := func(content string, wantReads int) fsm.BlobID {
		t.Helper()
		name := filepath.Join(t.TempDir(), "link") // a confined checkout's files have a new name each time
		check(t, os.Symlink(path, name))
		f, err := os.Open(name)
		check(t, err)
		defer f.Close()
		for identity(f) == "" {
			time.Sleep(time.Millisecond)
		}
		id, err := s.known.put(f, s.Keep, func() (fsm.BlobID, error) { reads++; return s.putFile(f) })
		check(t, err)
		if got, err := read(s.Open, id); got != content || reads != wantReads {
			t.Fatalf("%q (%v) after %d reads, want %q after %d", got, err, reads, content, wantReads)
		}
		return id
	}
	write := func(content string) {
		_ = os.Chmod(path, 0o644)
		check(t, os.WriteFile(path, []byte(content), 0o644))
		check(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
		check(t, os.Chmod(path, 0o444))
	}
	write("one")
	expect("one", 1)
	s.Remove(expect("one", 1), time.Now().Add(time.Hour))
	expect("one", 2)
	write("two")
	expect("two", 3)
}
