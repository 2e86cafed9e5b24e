package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"
)

// state is a copy of the tables, with lists in the order of their keys.
type state struct {
	// records counts each table's records.
	records map[string]int
	// digest covers all but the idempotency keys.
	digest uint64

	queue       []QueuedEvent
	admissible  map[PullID][]EventID
	pulls       map[PullID]Pull
	jobs        map[JobID]Job
	runs        map[RunID]Run
	runList     []Run
	indexes     map[string][]RunID
	locks       []Lock
	claims      map[string]claimRef
	guards      []Guard
	workspaces  []Workspace
	messages    []Message
	due, sent   []Status
	deadLetters []DeadLetter
	rescues     []Rescue
	tasks       []OutboxTask
	nodes       []Node
	blobs       []BlobRef
	blobCounts  map[string]blobCount
	counters    map[string]uint64
}

func (w *world) load() state {
	return read(w, func(v *View) state {
		s := state{
			records: map[string]int{}, admissible: map[PullID][]EventID{}, indexes: map[string][]RunID{},
			claims: map[string]claimRef{}, blobCounts: map[string]blobCount{}, counters: map[string]uint64{},
			pulls: map[PullID]Pull{}, jobs: map[JobID]Job{}, runs: map[RunID]Run{},
		}
		check(w.t, eachRecord(v.tx, func(r write) error {
			s.records[r.bucket]++
			if r.bucket == results.name || r.bucket == expiries.name {
				return nil
			}
			s.digest += r.sum()
			switch r.bucket {
			case queue.name:
				s.queue = append(s.queue, decoded(w, v, queue, r))
			case pulls.name:
				p := decoded(w, v, pulls, r)
				s.pulls[p.ID] = p
			case jobs.name:
				j := decoded(w, v, jobs, r)
				s.jobs[j.ID] = j
			case runs.name:
				run := decoded(w, v, runs, r)
				s.runs[run.ID], s.runList = run, append(s.runList, run)
			case jobRuns.name, openRuns.name, readyRuns.name, nodeRuns.name, limitRuns.name:
				s.indexes[r.bucket] = append(s.indexes[r.bucket], decoded(w, v, jobRuns, r))
			case locks.name:
				s.locks = append(s.locks, decoded(w, v, locks, r))
			case claims.name:
				s.claims[string(r.key)] = decoded(w, v, claims, r)
			case guards.name:
				s.guards = append(s.guards, decoded(w, v, guards, r))
			case workspaces.name:
				s.workspaces = append(s.workspaces, decoded(w, v, workspaces, r))
			case messages.name:
				s.messages = append(s.messages, decoded(w, v, messages, r))
			case dueStatuses.name:
				s.due = append(s.due, decoded(w, v, dueStatuses, r))
			case sentStatuses.name:
				s.sent = append(s.sent, decoded(w, v, sentStatuses, r))
			case deadLetters.name:
				s.deadLetters = append(s.deadLetters, decoded(w, v, deadLetters, r))
			case rescues.name:
				s.rescues = append(s.rescues, decoded(w, v, rescues, r))
			case tasks.name:
				s.tasks = append(s.tasks, decoded(w, v, tasks, r))
			case nodes.name:
				s.nodes = append(s.nodes, decoded(w, v, nodes, r))
			case blobOrder.name:
				s.blobs = append(s.blobs, decoded(w, v, blobOrder, r))
			case blobCounts.name:
				s.blobCounts[string(r.key)] = decoded(w, v, blobCounts, r)
			case counters.name:
				s.counters[string(r.key)] = decoded(w, v, counters, r)
			}
			return nil
		}))
		for _, id := range v.PullsWithEvents() {
			for _, e := range v.Admissible(id, MaxQueue) {
				s.admissible[id] = append(s.admissible[id], e.ID)
			}
		}
		return s
	})
}

// decoded caches decoded records. That saves most of the tests' time, since few records
// change in a step.
func decoded[V any](w *world, v *View, t table[V], r write) V {
	record, ok := w.decoded[string(r.value)].(V)
	if !ok {
		record = t.decode(v, r.value)
		w.decoded[string(r.value)] = record
	}
	return record
}

func (s state) tables() []string { return slices.Sorted(maps.Keys(s.records)) }

