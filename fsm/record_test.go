package fsm

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

var record = flag.Bool("record", false, "add the log and the fields of the newest format to testdata/formats")

// TestRecordFormat writes what TestReleasedLogsReplayExactly and
// TestReleasedFieldsAreKept read. Run it once, on the commit that is released.
func TestRecordFormat(t *testing.T) {
	if !*record {
		t.Skip("-record runs this")
	}
	var histories [][]Entry
	scenarios, err := filepath.Glob("testdata/*.txt")
	check(t, err)
	for _, path := range scenarios {
		text, err := os.ReadFile(path)
		check(t, err)
		w := newWorld(t)
		for c := range strings.SplitSeq(string(text), "\n\n") {
			if script, _, ok := strings.Cut(c, "\n----"); ok {
				w.run(script)
			}
		}
		w.windDown()
		histories = append(histories, w.log)
	}
	for seed := range uint64(16) {
		histories = append(histories, historyOfEveryOp(t, seed))
	}
	for seed := range uint64(3) {
		histories = append(histories, historyOfRefs(t, seed), historyOfMaintenance(t, seed))
	}

	var log []byte
	for _, history := range histories {
		m := newMachine(t)
		for _, e := range history {
			log = fmt.Appendf(log, "%d %d %016x %s\n", e.Index, e.Term, digestAfter(t, m, e), e.Command)
		}
	}
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	check(t, err)
	dir := formatDir(MaxFormat)
	check(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	check(t, os.Mkdir(dir, 0o755)) // a format that is recorded never changes
	check(t, os.WriteFile(filepath.Join(dir, "log.zst"), packer.EncodeAll(log, nil), 0o644))
	check(t, os.WriteFile(filepath.Join(dir, "fields.txt"), []byte(strings.Join(commandFields(MaxFormat), "\n")+"\n"), 0o644))
}

// historyOfEveryOp mixes a random script with commands that scripts cannot
// write. Those may make no sense, so the invariants are not checked.
func historyOfEveryOp(t *testing.T, seed uint64) []Entry {
	w := newWorld(t)
	w.unchecked = true
	g := generator{rand.New(rand.NewPCG(seed, 1)), w, seed%2 == 1}
	ops := opNames(MaxFormat)
	// Some histories dwell on one subject, since its deeper states take many steps to reach.
	subject := []string{"", "_slot", "_ref", "_aside"}[seed/2%4]
	related := slices.DeleteFunc(slices.Clone(ops), func(op string) bool { return !strings.HasSuffix(op, subject) })
	w.run("pause admit post send tasks")
	for range 900 {
		if g.IntN(2) == 0 {
			w.run(g.next())
			continue
		}
		zero := zeroOp(pick(g, pick(g, ops, related, related)...))
		f, op := newFiller(g), reflect.New(reflect.TypeOf(zero)).Elem()
		f.fillFields(op)
		w.now = w.now.Add(300 * time.Millisecond)
		c := Command{Key: fmt.Sprint(len(w.log)), Time: w.now, Term: w.term, Op: op.Interface().(Op)}
		if g.IntN(10) == 0 {
			f.fill(reflect.ValueOf(&c.Audit).Elem(), "")
		}
		c.Format = MaxFormat
		data, err := c.Encode()
		check(t, err)
		w.append(data)
	}
	return w.log
}

// historyOfRefs takes plans of refs to each of their ends.
func historyOfRefs(t *testing.T, seed uint64) []Entry {
	w := newWorld(t)
	w.unchecked = true
	g := generator{Rand: rand.New(rand.NewPCG(seed, 2)), w: w}
	plans := []JobID{0}
	for range 300 {
		plan := plans[max(0, len(plans)-1-g.IntN(2))]
		switch g.IntN(10) {
		case 0, 1:
			after := pick(g, AfterPlan{}, AfterPlan{Apply: true}, AfterPlan{Keep: time.Hour}, AfterPlan{Keep: time.Hour})
			job := w.propose(PlanRef{Repo: testRepo, State: PullState{Head: "c1", HeadBranch: "main"}, AfterPlan: after, User: "sam"}).Job
			w.pull(PullID{testRepo, -int64(job)}).projects = []Project{parseProject(pick(g, "db", "vpc", "dns")), parseProject("app")}[:1+g.IntN(2)]
			plans = append(plans, job)
		case 2, 3, 4:
			w.work(func(Run) bool { return g.IntN(8) > 0 }, func(_ Run, o *Outcome) {
				if g.IntN(12) == 0 {
					o.State = RunFailed
				}
			})
		case 5, 6:
			w.propose(ApplyRef{Plan: plan, Base: pick[Commit](g, "", "b2"), User: "kim"})
		case 7:
			w.propose(pick[Op](g, DiscardRef{plan}, CancelJob{Job: plan}))
		case 8:
			w.propose(SetApplyLock{Locked: g.IntN(4) == 0})
		case 9:
			w.wait(pick(g, time.Minute, time.Minute, 2*time.Hour))
		}
	}
	return w.log
}

// historyOfMaintenance takes maintenance slots through all of their phases.
func historyOfMaintenance(t *testing.T, seed uint64) []Entry {
	w := newWorld(t)
	w.unchecked = true
	g := generator{Rand: rand.New(rand.NewPCG(seed, 3)), w: w}
	voters := []string{"n1", "n2", "n3"}
	for range 900 {
		machine := pick(g, "n1", "n2", "n3", "other")
		s := read(w, func(v *View) (s Slot) { s, _ = v.SlotOf(machine); return s })
		ops := []Op{AdvanceSlot{SlotRef: s.SlotRef, Remark: pick(g, "", "slow")}}
		switch {
		case g.IntN(12) == 0:
			ops = []Op{
				EndSlot{Machine: machine},
				AbortSlot{Machine: machine},
				NoteSlot{SlotRef: s.SlotRef, Note: "stuck", Halt: g.IntN(2) == 0},
				LapseSlot{SlotRef: s.SlotRef, Ask: s.Asks, Why: "silent"},
				UseSlot{s.SlotRef, s.Asks},
				Register{Node: Node{ID: NodeID(machine), Name: machine, FleetLockID: "id-" + machine, Boot: fmt.Sprint(len(w.log))}},
			}
		case s.ID == 0:
			ops = []Op{AskSlot{Machine: pick(g, "", "id-") + machine, Group: pick(g, "g", "h"), Holder: "test"}}
		case s.Phase == SlotWaiting:
			ops = []Op{GrantSlot{SlotRef: s.SlotRef, Slots: 2, Procedure: pick(g, Procedure{}, twoSteps), Voters: voters}}
		case s.Phase == SlotReady:
			ops = []Op{AskSlot{Machine: machine, Group: s.Group, Holder: s.Holder, ID: s.ID}, ClearSlot{SlotRef: s.SlotRef, Ask: s.Asks, Voters: voters}, UseSlot{s.SlotRef, s.Asks}}
		case s.Phase == SlotDown || s.Halted:
			ops = []Op{EndSlot{Machine: machine, Grace: time.Minute}}
		}
		w.propose(pick(g, ops...))
	}
	return w.log
}

// filler makes up the fields of ops. It mostly takes values that the state
// holds, so that ops find their subjects.
type filler struct {
	generator
	// seen has values by the name of their type, and plain strings and numbers by the name of their field.
	seen map[string][]reflect.Value
}

func newFiller(g generator) filler {
	f, s := filler{g, map[string][]reflect.Value{}}, g.w.state
	for _, r := range s.runList {
		if !r.State.Ended() || r.InDoubt {
			f.see([]any{r, r.Assignment(), s.jobs[r.Job]})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
		if pull := s.jobs[id].Pull; !pull.OnForge() && s.pulls[pull].State.Open {
			f.see([]any{id, id, id, id, pull})
		}
	}
	for _, m := range s.messages {
		f.see([]any{m.Ref(), m.ID})
	}
	for _, l := range s.locks {
		f.see([]any{l, LeaseGrant{l.Resource.Lease, l.Token}})
	}
	check(g.w.t, g.w.machine.Read(func(v *View) {
		f.see([]any{s.queue, s.due, s.deadLetters, s.rescues, s.tasks, s.nodes, v.APITokens(Page{Limit: math.MaxInt}).Items})
		for _, slot := range v.OpenSlots() {
			f.see([]any{slot, UseSlot{slot.SlotRef, slot.Asks}})
		}
	}))
	f.see([]any{
		testRepo, RoleAdmin, RoleReader, LossSilent, LossTimedOut, LossRemoved, RunSucceeded, RunFailed, MergeSquash,
		AfterPlan{Apply: true},
		AfterPlan{Keep: time.Hour},
		AfterPlan{},
		Procedure{},
		twoSteps,
	})
	return f
}

func kindOf(t reflect.Type, field string) string {
	if t.PkgPath() == "" && t.Name() != "" {
		return t.Name() + " " + field
	}
	return t.String()
}

func (f filler) see(values []any) {
	var walk func(v reflect.Value, field string)
	walk = func(v reflect.Value, field string) {
		kind := kindOf(v.Type(), field)
		switch v.Kind() {
		case reflect.Pointer, reflect.Interface:
			if !v.IsNil() {
				walk(v.Elem(), field)
			}
		case reflect.Slice:
			for i := range v.Len() {
				walk(v.Index(i), field)
			}
		case reflect.Struct:
			for sf, value := range v.Fields() {
				if sf.IsExported() {
					walk(value, sf.Name)
				}
			}
			fallthrough
		default:
			if !v.IsZero() || field == "" {
				f.seen[kind] = append(f.seen[kind], v)
			}
		}
	}
	walk(reflect.ValueOf(values), "")
}

func (f filler) fillFields(v reflect.Value) {
	for sf, value := range v.Fields() {
		if sf.IsExported() && (!strings.Contains(sf.Tag.Get("json"), "omit") || f.IntN(3) > 0) {
			f.fill(value, sf.Name)
		}
	}
}

func (f filler) fill(v reflect.Value, field string) {
	if seen := f.seen[kindOf(v.Type(), field)]; len(seen) > 0 && f.IntN(10) > 0 {
		v.Set(pick(f.generator, seen...))
		return
	}
	switch v.Interface().(type) {
	case time.Time:
		v.Set(reflect.ValueOf(f.w.now))
		return
	case time.Duration:
		v.SetInt(int64(pick(f.generator, 0, time.Minute, time.Minute, 48*time.Hour)))
		return
	}
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(f.IntN(3) == 0)
	case reflect.Int, reflect.Int64:
		v.SetInt(int64(f.IntN(4)))
	case reflect.Uint64:
		v.SetUint(f.Uint64N(4))
	case reflect.String:
		v.SetString(pick(f.generator, "a", "a", "b", "b", "c", "d", "", "ä b"))
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem(), field)
	case reflect.Map:
		check(f.w.t, json.Unmarshal([]byte(`{"api":1}`), v.Addr().Interface()))
	case reflect.Slice:
		n := f.IntN(4)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			f.fill(v.Index(i), field)
		}
	case reflect.Struct:
		f.fillFields(v)
	}
}
