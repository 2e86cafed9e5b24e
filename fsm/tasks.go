package fsm

import (
	"slices"
	"time"
)

// OutboxTask is something besides a comment or a status that the leader is to do
// for a pull request. It is done at least once, or given up aloud.
type OutboxTask struct {
	ID   TaskID `json:"id"`
	Pull PullID `json:"pull"`
	// State is the pull request as the job had it, and User the job's.
	State   PullState `json:"state"`
	User    string    `json:"user,omitempty"`
	Created time.Time `json:"created"`

	// One of these is set.
	Merge  *MergeOptions `json:"merge,omitempty"`
	Notice *Notice       `json:"notice,omitempty"`
}

// Notice announces the end of an apply.
type Notice struct {
	Project   Project `json:"project"`
	Succeeded bool    `json:"succeeded,omitempty"`
}

// MergeMethod is how a forge joins a head to its base. The zero value leaves that to the forge.
type MergeMethod string

// The merge methods.
const (
	MergeCommit MergeMethod = "merge"
	MergeRebase MergeMethod = "rebase"
	MergeSquash MergeMethod = "squash"
)

// MergeOptions says how to merge.
type MergeOptions struct {
	Method       MergeMethod `json:"method,omitempty"`
	DeleteBranch bool        `json:"delete_branch,omitempty"`
}

// Automerge asks for a merge once the pull request is wholly applied.
type Automerge struct {
	MergeOptions
	// Changed are the projects that the pull request changes, planned or not.
	Changed []Project `json:"changed,omitempty"`
}

var tasks = newTable[OutboxTask]("errands")

const lastTask counter = "errand"

func (e OutboxTask) key() key { return pullKey(e.Pull).num(uint64(e.ID)) }

// Tasks lists a pull request's errands, oldest first.
func (v *View) Tasks(id PullID) []OutboxTask { return tasks.list(v, pullKey(id)) }

// PullsWithTasks lists the pull requests that have any.
func (v *View) PullsWithTasks() []PullID {
	return distinctPulls(v, tasks, func(e OutboxTask) PullID { return e.Pull })
}

func (tx *txn) addTask(job Job, e OutboxTask) {
	e.ID, e.Pull, e.State, e.User, e.Created = TaskID(lastTask.next(tx)), job.Pull, job.State, job.User, tx.now
	tasks.put(tx, e.key(), e)
	outboxDepth.add(tx, 1)
	tx.changed(Change{Topic: TopicTasks, Pull: e.Pull})
}

func (tx *txn) dropTask(e OutboxTask) {
	tasks.delete(tx, e.key())
	outboxDepth.add(tx, -1)
}

// wakeTasks follows whatever leaves a pull request's queue or outbox, for which a merge waits.
func (tx *txn) wakeTasks(id PullID) {
	if _, some := tasks.first(&tx.View, pullKey(id), nil); some {
		tx.changed(Change{Topic: TopicTasks, Pull: id})
	}
}

// dropMerges calls off the automerges that have yet to happen, and counts them.
func (tx *txn) dropMerges(id PullID) (n int) {
	for _, e := range tx.Tasks(id) {
		if e.Merge != nil {
			tx.dropTask(e)
			n++
		}
	}
	return n
}

// shouldAutomerge reports whether an apply job did something, did all of it, and
// left no project of the head unapplied.
func (tx *txn) shouldAutomerge(job Job, all []Run) bool {
	merge := job.Config.Automerge
	if merge == nil || job.NoAutomerge || job.KeepOpen || job.Stopped.Given() || len(all) < 2 ||
		slices.ContainsFunc(all, func(r Run) bool { return r.State != RunSucceeded || len(r.Rescued) > 0 }) {
		return false
	}
	done := map[Project]bool{}
	for _, ws := range tx.WorkspacesOf(job.Pull) {
		if done[ws.Project] = ws.isFor(job.State) && ws.done(); ws.isFor(job.State) && !ws.done() {
			return false
		}
	}
	return !slices.ContainsFunc(merge.Changed, func(p Project) bool { return !done[p] })
}

// TaskDone ends an errand. With an error, the pull request is told of a
// merge, and a notice is set aside.
type TaskDone struct {
	Pull  PullID `json:"pull"`
	ID    TaskID `json:"id"`
	Error string `json:"error,omitempty"`
}

func (TaskDone) name() string { return "errand_done" }

func (op TaskDone) apply(tx *txn) Result {
	e, ok := tasks.get(&tx.View, OutboxTask{Pull: op.Pull, ID: op.ID}.key())
	if !ok {
		return refused(NotFound, "there is no task %d in the outbox", op.ID)
	}
	tx.dropTask(e)
	switch {
	case op.Error == "":
	case e.Merge != nil:
		request := Request{Verb: VerbMerge, Refusal: Reason{Cause: CauseError, Text: op.Error}}
		tx.finishAndComment(tx.newJob(QueuedEvent{Event: Event{Kind: EventSync, Pull: e.Pull, Request: request}}))
	default:
		tx.putDeadLetter(DeadLetter{Pull: e.Pull, Error: op.Error, Task: &e})
	}
	return Result{}
}