func (s state) status(ref StatusRef) (Status, bool) {
	return find(slices.Concat(s.due, s.sent), func(s Status) bool { return s.StatusRef == ref })
}

// busyPulls lists the pull requests that the leader has something to do for.
func (s state) busyPulls() []PullID {
	ids := slices.Collect(maps.Keys(s.admissible))
	for _, m := range s.messages {
		ids = append(ids, m.Pull)
	}
	for _, due := range s.due {
		ids = append(ids, due.Pull)
	}
	for _, e := range s.tasks {
		ids = append(ids, e.Pull)
	}
	slices.SortFunc(ids, func(a, b PullID) int { return cmp.Compare(a.Number, b.Number) })
	return slices.Compact(ids)
}

func (s state) holds(id PullID, p Project) bool {
	return slices.ContainsFunc(s.locks, func(l Lock) bool { return l.Owner.Pull == id && l.Resource.Project == p })
}

// step is one entry and what came of it.
type step struct {
	before, after state
	command       []byte
	result        Result
	changes       []Change
}

// oracle remembers the machine's earlier results, and checks that later ones are consistent with them.
type oracle struct {
	decoded   map[string]any
	results   map[string]Result
	lastToken Token
	// versions counts the changes of head, base branch and openness that were admitted.
	versions map[PullID]int
	admitted map[PullID]PullState
	// plans has every plan that was started, and applies those that may be running.
	plans   map[RunID]*planFacts
	applies map[RunID]Claim
	// unanswered counts each comment's times queued, less its answers.
	unanswered map[CommentID]int
	// affects is what each pull request was last found to affect, and settled has the projects
	// that were applied in full, planned without changes, or given up, and at which head.
	affects map[PullID][]Affected
	settled map[settlement]bool
}

type settlement struct {
	pull    PullID
	project Project
	// head is empty for a deleted project, which stays settled across pushes.
	head Commit
}

type planFacts struct {
	version int
	shown   CommentID
	shownAt time.Time
	used    bool
	partial bool
	// maybeApplied is set from a recovery until a resolve names the plan.
	maybeApplied bool
}

func newOracle() oracle {
	return oracle{
		decoded: map[string]any{}, results: map[string]Result{}, versions: map[PullID]int{}, admitted: map[PullID]PullState{},
		plans: map[RunID]*planFacts{}, applies: map[RunID]Claim{}, unanswered: map[CommentID]int{},
		affects: map[PullID][]Affected{}, settled: map[settlement]bool{},
	}
}

// violations collects the invariants that do not hold.
type violations []error

func (v *violations) unless(holds bool, format string, args ...any) {
	if !holds {
		*v = append(*v, fmt.Errorf(format, args...))
	}
}

func withoutMessage(r Result) Result {
	if r.Refusal != nil {
		r.Refusal = &Refusal{Code: r.Refusal.Code}
	}
	return r
}

func (o *oracle) judge(s step) error {
	var v violations
	c, err := DecodeCommand(s.command)
	first, retried := o.results[c.Key]
	switch {
	case err != nil:
		v.unless(s.result.Refusal != nil, "garbage was accepted")
	case retried:
		v.unless(reflect.DeepEqual(withoutMessage(s.result), withoutMessage(first)), "a retry got %+v, and the first try %+v", s.result, first)
	default:
		o.results[c.Key] = s.result
	}
	if retried || s.result.Refusal != nil {
		v.unless(s.before.digest == s.after.digest && len(s.changes) == 0, "a refused or repeated command changed something")
		return errors.Join(v...)
	}
	o.follow(&v, s, c.Op)
	o.followKept(&v, s, c.Op)
	o.greenMeansDone(&v, s, c.Op)
	o.oneHolder(&v, s)
	o.guardsCoverApplies(&v, s.after)
	for _, ws := range s.after.workspaces {
		v.unless(ws.Plan == nil || o.plans[ws.Plan.Run].version == o.versions[ws.Pull], "Apply what was reviewed: %s keeps a plan of an earlier change", ws.Pull)
	}
	s.after.oneJobPerPull(&v)
	s.after.recount(&v)
	s.wakesWatchers(&v)
	return errors.Join(v...)
}

