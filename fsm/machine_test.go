package fsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	bolt "go.etcd.io/bbolt"
)

// busyWorld has something in nearly every table.
func busyWorld(t testing.TB) *world {
	w := newWorld(t)
	w.run(`open 1 dirs=db,vpc
		open 2 dirs=vpc
		work
		acquire deploy p
		comment 1 apply
		start 1 db
		finish 1 db as=failed errored.tfstate
		start 1 vpc
		pause post send
		lose a
		comment 1 apply`)
	return w
}

func TestDamagedSnapshotChangesNothing(t *testing.T) {
	t.Parallel()
	good, m := snapshotOf(t, busyWorld(t).machine), newMachine(t)
	empty, records := snapshotOf(t, m), len(snapshotMagic)+binary.Size(header{})
	for at := 0; at < len(good); at += 1 + at/2 {
		for _, at := range []int{at, len(good) - 1 - at} {
			damaged := [][]byte{good[:at]}
			if at >= records {
				damaged = append(damaged, slices.Concat(good[:at], []byte{good[at] + 1}, good[at+1:]))
			}
			for _, data := range damaged {
				if err := m.Restore(bytes.NewReader(data)); !errors.Is(err, ErrCorrupt) || !bytes.Equal(snapshotOf(t, m), empty) {
					t.Fatalf("damage at byte %d of %d ended with %v", at, len(good), err)
				}
			}
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	w := busyWorld(t)
	before := snapshotOf(t, w.machine)
	next := uint64(len(w.log) + 1)
	good, err := Command{Key: "good", Time: epoch, Op: SetVoters{3}}.Encode()
	check(t, err)
	_, _, commandErr := w.machine.Apply([]Entry{{next, 1, good}, {next + 1, 1, fmt.Appendf(nil, `{"format":%d,"key":[]}`, MaxFormat+1)}})
	if _, _, err := w.machine.Apply([]Entry{{next, 1, []byte(`{"format":1,"key":"k","op":"dance"}`)}}); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("an unknown op ended with %v", err)
	}

	newer := binary.BigEndian.AppendUint64(nil, uint64(MaxFormat+1))
	snapshotErr := w.machine.Restore(bytes.NewReader(slices.Concat([]byte(snapshotMagic), newer, make([]byte, 100))))
	if !bytes.Equal(snapshotOf(t, w.machine), before) {
		t.Error("the state changed")
	}

	check(t, w.machine.db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(metaBucket).Put(headerKey, append(newer, make([]byte, 100)...))
	}))
	check(t, w.machine.Close())
	_, fileErr := Open(w.machine.path)

	for what, err := range map[string]error{"command": commandErr, "snapshot": snapshotErr, "state file": fileErr} {
		if !errors.Is(err, ErrNewerFormat) || errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), fmt.Sprint("format ", MaxFormat+1)) {
			t.Errorf("a newer %s ended with %v", what, err)
		}
	}
}

func TestCommandWithoutATimeIsRefused(t *testing.T) {
	m := newMachine(t)
	for i, at := range []time.Time{{}, epoch} {
		data, err := Command{Key: "k", Time: at, Op: Enqueue{Events: []Event{{Kind: EventPullChanged, Pull: PullID{testRepo, 1}}}}}.Encode()
		check(t, err)
		out, changes, err := m.Apply([]Entry{{uint64(i + 1), 1, data}})
		check(t, err)
		if (out[0].Refusal != nil) != at.IsZero() || (len(changes) == 0) != at.IsZero() {
			t.Errorf("at %v: refusal %v, and %d changes", at, out[0].Refusal, len(changes))
		}
	}
}

func TestSnapshotIsPinnedWhileWritesGoOn(t *testing.T) {
	w := busyWorld(t)
	want := snapshotOf(t, w.machine)
	s, err := w.machine.Snapshot()
	check(t, err)
	defer s.Release()
	w.windDown()
	var got bytes.Buffer
	if err := s.Encode(&got); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("the snapshot moved: %v", err)
	}
}

// Raft holds a snapshot open while it waits for the thread that calls Restore.
func TestRestoreDoesNotWaitForAnOpenSnapshot(t *testing.T) {
	w := busyWorld(t)
	before := snapshotOf(t, w.machine)
	s, err := w.machine.Snapshot()
	check(t, err)
	defer s.Release()
	other := snapshotOf(t, newWorld(t).machine)
	check(t, w.machine.Restore(bytes.NewReader(other)))
	var got bytes.Buffer
	if err := s.Encode(&got); err != nil || !bytes.Equal(got.Bytes(), before) {
		t.Errorf("the open snapshot changed: %v", err)
	}
	if !bytes.Equal(snapshotOf(t, w.machine), other) {
		t.Error("the state was not replaced")
	}
}

