package fsm

import "time"

var recoveryOps = []opDecoder{decoder[Recover]}

// recoveredAt is the time of the last Recover, in Unix milliseconds.
const recoveredAt counter = "recovered"

// minRecoveryStep is the least that Recover adds to a counter, even if the clock is behind.
const minRecoveryStep = 10_000_000

// Recover makes a copy of a lost cluster's state the first state of a new one.
// What the lost cluster did after the copy was made is unknown, so whatever
// could change infrastructure a second time is stopped or put in doubt.
type Recover struct {
	// Lost are the blobs that the state refers to, but that the new cluster does not have.
	Lost []BlobID `json:"lost,omitempty"`
}

func (Recover) name() string { return "recover" }

func (op Recover) apply(tx *txn) Result {
	tx.raiseCounters()
	tx.markPlansMaybeApplied(op.Lost)
	for _, m := range messages.list(&tx.View, nil) {
		m.Claims++ // it may have been posted since
		messages.put(tx, m.Ref().key(), m)
	}
	tx.stopMutations()
	for _, s := range tx.OpenSlots() { // what its checks found may no longer hold
		AbortSlot{Machine: s.Machine}.apply(tx)
	}
	for _, run := range tx.PlacedRuns() {
		LoseNode{Node: run.Node, Loss: LossTimedOut}.apply(tx)
	}
	for _, n := range tx.Nodes() {
		LoseNode{Node: n.ID, Loss: LossRemoved}.apply(tx)
	}
	return Result{}
}

// raiseCounters raises the token counter above any token that the lost cluster can have
// issued. It does the same for the ids that appear in comments and run directories.
//
// The new values come from the clock, since nothing else can order two recoveries from the
// same copy. That is safe because no cluster averages a token each microsecond or a run
// each millisecond. A time in microseconds stays exact as a JSON number until the year
// 2255.
func (tx *txn) raiseCounters() {
	raise := func(c counter, clock int64) { c.set(tx, max(c.value(&tx.View)+minRecoveryStep, uint64(max(clock, 0)))) }
	raise(lastToken, tx.now.UnixMicro())
	for _, c := range []counter{lastJob, lastRun, lastRescue} {
		raise(c, tx.now.UnixMilli())
	}
	// A lease may have passed to another holder since the copy was made. So it gets a new
	// token that nobody knows, and has to expire before anyone can acquire it.
	for _, l := range locks.list(&tx.View, nil) {
		lockTokens.delete(tx, idKey(l.Token))
		if l.Token = tx.nextToken(); l.Resource.Lease == "" {
			lockTokens.put(tx, idKey(l.Token), l.Resource)
		}
		tx.putLock(l)
	}
	recoveredAt.set(tx, uint64(max(tx.now.UnixMilli(), 0)))
	for _, r := range tx.Repos() {
		r.Recovered = time.Time{}
		repos.put(tx, key{}.repo(r.Repo), r)
	}
}

func (tx *txn) markPlansMaybeApplied(lost []BlobID) {
	isLost := make(map[BlobID]bool, len(lost))
	for _, id := range lost {
		isLost[id] = id != ""
	}
	for _, ws := range workspaces.list(&tx.View, nil) {
		if ws.Reviewed != nil || ws.Former != nil {
			ws.Reviewed, ws.Former = nil, nil
			tx.putWorkspace(ws)
		}
		if ws.Plan == nil {
			continue
		}
		ws.Plan.MaybeApplied = true
		for _, id := range ws.blobs() {
			ws.Plan.Lost = ws.Plan.Lost || isLost[id]
		}
		tx.putWorkspace(ws)
	}
}

// stopMutations stops every apply, import and state rm that is running or queued, and
// tells its pull request. It also refuses every queued resolve, since its author was
// confirming something about the lost cluster's state. It ends every plan of a ref, since
// the lost cluster may have applied it.
func (tx *txn) stopMutations() {
	why := Reason{Cause: CauseRecovered}
	for _, run := range tx.PlacedRuns() {
		if run.Kind.Mutates() && run.State == RunRunning {
			job, _ := tx.Job(run.Job)
			run.InDoubt = true
			tx.endRun(job, run, RunInterrupted, why)
		}
	}
	for _, pull := range pulls.list(&tx.View, nil) {
		if job, ok := tx.Job(pull.Job); ok && (job.leadsToApply() || !job.Rules().OnForge) {
			tx.stopJob(job.ID, why)
		} else if !pull.ID.OnForge() && pull.State.Open {
			tx.closeRef(pull.ID, RefDiscarded)
		}
	}
	for _, e := range queue.list(&tx.View, nil) {
		if e.Request.unrepeatable() {
			tx.replyTo(e, why)
		}
	}
}

func (r Request) unrepeatable() bool { return r.Verb.RunKind().Mutates() || r.Verb == VerbResolve }

// predatesRecovery reports whether the lost cluster may have carried out a command that
// catch-up or a spool has delivered again. skew is the forge's clock minus the leader's.
// The time of the recovery is converted to the forge's clock once, at the repository's
// first event after it, since a later leader's clock may differ from that of the node that
// recovered.
func (tx *txn) predatesRecovery(e QueuedEvent, skew time.Duration) bool {
	at := int64(recoveredAt.value(&tx.View))
	if at == 0 {
		return false
	}
	r, _ := tx.Repo(e.Pull.Repo)
	if r.Recovered.IsZero() {
		// Forges count in whole seconds.
		r.Recovered = time.UnixMilli(min(at, tx.now.UnixMilli())).UTC().Add(skew).Truncate(time.Second)
		repos.put(tx, key{}.repo(r.Repo), r)
	}
	return e.Request.unrepeatable() && e.Written.Before(r.Recovered)
}

// recoveryRefusal says why a recovery keeps a job from applying the plan, if it does. A
// resolve skips the queue, so it may have been handled before an apply that was written
// earlier. It does not count for that apply.
func (p Plan) recoveryRefusal(job Job) Reason {
	switch {
	case p.Lost:
		return Reason{Cause: CausePlanLost}
	case p.MaybeApplied || job.Comment < p.ConfirmedBy:
		return Reason{Cause: CauseMaybeApplied}
	}
	return Reason{}
}

// confirmPlans handles a resolve for the plans that it selects and that are marked
// MaybeApplied. By writing it, a person confirms that they were never applied.
func (tx *txn) confirmPlans(job *Job) {
	for _, ws := range tx.WorkspacesOf(job.Pull) {
		switch {
		case ws.Plan == nil || !ws.Plan.MaybeApplied || !job.selects(ws.Project):
		case ws.Plan.Lost:
			job.Skipped = append(job.Skipped, Skip{ws.Project, Reason{Cause: CausePlanLost}})
		default:
			ws.Plan.MaybeApplied, ws.Plan.ConfirmedBy = false, job.Comment
			tx.putWorkspace(ws)
			job.Confirmed = append(job.Confirmed, ws.Project)
		}
	}
}
