package fsm

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var seeds = flag.Uint64("seeds", 10, "how many random histories TestAnyHistory tries")

// TestAnyHistory keeps the guarantees of invariants_test.go through random
// scripts, and has other replicas reach the same bytes by other routes.
func TestAnyHistory(t *testing.T) {
	reached, ran := map[string]int{}, uint64(0)
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, script := newWorld(t), []string{"pause admit post send tasks"}
			defer func() {
				if t.Failed() {
					t.Logf("as a scenario:\n%s\n----", strings.Join(script, "\n"))
				}
			}()
			g := generator{rand.New(rand.NewPCG(seed, 0)), w, seed%2 == 1}
			w.run(script[0])
			for range 400 {
				script = append(script, g.next())
				w.run(script[len(script)-1])
				w.noteSituations(reached)
			}
			midway, cut := snapshotOf(t, w.machine), len(w.log)
			w.windDown()
			replica := newMachine(t)
			g.replicate(replica, 0, cut, midway)
			g.replicate(replica, cut, len(w.log), snapshotOf(t, w.machine))
			ran++
		})
	}
	if ran < *seeds {
		return
	}
	for _, situation := range []string{
		"apply succeeded", "apply failed", "apply interrupted", "apply cancelled", "plan tried again", "late outcome", "resolved", "rescued",
		"two waiters", "two names", "lease waiter", "grant", "closed in mid-apply", "pushed in mid-plan", "dead letter",
		"deadlock", "locked", "behind", "outdated", "not_shown", "consumed", "guarded", "incomplete", "closed",
		"import succeeded", "post_hooks succeeded", "restarted",
	} {
		if reached[situation] == 0 {
			t.Errorf("no history reached %q", situation)
		}
	}
}

func (w *world) noteSituations(reached map[string]int) {
	note := func(situation string, holds bool) {
		if holds {
			reached[situation]++
		}
	}
	for _, r := range w.state.runList {
		note(words(r.Kind, r.State), true)
		note("plan tried again", r.Attempt > 1)
		note("resolved", r.ResolvedBy != "")
		note("rescued", len(r.Rescued) > 0)
	}
	for _, j := range w.state.jobs {
		note(string(j.Refusal.Cause), true)
		note("restarted", j.Restarts > 0)
		note("grant", j.Trigger == EventLockGranted && len(j.Projects) > 0)
		note("closed in mid-apply", j.Verb == VerbApply && j.Invalidated == CauseClosed && j.Finished.IsZero())
		note("pushed in mid-plan", j.Verb == VerbPlan && j.Invalidated == CauseSuperseded && j.Finished.IsZero())
		for _, skip := range j.Skipped {
			note(string(skip.Reason.Cause), true)
		}
	}
	for _, l := range w.state.locks {
		note("two waiters", len(l.Waiters) > 1 && l.Resource.Lease == "")
		note("lease waiter", len(l.Waiters) > 0 && l.Resource.Lease != "")
		note("two names", len(l.Siblings) > 0)
	}
	note("late outcome", slices.ContainsFunc(w.state.messages, func(m Message) bool { return m.Run != 0 }))
	note("dead letter", len(w.state.deadLetters) > 0)
}

// generator writes scripts. Most lines move on what is under way, so that
// histories get deep; the rest are faults, stale commands and garbage.
type generator struct {
	*rand.Rand
	w *world
	// configured histories have configs, and the commands that need them.
	configured bool
}

func pick[V any](g generator, options ...V) V { return options[g.IntN(len(options))] }