func TestFullQueueRefusesWholeCommands(t *testing.T) {
	w := newWorld(t)
	// The depth is all that the limit looks at, and filling the queue takes long.
	check(t, w.machine.db.Update(func(btx *bolt.Tx) error {
		queueDepth.set(&txn{View: View{tx: btx}}, MaxQueue-1)
		return nil
	}))
	for i, tt := range []struct {
		keys   []string
		queued int
		full   bool
	}{
		{[]string{"a", "b"}, 0, true},
		{[]string{"a"}, 1, false},
		{[]string{"a"}, 0, false}, // a duplicate needs no room
		{[]string{"b"}, 0, true},
	} {
		var op Enqueue
		for _, k := range tt.keys {
			op.Events = append(op.Events, Event{Kind: EventComment, Pull: PullID{testRepo, 1}, Key: k})
		}
		data, err := Command{Key: fmt.Sprint(i), Time: epoch, Op: op}.Encode()
		check(t, err)
		out, _, err := w.machine.Apply([]Entry{{uint64(i + 1), 1, data}})
		check(t, err)
		if r := out[0]; r.Queued != tt.queued || (r.Refusal != nil) != tt.full || tt.full && (r.Refusal.Code != Full || !strings.Contains(r.Refusal.Message, "100000")) {
			t.Errorf("%v: queued %d, refusal %v", tt.keys, r.Queued, r.Refusal)
		}
	}
}

func TestPagesCoverAListOnce(t *testing.T) {
	w := busyWorld(t)
	var got []string
	for page := (Page{Limit: 1}); ; {
		l := read(w, func(v *View) Listing[Lock] { return v.Locks(page) })
		got = append(got, each(l.Items, func(l Lock) string { return l.Resource.Project.Dir })...)
		if page.After = l.Next; l.Next == nil {
			break
		}
	}
	if !slices.Equal(got, []string{"db", "vpc"}) {
		t.Errorf("listed %q", got)
	}
}

func TestReadyRunsComeByJobWithAppliesFirst(t *testing.T) {
	w := newWorld(t)
	w.run("open 1 dirs=db,dns\nwork\nopen 2 dirs=a,b,c,d\nassign 2 a\nopen 3\ncomment 1 apply\ndiscover 1")
	got := read(w, func(v *View) []string {
		var jobs []string
		for _, runs := range v.ReadyRuns() {
			jobs = append(jobs, strings.Join(each(slices.Collect(runs), describeRun), ", "))
		}
		return jobs
	})
	if want := []string{"#1 apply db queued", "#2 plan b queued, #2 plan c queued, #2 plan d queued", "#3 resolve queued"}; !slices.Equal(got, want) {
		t.Errorf("ready: %q, want %q", got, want)
	}
}

func FuzzKeysSortAsTuples(f *testing.F) {
	f.Add("a", "b", "a\x00", "")
	f.Add("a\x01", "", "a", "\x02")
	f.Fuzz(func(t *testing.T, a1, a2, b1, b2 string) {
		a, b := strKey(a1).str(a2), strKey(b1).str(b2)
		if bytes.Compare(a, b) != slices.Compare([]string{a1, a2}, []string{b1, b2}) || bytes.HasPrefix(a, strKey(b1)) != (a1 == b1) {
			t.Errorf("%q and %q", a, b)
		}
	})
}

// FuzzLog applies one command per line. No command may leave the tables inconsistent, or
// stop the node unless its format is too new.
func FuzzLog(f *testing.F) {
	f.Add(strings.Join(each(busyWorld(f).log, func(e Entry) string { return string(e.Command) }), "\n"))
	f.Fuzz(func(t *testing.T, log string) {
		w := newWorld(t)
		for i, command := range strings.Split(log, "\n") {
			w.log = append(w.log, Entry{uint64(i + 1), 1, []byte(command)})
		}
		if _, _, err := w.machine.Apply(w.log); !errors.Is(err, ErrNewerFormat) {
			check(t, err)
		}
		var v violations
		s := w.load()
		s.recount(&v)
		s.oneJobPerPull(&v)
		check(t, errors.Join(v...))
	})
}

func FuzzRestore(f *testing.F) {
	w := newWorld(f)
	empty := snapshotOf(f, w.machine)
	w.run("acquire deploy p")
	f.Add(empty)
	f.Add(snapshotOf(f, w.machine))
	f.Fuzz(func(t *testing.T, data []byte) {
		m := newMachine(t)
		if err := m.Restore(bytes.NewReader(data)); err != nil && !bytes.Equal(snapshotOf(t, m), empty) {
			t.Fatalf("the state changed, though Restore ended with %v", err)
		}
		check(t, m.db.View(checkState))
	})
}

// A project is part of several keys, some longer than others.
func TestProjectThatIsTakenCanBePlannedAndApplied(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.run("open 1 dirs= head=" + strings.Repeat("f", 64) + "\nstart run=1")
	for size := maxKey; w.state.runs[1].State == RunRunning; size -= max(20, (maxKey-size)/4) {
		targets := []Target{{Project: parseProject(strings.Repeat("d", size))}}
		w.propose(Finish{w.state.runs[1].Assignment(), Outcome{State: RunSucceeded, Targets: targets}})
	}
	if out := w.run("work\ncomment 1 apply\nwork"); strings.Count(out, "succeeded") != 2 {
		t.Errorf("%.500s", out)
	}
}

// It is not parallel, since it changes the process's time zone.
func TestReplicasAgreeInAnyTimeZone(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	check(t, err)
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	var states [][]byte
	for _, time.Local = range []*time.Location{time.UTC, berlin} {
		w, id := newWorld(t), PullID{testRepo, 1}
		w.deliver(Event{Kind: EventPullChanged, Pull: id, Received: time.Date(2029, 3, 25, 1, 59, 59, 0, berlin)})
		w.propose(Admit{Pull: id, Event: 1, Skew: time.Minute}) // into summer time
		states = append(states, snapshotOf(t, w.machine))
	}
	if !bytes.Equal(states[0], states[1]) {
		t.Error("the states differ")
	}
}