// followKept takes a kept plan for a new one, which has yet to be shown. Only an unused plan that the runner has named may be kept.
func (o *oracle) followKept(v *violations, s step, op Op) {
	for _, run := range s.after.runList {
		if run.Kept == nil || o.plans[run.ID] != nil {
			continue
		}
		finish, _ := op.(Finish)
		target, _ := find(finish.Outcome.Targets, func(t Target) bool { return t.Project == run.Project })
		former := cmp.Or(o.plans[target.Keep], &planFacts{used: true})
		v.unless(!former.used && !former.maybeApplied, "Apply what was reviewed: run %d keeps plan %d, which may have been used", run.ID, target.Keep)
		former.used, o.plans[run.ID] = true, &planFacts{version: o.versions[run.Pull], partial: former.partial}
		if summary := run.Output.Summary; summary.NoChanges && !summary.Partial && !run.Stale {
			o.settled[settlement{run.Pull, run.Project, s.after.jobs[run.Job].State.Head}] = true
		}
	}
}

// greenMeansDone checks each apply status that turns green, and each merge that is asked for.
func (o *oracle) greenMeansDone(v *violations, s step, op Op) {
	settle := func(job Job, p Project) {
		o.settled[settlement{job.Pull, p, job.State.Head}], o.settled[settlement{job.Pull, p, ""}] = true, true
	}
	if finish, ok := op.(Finish); ok && s.after.runs[finish.Run].State == RunSucceeded {
		run, summary := s.after.runs[finish.Run], finish.Outcome.Output.Summary
		if run.Kind == RunPlan {
			o.plans[run.ID].partial = summary.Partial
		} else if finish.Outcome.Impact != nil {
			o.affects[run.Pull] = finish.Outcome.Impact.Projects
		}
		if run.Kind == RunPlan && summary.NoChanges && !summary.Partial && !run.Stale || run.Kind == RunApply && !o.plans[run.Plan].partial {
			settle(s.after.jobs[run.Job], run.Project)
		}
	}
	last := s.after.jobs[JobID(s.after.counters[string(strKey(lastJob))])]
	for _, p := range last.GivenUp {
		settle(last, p)
	}
	allSettled := func(what string, id PullID, head Commit) {
		for _, a := range o.affects[id] {
			at := head
			if a.DeletedFrom != "" {
				at = ""
			}
			v.unless(o.settled[settlement{id, a.Project, at}], "Green means done: %s of %s at %s, without %s", what, id, head, a.Project)
		}
	}
	for _, status := range s.after.due {
		if old, _ := s.before.status(status.StatusRef); status.Stage == StageApply && status.Counts != nil && status.State == StatusSuccess && old.State != StatusSuccess {
			allSettled("a green status", status.Pull, status.Commit)
		}
	}
	for _, task := range s.after.tasks {
		if task.Merge != nil && !slices.ContainsFunc(s.before.tasks, func(old OutboxTask) bool { return old.ID == task.ID }) {
			allSettled("a merge", task.Pull, task.State.Head)
		}
	}
}