func (g generator) next() string {
	var total float64
	var chosen string
	offer := func(weight float64, line ...any) {
		if total += weight; g.Float64()*total < weight {
			chosen = strings.ReplaceAll(words(line...), "; ", "\n")
		}
	}
	s, n := g.w.state, 1+g.IntN(3)
	dirs := "dirs=" + pick(g, "vpc", "vpc", "db", "vpc,db", "db,vpc", "vpc,db", "app:x", "app:y", "app:x,app:y", "app:y,app:x,vpc", "")
	dir := pick(g, "", "", "", "dir=vpc", "dir=db")
	if !g.w.pull(PullID{testRepo, int64(n)}).Open {
		offer(6, "open", n, dirs)
	}
	offer(1.2, "push", n, pick(g, "head=v1", "head=v2", "head=v3", "base=main", "base=dev"), pick(g, "", "", dirs, dirs, "broken"), pick(g, "", "behind"), pick(g, "", "", "undelivered"))
	offer(.5, "close", n, pick(g, "", "", "undelivered"))
	offer(2.5, "comment", n, pick(g, "plan", "plan", "plan", "apply", "apply", "unlock", "cancel", "resolve", "help", "dance"), dir, pick(g, "", "", "", "undelivered"))
	offer(1, pick(g, "redeliver", "arrive", "sync", "denied", "claim"), n)
	offer(.5, pick(g, "operator-unlock", "operator-unlock", "operator-cancel", "operator-drop", "cancel-run", "cancel-run"), n, pick(g, "vpc", "db"))
	offer(.3, planAndAskToApply(int64(n)))
	offer(.15, planAndAskToApply(int64(n)), "; work", n, "; resume admit post; comment", n, "apply; pause admit post")
	if g.configured {
		offer(1.5, "config", n, pick(g, "", "hooks", "hooks"), pick(g, "", "", "locks=on_apply", "locks=disabled"), pick(g, "", "automerge", "automerge notify"),
			pick(g, "", "", "", "policy=1", "policy=1 findings=x sticky", "silent", "quiet", "no-autoplan", "unmet=db", "manual=db", "later=db abort", "depends=db>vpc parallel=2"))
		offer(1.5, "comment", n, pick(g, "import", "state", "version", "approve_policies user=sam", "unlock dir=db", "unlock name=x"), dir)
		offer(.4, "config", n, "deleted=old", pick(g, "", "automerge"), "; resume admit post; comment", n, "plan; work", n, "; pause admit post")
		offer(.8, "comment", n, pick(g, "destroy dir=old", "unlock dir=old", "plan dir=vpc partial"))
		offer(.5, pick(g, "freeze", "thaw", "thaw", "thaw"))
		offer(.6, planAndAskToApply(int64(n)), "; work", n)
		offer(2.5, "relocate", n)
		offer(.2, "config", n, "hooks; resume admit; comment", n, "plan; pause admit; discover", n, "; relocate", n)
		offer(.5, "resume admit; comment", n, "import dir=vpc; pause admit; work", n)
		offer(float64(len(s.tasks)), "task", n, pick(g, "", "error=conflict"))
	}
	for _, l := range s.locks {
		if l.Applied {
			offer(.4, "push", l.Owner.Pull.Number, "head=v4", pick(g, dirs, "broken"))
		}
		if len(l.Waiters) > 0 && l.Resource.Lease == "" { // the holder merges what the waiter lacks
			offer(.5, "push", l.Waiters[0].Owner.Pull.Number, "behind; close", l.Owner.Pull.Number)
		}
	}
	if l := s.locks[max(len(s.locks)-2, 0):]; len(l) == 2 && l[0].Resource.Lease == "" && l[0].Owner != l[1].Owner {
		both := "dirs=" + l[0].Resource.Project.Dir + "," + l[1].Resource.Project.Dir // each reaches for the other's
		offer(1, "push", l[0].Owner.Pull.Number, "head=v5", both, "; push", l[1].Owner.Pull.Number, "head=v5", both)
	}
	for _, ws := range s.workspaces {
		if ws.State == WorkspaceApplying {
			offer(.7, "close", ws.Pull.Number, "; admit", ws.Pull.Number)
		}
		if ws.Plan != nil && !slices.ContainsFunc(s.queue, func(e QueuedEvent) bool { return e.Pull == ws.Pull }) {
			offer(1.5, "comment", ws.Pull.Number, "apply", dir)
			if ws.Plan.MaybeApplied {
				offer(1.5, "comment", ws.Pull.Number, "resolve", dir)
			}
		}
	}
	for _, id := range s.busyPulls() {
		if _, unposted := g.w.nextMessage(id); unposted {
			offer(6, "post", id.Number)
			offer(.2, "reject", id.Number)
		}
		if len(s.admissible[id]) > 0 {
			offer(10, "admit", id.Number)
			offer(.5, pick(g, "admit refuse=fork", "dead-letter"), id.Number)
		}
	}
	offer(2, "send", n, pick(g, "", "", "", "old", "old", "error=invalid"))
	for _, r := range s.runList {
		run, node := fmt.Sprint("run=", r.ID), pick(g, "node=a", "node=b")
		outcome := pick(g, "", "", "", "", "", "as=failed", "as=failed errored.tfstate", "as=cancelled", "as=interrupted")
		switch {
		case r.InDoubt:
			offer(.4, pick(g, "finish", "finish", "confirm-dead"), run, outcome)
			offer(.5, "comment", r.Pull.Number, pick(g, "resolve", "apply", "plan", "unlock"))
			offer(.7, planAndAskToApply(r.Pull.Number))
		case r.State.Ended() || r.Held:
			offer(.02, pick(g, "start", "finish", "give-back", "decline", "confirm-dead"), run, node, outcome)
		case r.State == RunQueued:
			offer(8, pick(g, "start", "start", "assign"), run, node)
			offer(.2, "decline", run)
		case r.State == RunAssigned:
			offer(6, "start", run)
			offer(1, pick(g, "give-back", "finish", "start"), run, node, outcome)
		case r.Kind.Mutates():
			offer(3, "finish", run, outcome)
			offer(1.5, "lose", r.Node)
			offer(1.5, pick(g, "close", "push head=v2", "comment"), r.Pull.Number, "cancel")
		default:
			offer(8, "finish", run, pick(g, "", "", outcome))
			offer(1, pick(g, "give-back", "finish", "start"), run, node)
		}
	}
	offer(.5, "lose", pick(g, "a", "b"), pick(g, LossSilent, LossTimedOut, LossRemoved))
	lease, _ := find(s.locks, func(l Lock) bool { return l.Resource.Lease != "" })
	offer(1, pick(g, "acquire", "acquire", "abandon"), "deploy", pick(g, "p", "q", "r"), pick(g, "", "wait", "wait"))
	offer(.7, pick(g, "renew", "release", "expire"), "deploy", fmt.Sprint("token=", lease.Token-pick[Token](g, 0, 0, 1)))
	offer(.15, "recover", pick(g, "", "", "", "lost=provider"))
	offer(.2, "wait", pick(g, "1m", "2h", "2h", "200h", "800h"))
	offer(.3, pick(g, "elect", "claim 1 term=1", "discard 1"))
	if len(g.w.log) > 0 {
		offer(1, "retry", 1+g.IntN(20))
	}
	op := pick(g, opNames(Format1)...)
	offer(.7, "raw", pick(g, "", "{", `{"key":"k"}`,
		fmt.Sprintf(`{"key":"raw%d","time":%q,"term":%d,"op":%q,"args":%s}`, len(g.w.log), g.w.now.Format("2006-01-02T15:04:05Z"), g.w.term, op, pick(g, "{}", "null", "[]"))))
	return chosen
}

// planAndAskToApply is a sequence that random single steps would seldom produce.
func planAndAskToApply(pull int64) string {
	return fmt.Sprintf("resume admit post; comment %d plan; work %[1]d; comment %[1]d apply; discover %[1]d; pause admit post", pull)
}

// replicate takes a replica from one length of the log to another, in batches
// that overlap what it has, and through its own snapshots.
func (g generator) replicate(m *Machine, at, end int, want []byte) {
	t := g.w.t
	for at < end {
		from := at - pick(g, 0, 0, g.IntN(at+1))
		at = min(end, at+1+g.IntN(100))
		_, _, err := m.Apply(g.w.log[from:at])
		check(t, err)
		if g.IntN(5) == 0 {
			check(t, m.Restore(bytes.NewReader(snapshotOf(t, m))))
			m.db.NoSync = true
		}
	}
	if !bytes.Equal(snapshotOf(t, m), want) {
		t.Errorf("the replica differs at entry %d", end)
	}
}

func snapshotOf(t testing.TB, m *Machine) []byte {
	s, err := m.Snapshot()
	check(t, err)
	defer s.Release()
	var buf bytes.Buffer
	check(t, s.Encode(&buf))
	return buf.Bytes()
}
