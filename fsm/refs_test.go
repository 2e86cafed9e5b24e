package fsm

import (
	"fmt"
	"testing"
	"time"
)

// refRig drives one ref's plan of one project, with nothing around it.
type refRig struct {
	*testing.T
	*Machine
	format Format
	index  uint64
	now    time.Time
}

func newRefRig(t *testing.T, afterPlan AfterPlan) *refRig {
	r := &refRig{T: t, Machine: newMachine(t), now: epoch}
	r.do(Register{Node: Node{ID: "n", Name: "n", MaxRuns: 1, MaxFormat: MaxFormat}})
	if result := r.do(PlanRef{Repo: testRepo, State: PullState{Head: "c1"}, AfterPlan: afterPlan}); result.Job != 1 {
		t.Fatalf("got %+v", result)
	}
	return r
}

func (r *refRig) do(op Op) Result {
	r.index++
	data, err := Command{Format: r.format, Key: fmt.Sprint(r.index), Time: r.now, Term: 1, Op: op}.Encode()
	check(r, err)
	results, _, err := r.Apply([]Entry{{r.index, 1, data}})
	check(r, err)
	return results[0]
}

func (r *refRig) start(id RunID) (a Assignment) {
	r.do(Assign{Placements: []Placement{{id, "n"}}})
	check(r, r.Read(func(v *View) {
		run, _ := v.Run(id)
		a = run.Assignment()
	}))
	if !r.do(Start{Assignment: a}).Started {
		r.Fatalf("run %d did not start", id)
	}
	return a
}

// finish takes runs from queued to succeeded. The discovery runs are 1 and 3, the plan 2, and the apply 4.
func (r *refRig) finish(ids ...RunID) {
	for _, id := range ids {
		r.do(Finish{r.start(id), Outcome{
			State: RunSucceeded, Targets: []Target{{Project: parseProject("db")}}, Artifact: Artifact{Bundle: Bundle{Manifest: "m"}},
		}})
	}
}

func (r *refRig) expect(end RefEnd, locks, guards int) {
	r.Helper()
	check(r, r.Read(func(v *View) {
		owner, _ := v.RefOwner(1)
		got := fmt.Sprint(owner.Ref.End, len(v.Locks(Page{Limit: 9}).Items), len(v.Guards()), v.OutboxDepth())
		if want := fmt.Sprint(end, locks, guards, 0); got != want {
			r.Errorf("end, locks, guards and outbox are %q, want %q", got, want)
		}
	}))
}

func (r *refRig) expectNoApply() {
	r.Helper()
	if why := r.do(ApplyRef{Plan: 1}).Refusal; why == nil || why.Code != Conflict {
		r.Errorf("an apply gets %v", why)
	}
}

func TestRefAlwaysFreesItsLocks(t *testing.T) {
	keep, apply := AfterPlan{Keep: time.Hour}, AfterPlan{Apply: true}
	for name, c := range map[string]struct {
		afterPlan AfterPlan
		story     func(*refRig)
		end       RefEnd
		guards    int
	}{
		"not kept": {AfterPlan{}, func(r *refRig) { r.finish(2) }, RefPlanned, 0},
		"applied":  {apply, func(r *refRig) { r.finish(2, 3, 4) }, RefApplied, 0},
		"expired": {keep, func(r *refRig) {
			r.finish(2)
			r.now = r.now.Add(time.Hour + time.Second)
			r.expectNoApply()
			r.do(Expire{})
		}, RefExpired, 0},
		"applying as it would expire": {keep, func(r *refRig) {
			r.finish(2)
			r.do(ApplyRef{Plan: 1})
			r.now = r.now.Add(2 * time.Hour)
			r.do(Expire{})
			r.finish(3, 4)
		}, RefApplied, 0},
		"discarded while planning": {apply, func(r *refRig) {
			a := r.start(2)
			r.do(DiscardRef{Plan: 1})
			r.do(Finish{a, Outcome{State: RunCancelled}})
		}, RefDiscarded, 0},
		"cancelled": {apply, func(r *refRig) { r.do(CancelJob{Job: 1}) }, RefFailed, 0},
		"against policy": {apply, func(r *refRig) {
			r.do(Finish{r.start(2), Outcome{State: RunSucceeded, Artifact: Artifact{Bundle: Bundle{Manifest: "m"}}, Verdicts: []Verdict{{Set: "s"}}}})
		}, RefFailed, 0},
		"frozen while planning": {apply, func(r *refRig) {
			r.do(SetApplyLock{Locked: true})
			r.finish(2)
		}, RefFailed, 0},
		"interrupted": {apply, func(r *refRig) {
			r.finish(2, 3)
			r.start(4)
			r.do(LoseNode{Node: "n", Loss: LossTimedOut})
		}, RefFailed, 1},
		"recovered while planning": {apply, func(r *refRig) {
			r.start(2)
			r.do(Recover{})
		}, RefFailed, 0},
		"recovered while kept": {keep, func(r *refRig) {
			r.finish(2)
			r.do(Recover{})
		}, RefDiscarded, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRefRig(t, c.afterPlan)
			r.finish(1)
			r.expect("", 1, 0)
			c.story(r)
			r.expect(c.end, 0, c.guards)
			r.expectNoApply()
		})
	}
}