// follow updates the oracle after an accepted command, and checks each apply that is allowed to start.
func (o *oracle) follow(v *violations, s step, op Op) {
	switch op := op.(type) {
	case Enqueue:
		for _, e := range s.after.queue {
			if e.Kind == EventComment && uint64(e.ID) > s.before.counters[string(strKey(lastEvent))] {
				o.unanswered[e.Comment]++
			}
		}
	case Admit:
		e, _ := find(s.before.queue, func(e QueuedEvent) bool { return e.ID == op.Event })
		if old := o.admitted[op.Pull]; e.Kind != EventDenied && (old.Open != op.State.Open || old.Head != op.State.Head || old.BaseBranch != op.State.BaseBranch) {
			o.versions[op.Pull]++
			o.admitted[op.Pull] = op.State
		}
		for _, p := range s.after.jobs[JobID(s.after.counters[string(strKey(lastJob))])].Confirmed {
			if ws, _ := find(s.after.workspaces, func(ws Workspace) bool { return ws.Pull == op.Pull && ws.Project == p }); ws.Plan != nil && e.Request.Verb == VerbResolve {
				o.plans[ws.Plan.Run].maybeApplied = false
			}
		}
	case Recover:
		for _, ws := range s.before.workspaces {
			if ws.Plan != nil {
				o.plans[ws.Plan.Run].maybeApplied = true
			}
		}
		v.unless(!slices.ContainsFunc(s.after.runList, func(r Run) bool { return r.Kind.Mutates() && !r.State.Ended() }), "an apply outlives a recovery")
		v.unless(!slices.ContainsFunc(s.after.queue, func(e QueuedEvent) bool { return e.Request.Verb.RunKind().Mutates() }), "a waiting apply outlives a recovery")
	case MessagePosted:
		m, _ := find(s.before.messages, func(m Message) bool { return m.ID == op.ID })
		for _, run := range s.before.runList {
			if run.Job == m.Job && run.Kind == RunPlan && run.State == RunSucceeded && !run.Hidden() {
				o.plans[run.ID].shown = op.Comment
			}
		}
	case StatusSent:
		status, _ := s.before.status(op.StatusRef)
		if plan := o.plans[status.Run]; plan != nil && status.State == StatusSuccess && op.Error == "" && s.before.runs[status.Run].Silent && plan.shownAt.IsZero() {
			plan.shownAt = op.At
		}
	case Finish:
		delete(o.applies, op.Run)
	case Start:
		run := s.before.runs[op.Run]
		v.unless(run.Token == op.Token && run.State == RunAssigned, "Leader dispatches: run %d started without its assignment", run.ID)
		if s.result.Started && run.Kind == RunPlan {
			o.plans[run.ID] = &planFacts{version: o.versions[run.Pull]}
		} else if s.result.Started && run.Kind.Mutates() {
			o.startMutation(v, s, run)
		}
	}
	for _, e := range s.after.tasks {
		for _, ws := range s.after.workspaces {
			v.unless(e.Merge == nil || ws.Pull != e.Pull || !ws.isFor(e.State) || ws.done(), "%s is to be merged with %s unapplied", e.Pull, ws.Project)
		}
		v.unless(e.Merge == nil || e.State.SameChange(o.admitted[e.Pull]), "%s is to be merged at an old head", e.Pull)
	}
	for _, job := range s.after.jobs {
		// Silence that the configs ask for is an answer too.
		silenced := job.QuietIfEmpty || slices.ContainsFunc(s.after.runList, func(r Run) bool { return r.Job == job.ID && r.Silent })
		if o.unanswered[job.Comment] > 0 && !job.Finished.IsZero() && silenced && !slices.ContainsFunc(s.after.messages, func(m Message) bool { return m.Job == job.ID }) {
			if old, known := s.before.jobs[job.ID]; !known || old.Finished.IsZero() {
				o.unanswered[job.Comment]--
			}
		}
	}
	for _, m := range s.after.messages {
		if job := s.after.jobs[m.Job]; uint64(m.ID) > s.before.counters[string(strKey(lastMessage))] && m.Run == 0 && job.Trigger == EventComment {
			o.unanswered[job.Comment]--
			v.unless(o.unanswered[job.Comment] >= 0, "Always an answer: comment %d has two", job.Comment)
		}
	}
}

func (o *oracle) startMutation(v *violations, s step, run Run) {
	job, claim := s.before.jobs[run.Job], Workspace{Pull: run.Pull, Project: run.Project, ProjectSettings: run.ProjectSettings}.claim()
	v.unless(run.Locking == LockNever || s.after.holds(run.Pull, run.Project), "One holder: run %d changes a project without its lock", run.ID)
	v.unless(s.before.records[applyLock.name] == 0, "run %d started under the global apply lock", run.ID)
	if run.Kind == RunApply {
		plan := o.plans[run.Plan]
		ws, _ := find(s.before.workspaces, func(ws Workspace) bool { return ws.Pull == run.Pull && ws.Project == run.Project })
		shown := plan.shown != 0 && plan.shown < job.Comment || !plan.shownAt.IsZero() && plan.shownAt.Before(job.Written)
		v.unless(!plan.used, "Apply at most once: plan %d started a second apply", run.Plan)
		v.unless(!plan.maybeApplied, "Apply at most once: plan %d is applied while in doubt", run.Plan)
		v.unless(shown, "Apply what was reviewed: plan %d was not shown before the command", run.Plan)
		v.unless(plan.version == o.versions[run.Pull] && o.admitted[run.Pull].Open, "Apply what was reviewed: plan %d is of an earlier change", run.Plan)
		v.unless(!run.HasPolicies || blockingPolicy(ws.Verdicts) == "", "run %d applies against policy", run.ID)
		plan.used, claim = true, ws.claim()
	}
	for id, other := range o.applies {
		v.unless(!conflict(claim, other), "Apply at most once: run %d started while run %d may be running", run.ID, id)
	}
	o.applies[run.ID] = claim
}

