package spool

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/atoll/atoll/fsm"
)

func event(id fsm.CommentID) fsm.Event {
	return fsm.Event{Kind: fsm.EventComment, Pull: fsm.PullID{Number: 1}, Comment: id}
}

func open(t *testing.T, dir string, add ...fsm.CommentID) *Spool {
	t.Helper()
	s, err := Open(dir)
	check(t, err)
	for _, id := range add {
		check(t, s.Add(event(id)))
	}
	return s
}

func forward(s *Spool, maxBytes int) (ids []fsm.CommentID, err error) {
	err = s.Forward(maxBytes, func(events []fsm.Event) error {
		for _, e := range events {
			ids = append(ids, e.Comment)
		}
		return nil
	})
	return ids, err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var errDown = errors.New("no quorum")

func TestEventsStayInOrderUntilSent(t *testing.T) {
	dir := t.TempDir()
	if err := open(t, dir, 1, 2).Forward(1<<20, func([]fsm.Event) error { return errDown }); !errors.Is(err, errDown) {
		t.Fatalf("Forward ended with %v", err)
	}
	check(t, os.WriteFile(filepath.Join(dir, ".half-written"), nil, 0o600))
	s := open(t, dir, 3)
	first, err1 := forward(s, 1)
	rest, err2 := forward(s, 1<<20)
	left, err3 := os.ReadDir(dir)
	check(t, errors.Join(err1, err2, err3))
	if !slices.Equal(first, []fsm.CommentID{1}) || !slices.Equal(rest, []fsm.CommentID{2, 3}) || len(left)+s.Len() > 0 {
		t.Errorf("sent %v and %v, leaving %v", first, rest, left)
	}
}

func TestNoLostEventAmongManyWriters(t *testing.T) {
	s := open(t, t.TempDir())
	var writers sync.WaitGroup
	defer writers.Wait()
	var want, got []fsm.CommentID
	for id := range fsm.CommentID(40) {
		want = append(want, id)
		writers.Go(func() {
			if err := s.Add(event(id)); err != nil {
				panic(err)
			}
		})
	}
	for len(got) < len(want) {
		<-s.Added()
		ids, err := forward(s, 1<<20)
		check(t, err)
		got = append(got, ids...)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("sent %v", got)
	}
}

func TestNewerFormatIsKept(t *testing.T) {
	s := open(t, t.TempDir(), 1)
	check(t, os.WriteFile(s.path(1), []byte(`{"format":999,"event":"of another shape"}`), 0o600))
	if _, err := forward(s, 1<<20); !errors.Is(err, fsm.ErrNewerFormat) || s.Len() != 1 {
		t.Errorf("Forward ended with %v and %d waiting", err, s.Len())
	}
}

func TestFullSpoolRefuses(t *testing.T) {
	s := open(t, t.TempDir())
	s.waiting = make([]uint64, fsm.MaxQueue)
	if !errors.Is(s.Add(event(1)), errFull) || !errors.Is(s.Check(), errFull) {
		t.Error("the limit was passed")
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"format":1,"event":{"kind":"sync","pull":{"number":1}}}`))
	f.Add([]byte(`{"format":1,"eve`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s := open(t, t.TempDir(), 1, 2)
		check(t, os.WriteFile(s.path(1), data, 0o600))
		ids, err := forward(s, 1<<30)
		if !errors.Is(err, fsm.ErrNewerFormat) && (s.Len() > 0 || !slices.Contains(ids, 2) || (err == nil) != (len(ids) == 2)) {
			t.Fatalf("sent %v with error %v, leaving %d", ids, err, s.Len())
		}
	})
}

func TestUnreadableFileCostsNoOther(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir, 1, 2, 3)
	check(t, errors.Join(os.Truncate(s.path(1), 5), os.Remove(s.path(2)), os.Mkdir(s.path(2), 0o700)))
	err := s.Forward(1<<20, func([]fsm.Event) error { return errDown })
	if !errors.Is(err, errDown) || strings.Count(err.Error(), "is unreadable") != 2 {
		t.Errorf("Forward ended with %v, want both files reported", err)
	}
	if ids, err := forward(s, 1<<20); err != nil || !slices.Equal(ids, []fsm.CommentID{3}) {
		t.Errorf("sent %v, %v", ids, err)
	}

	s = open(t, dir, 4)
	check(t, os.Truncate(s.path(s.last), 5))
	_, _ = forward(s, 1<<20)
	if kept, _ := filepath.Glob(filepath.Join(dir, "*.bad")); len(kept) != 3 {
		t.Errorf("kept %v, want three files for a person to look at", kept)
	}
}

func TestNoLostEventWhileTheDirectoryIsAway(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "spool")
	s := open(t, dir, 1)
	check(t, os.Rename(dir, dir+".away"))
	if _, err := forward(s, 1<<20); err == nil {
		t.Error("an event that could not be read counts as forwarded")
	}
	check(t, os.Rename(dir+".away", dir))
	if ids, err := forward(s, 1<<20); err != nil || !slices.Equal(ids, []fsm.CommentID{1}) {
		t.Errorf("got %v, %v, want the event", ids, err)
	}
}
