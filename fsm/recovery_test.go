package fsm

import (
	"testing"
	"time"
)

func TestRecoverRaisesTokensAndIDs(t *testing.T) {
	// recovered returns what is issued first, after a recovery from one and the same copy.
	recovered := func(clock time.Duration) (Token, RunID) {
		w := newWorld(t)
		w.run("acquire deploy p\nopen 1 dirs=vpc\nwork")
		held := read(w, func(v *View) Token { l, _ := v.Lease("deploy"); return l.Token })
		w.now = w.now.Add(clock)
		w.run("recover\ncomment 1 plan\nwork")
		if w.propose(RenewLease{LeaseGrant{"deploy", held}}).Refusal == nil {
			t.Error("a lease that may have changed hands was renewed under its old token")
		}
		if lock := w.propose(AcquireLease{Lease: "deploy", Holder: "q", TTL: time.Minute}).Lock; lock.Owner.Holder != "p" {
			t.Error("a lease passed on before its time had run out")
		}
		last := w.state.runList[len(w.state.runList)-1]
		return last.Token, last.ID
	}
	token, run := recovered(0)
	if later, laterRun := recovered(time.Minute); later < token+1_000_000 || laterRun < run+1000 {
		t.Errorf("a second recovery issues token %d and run %d, after %d and %d", later, laterRun, token, run)
	}
	if token, run := recovered(-100 * 365 * 24 * time.Hour); token < minRecoveryStep || run < minRecoveryStep {
		t.Errorf("with a clock that is far behind, token %d and run %d", token, run)
	}
}

func TestRecoveryIsTimedByTheForgesClock(t *testing.T) {
	for _, skew := range []time.Duration{-time.Hour, time.Hour} {
		w := newWorld(t)
		w.run("open 1 dirs=vpc\nwork\npause admit post\nrecover")
		id, recovery := PullID{testRepo, 1}, w.now.Add(skew)
		refusal := func(written time.Time, skew time.Duration) Cause {
			w.lastComment++
			w.propose(Enqueue{[]Event{{Kind: EventComment, Pull: id, Comment: w.lastComment, Written: written, Request: Request{Verb: VerbResolve}}}})
			w.propose(Admit{Pull: id, Event: w.state.queue[0].ID, State: w.pull(id).PullState, Skew: skew})
			cause := w.state.jobs[w.state.messages[0].Job].Refusal.Cause
			w.post(id)
			return cause
		}
		// The second leader's clock is right, unlike that of the node that recovered.
		for _, skew := range []time.Duration{skew, 0} {
			if before, after := refusal(recovery.Add(-2*time.Second), skew), refusal(recovery.Truncate(time.Second), skew); before != CauseRecovered || after != "" {
				t.Errorf("with a skew of %s, an earlier command gets %q and a later one %q", skew, before, after)
			}
		}
	}
}