func conflict(a, b Claim) bool {
	x, y := a.Resource, b.Resource
	bothListed := x.Project.Name != y.Project.Name && slices.Contains(a.Siblings, y.Project.Name) && slices.Contains(b.Siblings, x.Project.Name)
	x.Project.Name, y.Project.Name = "", ""
	return x == y && !bothListed
}

func (o *oracle) guardsCoverApplies(v *violations, s state) {
	maps.DeleteFunc(o.applies, func(id RunID, _ Claim) bool { return s.runs[id].ResolvedBy != "" })
	v.unless(len(s.guards) == len(o.applies), "Apply at most once: %d guards for %d applies", len(s.guards), len(o.applies))
	for _, g := range s.guards {
		_, live := o.applies[g.Run]
		v.unless(live, "the guard of run %d outlives it", g.Run)
	}
}

func (o *oracle) oneHolder(v *violations, s step) {
	type party struct {
		Owner
		Resource
	}
	inLine := func(l Lock) (line []party) {
		for _, c := range append([]Claim{l.Claim}, l.Waiters...) {
			line = append(line, party{c.Owner, c.Resource})
		}
		return line
	}
	floor, wantClaims := o.lastToken, map[string]claimRef{}
	issued := func(token, old Token) {
		v.unless(token == old || token > floor, "One holder: token %d follows %d", token, floor)
		o.lastToken = max(o.lastToken, token)
	}
	for _, run := range s.after.runList {
		if run.Token != 0 {
			issued(run.Token, s.before.runs[run.ID].Token)
		}
	}
	for i, l := range s.after.locks {
		for _, other := range s.after.locks[:i] {
			v.unless(l.Owner == other.Owner || !conflict(l.Claim, other.Claim), "One holder: %s, and %s", describeLock(l), describeLock(other))
		}
		for _, c := range l.Waiters {
			v.unless(c.Owner != l.Owner && conflict(c, l.Claim), "%s waits for nothing", describeOwner(c.Owner))
		}
		old, _ := find(s.before.locks, func(old Lock) bool { return old.Resource == l.Resource })
		issued(l.Token, old.Token)
		v.unless(l.Owner == old.Owner || l.Token != old.Token, "One holder: token %d changed hands", l.Token)
		var places []int
		for _, p := range inLine(l) {
			wantClaims[string(claimKey(p.Owner, p.Resource))] = claimRef{p.Resource, l.Resource}
			if place := slices.Index(inLine(old), p); place >= 0 {
				places = append(places, place)
			} else {
				places = append(places, MaxQueue)
			}
		}
		// Where names differ, one who is served may move to another name's line.
		v.unless(slices.IsSorted(places) || l.Resource.Project.Name != "", "One holder: %s became %s", describeLock(old), describeLock(l))
	}
	v.unless(maps.Equal(wantClaims, s.after.claims), "the claims are %v, want %v", s.after.claims, wantClaims)
	for _, l := range s.before.locks {
		if id := l.Owner.Pull; l.Applied && !s.after.holds(id, l.Resource.Project) {
			last := s.after.jobs[JobID(s.before.counters[string(strKey(lastJob))]+1)]
			v.unless(!s.after.pulls[id].State.Open || last.Verb == VerbUnlock && last.Pull == id, "%s was freed by neither close nor unlock", describeLock(l))
		}
	}
}

