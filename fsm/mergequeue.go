package fsm

import "slices"

// A forge's merge queue tests a commit of its own making, the group, which joins a pull request
// and all those ahead of it. The group's combined statuses follow from what those have done.

// QueuePlace is a pull request's place in a merge queue.
type QueuePlace struct {
	// Group is empty until the forge has made it, and where the forge needs no statuses on it.
	Group Commit `json:"group,omitempty"`
	// Ahead are the other pull requests in Group.
	Ahead []PullHead `json:"ahead,omitempty"`
	// AppliesOnMerge and NoEmptyStatus are as in JobOptions.
	AppliesOnMerge bool `json:"applies_on_merge,omitempty"`
	NoEmptyStatus  bool `json:"no_empty_status,omitempty"`
}

// PullHead is a pull request of a known repository, at one commit.
type PullHead struct {
	Number int64  `json:"number"`
	Head   Commit `json:"head"`
}

// QueuedPull is a pull request that was in a merge queue when the forge was last asked.
type QueuedPull struct {
	ID PullID `json:"id"`
	QueuePlace
	// Since is the first event that was queued after Atoll had added the pull request itself.
	// What is read from the forge for an earlier event may be older than that.
	Since EventID `json:"since,omitempty"`
}

var queuedPulls = newTable[QueuedPull]("queued_pulls")

// QueuedPull returns a pull request's place in a merge queue, if it has one.
func (v *View) QueuedPull(id PullID) (QueuedPull, bool) { return queuedPulls.get(v, pullKey(id)) }

// noteEnqueued records that an automerge has ended in a merge queue, and has the leader look there.
func (tx *txn) noteEnqueued(id PullID) {
	tx.enqueue(Event{Kind: EventPullChanged, Pull: id})
	q, _ := tx.QueuedPull(id)
	q.ID, q.Since = id, EventID(lastEvent.value(&tx.View))
	queuedPulls.put(tx, pullKey(id), q)
}

// noteQueuePlace records what the leader has read of a pull request's place, and tells one that has lost it.
func (tx *txn) noteQueuePlace(op Admit) {
	old, wasQueued := tx.QueuedPull(op.Pull)
	isQueued := op.Queue != nil && op.State.Open
	if !wasQueued && !isQueued || op.State.Open && op.Event < old.Since {
		return
	}
	// Once it is merged, the group is the merge commit, and has the statuses of that.
	if old.Group != "" && !op.State.Merged && (!isQueued || op.Queue.Group != old.Group) {
		for _, stage := range groupStages {
			s, _ := tx.Status(StatusRef{Pull: op.Pull, Commit: old.Group, Stage: stage})
			tx.failIfPending(s, CauseDequeued)
		}
	}
	if isQueued {
		// A leader may have died between adding it and recording that. Its merge must not add it again once it is thrown out.
		tx.dropMerges(op.Pull)
		queuedPulls.put(tx, pullKey(op.Pull), QueuedPull{ID: op.Pull, QueuePlace: *op.Queue, Since: old.Since})
		return
	}
	queuedPulls.delete(tx, pullKey(op.Pull))
	if pull, _ := tx.Pull(op.Pull); op.State.Open && (len(tx.AffectedBy(op.Pull)) > 0 || pull.Discovered == "") {
		request := Request{Verb: VerbMerge, Refusal: Reason{Cause: CauseDequeued, Text: op.Dequeued}}
		tx.finishAndComment(tx.newJob(QueuedEvent{Event: Event{Kind: EventPullChanged, Pull: op.Pull, Request: request}}))
	}
}

// Readiness counts, at each stage, the projects that a merge of one head would bring in.
type Readiness struct {
	Plan, Policy, Apply Counts
	// Known is set if Atoll has found that head's projects. Busy is set if it is about to learn more.
	Known, Busy bool
}

// MayMerge reports whether a merge would leave nothing unapplied, or to be applied without having been reviewed.
func (r Readiness) MayMerge() bool { return r.Known && r.Apply.Done == r.Apply.Total }

