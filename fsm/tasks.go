package fsm

import (
	"cmp"
	"slices"
	"time"
)

// OutboxTask is something besides a comment or a status that the leader is to do for a
// pull request: a merge or a notice. It is done at least once, or its failure is reported.
type OutboxTask struct {
	ID   TaskID `json:"id"`
	Pull PullID `json:"pull"`
	// State and User are copied from the job that added the task.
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

func (task OutboxTask) key() key { return pullKey(task.Pull).num(uint64(task.ID)) }

// Tasks lists a pull request's outbox tasks, oldest first.
func (v *View) Tasks(id PullID) []OutboxTask { return tasks.list(v, pullKey(id)) }

// PullsWithTasks lists the pull requests that have outbox tasks.
func (v *View) PullsWithTasks() []PullID {
	return distinctPulls(v, tasks, func(task OutboxTask) PullID { return task.Pull })
}

func (tx *txn) addTask(job Job, task OutboxTask) {
	task.ID, task.Pull, task.State, task.User, task.Created = TaskID(lastTask.next(tx)), job.Pull, job.State, job.User, tx.now
	tasks.put(tx, task.key(), task)
	outboxDepth.add(tx, 1)
	tx.changed(Change{Topic: TopicTasks, Pull: task.Pull})
}

func (tx *txn) dropTask(task OutboxTask) {
	tasks.delete(tx, task.key())
	outboxDepth.add(tx, -1)
}

// wakeTasks is called whenever something leaves a pull request's queue or outbox, because
// a merge waits for those.
func (tx *txn) wakeTasks(id PullID) {
	if _, some := tasks.first(&tx.View, pullKey(id), nil); some {
		tx.changed(Change{Topic: TopicTasks, Pull: id})
	}
}

// dropMerges cancels the automerges that have yet to happen, and counts them.
func (tx *txn) dropMerges(id PullID) (n int) {
	for _, task := range tx.Tasks(id) {
		if task.Merge != nil {
			tx.dropTask(task)
			n++
		}
	}
	return n
}

// automerge is set on an apply, and on a plan that follows one.
func (j Job) automerge() *Automerge { return cmp.Or(j.Config.Automerge, j.Rest.Automerge) }

// shouldAutomerge reports whether an apply command ends in a merge: it applied at least one
// project, all its runs succeeded, and no project of the head is left unapplied.
func (tx *txn) shouldAutomerge(job Job, all []Run) bool {
	merge := job.automerge()
	if merge == nil || job.NoAutomerge || job.KeepOpen || job.Stopped.IsSet() || len(all) < 2 ||
		slices.ContainsFunc(all, func(r Run) bool { return r.State != RunSucceeded || len(r.Rescued) > 0 }) {
		return false
	}
	done := map[Project]bool{}
	for _, p := range tx.progressOf(job) {
		if done[p.project] = true; !p.done() {
			return false
		}
	}
	return !slices.ContainsFunc(merge.Changed, func(p Project) bool { return !done[p] })
}

// TaskDone removes a task from the outbox. If Error is set, a failed merge is reported in
// a comment, and a failed notice becomes a dead letter.
type TaskDone struct {
	Pull  PullID `json:"pull"`
	ID    TaskID `json:"id"`
	Error string `json:"error,omitempty"`
	// Queued is set if the forge has put the pull request into a merge queue, instead of merging it.
	Queued bool `json:"queued,omitempty" format:"2"`
}

func (TaskDone) name() string { return "errand_done" }

func (op TaskDone) apply(tx *txn) Result {
	task, ok := tasks.get(&tx.View, OutboxTask{Pull: op.Pull, ID: op.ID}.key())
	if !ok {
		return refused(NotFound, "there is no task %d in the outbox", op.ID)
	}
	tx.dropTask(task)
	switch {
	case op.Queued:
		tx.noteEnqueued(op.Pull)
	case op.Error == "":
	case task.Merge != nil:
		request := Request{Verb: VerbMerge, Refusal: Reason{Cause: CauseError, Text: op.Error}}
		tx.finishAndComment(tx.newJob(QueuedEvent{Event: Event{Kind: EventPullChanged, Pull: task.Pull, Request: request}}))
	default:
		tx.putDeadLetter(DeadLetter{Pull: task.Pull, Error: op.Error, Task: &task})
	}
	return Result{}
}