func (s state) oneJobPerPull(v *violations) {
	moving := map[JobID]bool{}
	for _, run := range s.runList {
		v.unless(run.State.Ended() || s.pulls[run.Pull].Job == run.Job, "run %d outlives its job", run.ID)
		moving[run.Job] = moving[run.Job] || !run.State.Ended() && !run.Held
	}
	for _, job := range s.jobs {
		v.unless(job.Finished.IsZero() == (s.pulls[job.Pull].Job == job.ID), "job %d is unfinished but not its pull request's, or the reverse", job.ID)
		v.unless(job.Finished.IsZero() == moving[job.ID], "job %d is unfinished but has no run to wait for, or the reverse", job.ID)
	}
	for _, m := range s.messages {
		v.unless(s.jobs[m.Job].Pull == m.Pull, "message %d has lost its job", m.ID)
	}
}

// recount recomputes the indexes, the counters and the references.
func (s state) recount(v *violations) {
	for index, belongs := range map[string]func(Run) bool{
		jobRuns.name:   func(Run) bool { return true },
		openRuns.name:  func(r Run) bool { return !r.State.Ended() },
		readyRuns.name: func(r Run) bool { return r.State == RunQueued && !r.Held },
		nodeRuns.name:  func(r Run) bool { return r.State == RunAssigned || r.State == RunRunning || r.InDoubt },
		limitRuns.name: func(r Run) bool {
			return (r.State == RunAssigned || r.State == RunRunning || r.InDoubt) && len(r.Limits) > 0
		},
	} {
		var want []RunID
		for _, run := range s.runList {
			if belongs(run) {
				want = append(want, run.ID)
			}
		}
		v.unless(slices.Equal(slices.Sorted(slices.Values(s.indexes[index])), want), "%s has %v, want %v", index, s.indexes[index], want)
	}
	for c, want := range map[counter]int{
		queueDepth: len(s.queue), outboxDepth: len(s.messages) + len(s.due) + len(s.tasks), deadLetterCount: len(s.deadLetters), rescueCount: len(s.rescues),
	} {
		v.unless(s.counters[string(strKey(c))] == uint64(want), "%s is not %d", c, want)
	}
	for _, due := range s.due {
		v.unless(!slices.ContainsFunc(s.sent, func(s Status) bool { return s.StatusRef == due.StatusRef }), "%v is both due and sent", due.StatusRef)
	}
	refs := map[BlobID]int{}
	for _, run := range s.runList {
		for _, id := range run.blobs() {
			refs[id]++
		}
		v.unless(len(run.FilesForPostHooks) == 0 || s.jobs[run.Job].Finished.IsZero(), "run %d keeps files for hooks that have run", run.ID)
	}
	for _, job := range s.jobs {
		for _, id := range job.Config.Inputs.blobs() {
			refs[id]++
		}
	}
	for _, ws := range s.workspaces {
		v.unless((ws.Plan != nil) == (ws.State == WorkspacePlanned), "a workspace is %s with plan %v", ws.State, ws.Plan)
		v.unless(ws.Plan == nil || ws.Locking != LockOnPlan || s.holds(ws.Pull, ws.Project), "One holder: %s has a plan without its lock", ws.Pull)
		for _, id := range ws.blobs() {
			refs[id]++
		}
	}
	for _, r := range s.rescues {
		refs[r.Blob]++
	}
	delete(refs, "")
	v.unless(len(s.blobs) == len(refs) && len(s.blobCounts) == len(refs), "the blobs are %v, want %v", s.blobs, refs)
	for _, b := range s.blobs {
		v.unless(s.blobCounts[string(strKey(b.ID))] == blobCount{b.Seq, refs[b.ID]}, "blob %s does not count its %d references", b.ID, refs[b.ID])
	}
}

// wakesWatchers checks that no new work goes unannounced, since nothing polls.
func (s step) wakesWatchers(v *violations) {
	announced := func(c Change) { v.unless(slices.Contains(s.changes, c), "%+v was not announced", c) }
	for id, events := range s.after.admissible {
		if slices.ContainsFunc(events, func(e EventID) bool { return !slices.Contains(s.before.admissible[id], e) }) {
			announced(Change{Topic: TopicQueue, Pull: id})
		}
	}
	for _, m := range s.after.messages {
		if !slices.ContainsFunc(s.before.messages, func(old Message) bool { return old.ID == m.ID }) {
			announced(Change{Topic: TopicOutbox, Pull: m.Pull})
		}
	}
	for _, due := range s.after.due {
		if !slices.ContainsFunc(s.before.due, func(old Status) bool { return old.Revision == due.Revision }) {
			announced(Change{Topic: TopicOutbox, Pull: due.Pull})
		}
	}
	if len(s.after.tasks) > len(s.before.tasks) {
		v.unless(slices.ContainsFunc(s.changes, func(c Change) bool { return c.Topic == TopicTasks }), "an outbox task was not announced")
	}
	for _, run := range s.after.runList {
		if old := s.before.runs[run.ID]; run.State != old.State || run.Held != old.Held || run.Stop != old.Stop {
			announced(Change{Topic: TopicRuns})
		}
	}
}