// Readiness judges a pull request's head. If the merge is what applies it, a plan that stands counts as an apply.
func (v *View) Readiness(id PullID, head Commit, appliesOnMerge bool) (r Readiness) {
	pull, _ := v.Pull(id)
	if pull.State.Merged {
		return Readiness{Known: true}
	}
	_, hasEvents := queue.first(v, pullKey(id), nil)
	_, unposted := v.NextMessage(id)
	// Where comments are silenced, a plan is shown by its status.
	unposted = unposted || appliesOnMerge && slices.ContainsFunc(v.DueStatuses(id), func(s Status) bool { return s.Project != Project{} })
	r.Known = pull.State.Open && pull.State.Head == head && pull.Discovered == head
	if r.Busy = pull.Job != 0 || hasEvents || unposted; !r.Known {
		return r
	}
	job := Job{Pull: id, State: pull.State}
	r.Plan, r.Policy, _ = v.countProjects(job)
	for _, p := range v.progressOf(job) {
		r.Apply.count(p.done() || appliesOnMerge && v.planStands(p), false)
	}
	return r
}

// planStands reports whether a merge would go on to apply the project.
func (v *View) planStands(p progress) bool {
	if p.ws == nil || p.ws.Partial || p.ws.Stale || p.whyOutstanding().IsSet() {
		return false
	}
	shown := p.ws.Plan != nil && !p.ws.Plan.MaybeApplied && (p.ws.Plan.Shown != 0 || !p.ws.Plan.ShownAt.IsZero())
	return p.ws.State == WorkspaceAwaiting || shown && blockingPolicy(p.ws.Verdicts) == ""
}

var groupStages = []Stage{StagePlan, StagePolicyCheck, StageApply}

// refreshGroups ends every command. It updates the statuses of the groups whose pull requests the command has touched.
func (tx *txn) refreshGroups() {
	if _, some := queuedPulls.first(&tx.View, nil, nil); !some {
		return
	}
	var repos []Repo
	touched := map[PullID]bool{}
	for _, c := range tx.changes {
		tx.touched = append(tx.touched, c.Pull)
	}
	for _, id := range tx.touched {
		if touched[id] = true; id.Number > 0 && !slices.Contains(repos, id.Repo) {
			repos = append(repos, id.Repo)
		}
	}
	for _, repo := range repos {
		for _, q := range queuedPulls.list(&tx.View, key{}.repo(repo)) {
			isTouched := func(p PullHead) bool { return touched[PullID{Repo: repo, Number: p.Number}] }
			if q.Group != "" && (touched[q.ID] || slices.ContainsFunc(q.Ahead, isTouched)) {
				tx.setGroupStatuses(q)
			}
		}
	}
}

// setGroupStatuses fails a group only for its own pull request. One ahead that is not done fails
// its own group, and the forge then makes the others anew. Until then they are pending.
func (tx *txn) setGroupStatuses(q QueuedPull) {
	pull, _ := tx.Pull(q.ID)
	members := []Readiness{tx.Readiness(q.ID, pull.State.Head, q.AppliesOnMerge)}
	for _, p := range q.Ahead {
		members = append(members, tx.Readiness(PullID{Repo: q.ID.Repo, Number: p.Number}, p.Head, q.AppliesOnMerge))
	}
	if q.NoEmptyStatus && !slices.ContainsFunc(members, func(r Readiness) bool { return r.Apply.Total > 0 }) {
		return
	}
	for i, stage := range groupStages {
		s := Status{StatusRef: StatusRef{Pull: q.ID, Commit: q.Group, Stage: stage}, State: StatusSuccess, Counts: &Counts{}}
		for place, r := range members {
			if q.AppliesOnMerge { // only the plan's status can be required then
				r.Plan = r.Apply
			}
			counts := []Counts{r.Plan, r.Policy, r.Apply}[i]
			if r.Known && counts.Done == counts.Total {
				s.Counts.Total, s.Counts.Done = s.Counts.Total+counts.Total, s.Counts.Done+counts.Done
				continue
			}
			s.State, s.Counts, s.Reason = StatusPending, nil, Reason{Cause: CauseNotDone, Pull: q.ID}
			if !r.Known {
				s.Reason.Cause = CauseNotPlanned
			}
			if place > 0 {
				s.Reason.Pull.Number = q.Ahead[place-1].Number
			} else if !r.Busy {
				s.State = StatusFailure
			}
			break
		}
		if s.State == StatusSuccess && stage == StageApply && q.AppliesOnMerge {
			s.Counts, s.Reason = nil, Reason{Cause: CauseAppliesOnMerge}
		}
		if old, _ := tx.Status(s.StatusRef); old.State != s.State || old.Reason != s.Reason {
			tx.setStatus(s)
		}
	}
}