// windDown lets all work end and checks what is promised of a cluster at rest.
// It then closes everything, and checks that time leaves nothing behind.
func (w *world) windDown() {
	var v violations
	ids := slices.SortedFunc(maps.Keys(w.forge), func(a, b PullID) int { return cmp.Compare(a.Number, b.Number) })
	clear(w.paused)
	w.run("thaw")
	rest := func(command string) {
		for _, id := range ids {
			w.run(fmt.Sprintln(command, id.Number))
		}
		w.run("work")
		w.atRest(&v)
	}
	rest("sync")
	rest("close")
	for _, g := range w.state.guards {
		w.propose(ResolveRun{g.Run, "operator"})
	}
	for _, r := range w.state.rescues {
		w.propose(DiscardRescue{r.ID})
	}
	for _, n := range w.state.nodes {
		w.propose(LoseNode{Node: n.ID, Loss: LossRemoved})
	}
	for len(w.state.locks) > 0 && len(v) == 0 {
		l := w.state.locks[0]
		v.unless(w.propose(ReleaseLease{LeaseGrant{l.Resource.Lease, l.Token}}).Refusal == nil, "%s at the end", describeLock(l))
	}
	for _, d := range []time.Duration{jobRetention, repoRetention} {
		w.wait(d)
	}
	left := slices.DeleteFunc(w.state.tables(), func(name string) bool {
		// The last Expire has an idempotency key of its own.
		return name == counters.name || (name == results.name || name == expiries.name) && w.state.records[name] == 1
	})
	v.unless(len(left) == 0, "after all retention, %v remain", left)
	check(w.t, errors.Join(v...))
}

func (w *world) atRest(v *violations) {
	s := w.state
	v.unless(len(s.queue) == 0, "No lost event: %v are stuck", s.queue)
	for id, n := range w.unanswered {
		v.unless(n == 0, "Always an answer: comment %d has none", id)
	}
	for _, l := range s.locks {
		for _, c := range append([]Claim{l.Claim}, l.Waiters...) {
			v.unless(c.Owner.Holder != "" || w.forge[c.Owner.Pull].Open, "%s, though %s is closed", describeLock(l), describeOwner(c.Owner))
		}
	}
	for _, ws := range s.workspaces {
		_, claimed := s.claims[string(claimKey(Owner{Pull: ws.Pull}, ws.resource()))]
		v.unless(w.forge[ws.Pull].Open && ws.State != WorkspacePlanning && ws.State != WorkspaceApplying, "%s is left %s", ws.Pull, ws.State)
		v.unless(ws.State != WorkspaceWaiting || claimed && !s.holds(ws.Pull, ws.Project), "%s waits for %s, but is not among the lock's waiters", ws.Pull, ws.Project)
	}
	for id, p := range w.forge {
		for _, status := range p.statuses {
			awaited := slices.ContainsFunc(s.workspaces, func(ws Workspace) bool {
				if ws.Pull != id || ws.Commit != status.Commit || ws.Commit != p.Head {
					return false
				}
				if status.Stage == StageApply { // a person's apply
					return status.Project == Project{} && (ws.State != WorkspaceApplied || ws.Partial)
				}
				return (status.Project == Project{} || status.Project == ws.Project) && (ws.State == WorkspaceWaiting || ws.State == WorkspaceBehind)
			})
			if status.Stage == StageApply && status.Counts != nil && p.Open && status.Commit == p.Head { // a person's plan, destroy or unlock
				awaited = awaited || len(read(w, func(v *View) []Skip { return v.Outstanding(id, p.PullState) })) > 0
			}
			v.unless(status.State != StatusPending || awaited, "Always an answer: %v is pending for nothing", status.StatusRef)
		}
	}
}
