package fsm

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// RunKind is what a run executes.
type RunKind string

// The kinds of run.
const (
	// RunDiscover lists the projects that a job is about.
	RunDiscover RunKind = "resolve"
	RunPlan     RunKind = "plan"
	RunApply    RunKind = "apply"
	RunImport   RunKind = "import"
	RunStateRm  RunKind = "state_rm"
	RunVersion  RunKind = "version"
	// RunForceUnlock releases the backend's state lock.
	RunForceUnlock RunKind = "force_unlock"
	// RunPostHooks ends a job that has post-workflow hooks.
	RunPostHooks RunKind = "post_hooks"
)

// Mutates reports whether a run of this kind changes infrastructure or state.
// Such a run starts at most once, under a guard, and only a person stops it.
func (k RunKind) Mutates() bool {
	return k == RunApply || k == RunImport || k == RunStateRm || k == RunForceUnlock
}

// RunState is where a run stands.
type RunState string

// The states of a run. The last four are final.
const (
	RunQueued RunState = "queued"
	// RunAssigned: a node is getting ready. Nothing has been executed.
	RunAssigned  RunState = "assigned"
	RunRunning   RunState = "running"
	RunSucceeded RunState = "succeeded"
	RunFailed    RunState = "failed"
	RunCancelled RunState = "cancelled"
	// RunInterrupted: an apply began, and Terraform was not seen to finish.
	RunInterrupted RunState = "interrupted"
)

// Ended reports whether s is a final state.
func (s RunState) Ended() bool { return s != RunQueued && s != RunAssigned && s != RunRunning }

// Run is one stage of one project, on one node at a time.
type Run struct {
	ID      RunID    `json:"id"`
	Job     JobID    `json:"job"`
	Kind    RunKind  `json:"kind"`
	Pull    PullID   `json:"pull"`
	Project Project  `json:"project,omitzero"`
	State   RunState `json:"state"`
	ProjectSettings
	// Urgent is set on the runs of a job that changes infrastructure, which are assigned first.
	Urgent bool `json:"urgent,omitempty"`
	// Background is set on the runs of a check for drift, which are assigned last, and keep no plan.
	Background bool `json:"background,omitempty"`
	// Reviewed is set on a plan that Atoll makes again. It is the list of changes of the plan before.
	Reviewed BlobID `json:"reviewed,omitempty"`
	// Pin is the only node that may have the run, if there is one.
	Pin NodeID `json:"pin,omitempty"`
	// Held keeps a queued run back until the job's earlier runs have ended.
	Held bool `json:"held,omitempty"`
	// Behind is set on a plan whose base branch has commits that touch the
	// project and that the head lacks.
	Behind bool `json:"behind,omitempty"`
	// Plan is the run whose plan an apply uses.
	Plan RunID `json:"plan,omitempty"`
	// Kept is set on a plan that was not executed, because an earlier one would come out the same.
	Kept *Origin `json:"kept,omitempty"`

	Node     NodeID `json:"node,omitempty"`
	NodeName string `json:"node_name,omitempty"`
	// Token fences the present assignment.
	Token Token `json:"token,omitempty"`
	// Attempt counts the committed starts. For an apply it never exceeds 1.
	Attempt int `json:"attempt,omitempty"`
	// Stop asks the node to interrupt the run.
	Stop bool `json:"stop,omitempty"`
	// StoppedBy is the user who cancelled this run alone, as opposed to its whole job.
	StoppedBy string `json:"stopped_by,omitempty"`
	// InDoubt is set while an interrupted apply may still be running on its
	// lost node. Its guard stays until this is cleared.
	InDoubt bool `json:"in_doubt,omitempty"`
	// HasOutcome is set once the node's own outcome is recorded.
	HasOutcome bool `json:"reported,omitempty"`
	// InterruptionComment is the comment that told the pull request that the run is in doubt.
	InterruptionComment CommentID `json:"told,omitempty"`
	// ResolvedBy is who confirmed that an apply in doubt is no longer running.
	ResolvedBy string `json:"resolved_by,omitempty"`

	Reason   Reason     `json:"reason,omitzero"`
	Note     string     `json:"note,omitempty"`
	Warnings string     `json:"remarks,omitempty"`
	Findings Findings   `json:"findings,omitzero"`
	Output   Output     `json:"output,omitzero"`
	Rescued  []RescueID `json:"rescued,omitempty"`
	// PartialLog is the start of an apply's log, until its node reports the whole.
	PartialLog BlobID `json:"partial_log,omitempty"`
	// Verdicts are a plan's policy results, as they were when the plan was made.
	Verdicts []Verdict `json:"verdicts,omitempty"`
	// FilesForPostHooks are the files that the run left in its checkout, as bundles to unpack in
	// order. They are kept until the job's post hooks have run.
	FilesForPostHooks []Bundle `json:"left,omitempty"`

	Created  time.Time `json:"created"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
}

// Hidden reports whether the run is left out of its job's comment. Whatever
// needs a person is shown even for a silenced project.
func (r Run) Hidden() bool {
	ordinary := r.State == RunSucceeded || r.State == RunFailed && r.Output.Log != ""
	return r.Silent && ordinary && len(r.Rescued) == 0 && r.Note == "" && !r.Stale && !r.Output.Summary.Partial && blockingPolicy(r.Verdicts) == ""
}

func (r Run) blobs() []BlobID {
	ids := append(r.Output.blobs(), r.PartialLog, r.Reviewed)
	for _, b := range r.FilesForPostHooks {
		ids = append(ids, b.Blobs()...)
	}
	return ids
}

// Output is what a run printed.
type Output struct {
	Summary Summary `json:"summary,omitzero"`
	// Shown is the part that goes into the comment, without colours.
	Shown BlobID `json:"shown,omitempty"`
	// Policies is what the policy checks printed.
	Policies BlobID `json:"policies,omitempty"`
	Log      BlobID `json:"log,omitempty"`
	// StateLock is the id of a backend's state lock that the run left behind, or was blocked by.
	StateLock string `json:"state_lock,omitempty"`
	// Destroyed names the first few resources that a plan destroys or replaces.
	Destroyed []Destroyed `json:"destroyed,omitempty" format:"2"`
	// Changes lists all of a plan's changes, without their values. A plan whose summary is unknown has none.
	Changes BlobID `json:"changes,omitempty" format:"2"`
	// Pattern is equal for plans that make the same changes, each in its own directory. It must not be shown.
	Pattern string `json:"pattern,omitempty" format:"2"`
	// Details has the same changes for a reviewer, with their attributes. Sensitive values are not in it.
	Details BlobID `json:"details,omitempty" format:"2"`
	// NewState is set on the first plan of a project whose state the cluster is going to keep.
	NewState StateName `json:"new_state,omitempty" format:"2"`
	// NewWorkspace is set if the run found no Terraform workspace of the project's, and made one.
	NewWorkspace bool `json:"new_workspace,omitempty" format:"2"`
}

// Destroyed is a resource that a plan destroys.
type Destroyed struct {
	Address  string `json:"address"`
	Replaced bool   `json:"replaced,omitempty"`
	// Dir is set if the run planned several directories, as Terragrunt can.
	Dir string `json:"dir,omitempty"`
}

func (o Output) blobs() []BlobID { return []BlobID{o.Shown, o.Policies, o.Log, o.Changes, o.Details} }

// Summary counts what a plan would do, or what an apply did.
type Summary struct {
	Add     int `json:"add,omitempty"`
	Change  int `json:"change,omitempty"`
	Destroy int `json:"destroy,omitempty"`
	Import  int `json:"import,omitempty"`
	Forget  int `json:"forget,omitempty"`
	// Move counts the resources that get a new address, Outputs the output values that
	// change, and Invoke the actions that are invoked.
	Move    int `json:"move,omitempty" format:"2"`
	Outputs int `json:"outputs,omitempty" format:"2"`
	Invoke  int `json:"invoke,omitempty" format:"2"`
	// Unknown is set if no plan could be read. The counts then mean nothing.
	Unknown bool `json:"unknown,omitempty" format:"2"`
	// NoChanges is set if the plan is known to be empty. Zero counts do not imply it.
	NoChanges bool `json:"no_changes,omitempty"`
	// Partial is set on a plan that leaves some resources out, as with -target or -exclude.
	Partial bool `json:"partial,omitempty" format:"2"`
}

var (
	runs = newTable[Run]("runs")

	// The indexes of runs, which putRun maintains.
	jobRuns   = newTable[RunID]("job_runs")
	openRuns  = newTable[RunID]("open_runs")
	readyRuns = newTable[RunID]("ready_runs")
	nodeRuns  = newTable[RunID]("node_runs")
	limitRuns = newTable[RunID]("limit_runs")
)

const lastRun counter = "run"

// readyPrefix sorts urgent runs before everything else and background runs after, and then by job.
func (r Run) readyPrefix() key {
	if r.Urgent {
		return idKey(uint64(0)).num(uint64(r.Job))
	}
	if r.Background {
		return idKey(uint64(2)).num(uint64(r.Job))
	}
	return idKey(uint64(1)).num(uint64(r.Job))
}

// indexes yields the index entries that r should have.
func (r Run) indexes(yield func(table[RunID], key) bool) {
	inJob := idKey(r.Job).num(uint64(r.ID))
	yield(jobRuns, inJob)
	if !r.State.Ended() {
		yield(openRuns, inJob)
	}
	if r.State == RunQueued && !r.Held {
		yield(readyRuns, r.readyPrefix().num(uint64(r.ID)))
	}
	if r.State == RunAssigned || r.State == RunRunning || r.InDoubt {
		yield(nodeRuns, strKey(r.Node).num(uint64(r.ID)))
		for _, limit := range slices.Sorted(maps.Keys(r.Limits)) {
			yield(limitRuns, strKey(limit).num(uint64(r.ID)))
		}
	}
}

// Run returns a run.
func (v *View) Run(id RunID) (Run, bool) { return runs.get(v, idKey(id)) }

// RunsOf lists a job's runs in order.
func (v *View) RunsOf(job JobID) []Run { return v.runsIn(jobRuns, idKey(job)) }

// RunsOn lists the runs that a node has yet to report on.
func (v *View) RunsOn(node NodeID) []Run { return v.runsIn(nodeRuns, strKey(node)) }

// PlacedRuns lists the runs that any node has yet to report on.
func (v *View) PlacedRuns() []Run { return v.runsIn(nodeRuns, nil) }

func (v *View) runsIn(index table[RunID], prefix key) (list []Run) {
	for _, id := range index.scan(v, prefix, nil) {
		run, _ := v.Run(id)
		list = append(list, run)
	}
	return list
}

// ReadyRuns yields, job by job, the runs that await a node: urgent ones first,
// and otherwise older jobs first. A job's runs are read only as they are asked for.
func (v *View) ReadyRuns() iter.Seq2[Run, iter.Seq[Run]] {
	return func(yield func(first Run, all iter.Seq[Run]) bool) {
		for id, ok := readyRuns.first(v, nil, nil); ok; {
			first, _ := v.Run(id)
			all := func(yield func(Run) bool) {
				for _, id := range readyRuns.scan(v, first.readyPrefix(), nil) {
					if run, _ := v.Run(id); !yield(run) {
						return
					}
				}
			}
			if !yield(first, all) {
				return
			}
			id, ok = readyRuns.first(v, nil, first.readyPrefix().past())
		}
	}
}

func (tx *txn) newRun(job Job, kind RunKind, p Project) Run {
	return Run{
		ID: RunID(lastRun.next(tx)), Job: job.ID, Kind: kind, Pull: job.Pull, Project: p, State: RunQueued,
		ProjectSettings: ProjectSettings{Labels: job.Labels}, Urgent: job.Verb.RunKind().Mutates(), Pin: job.Node, Created: tx.now,
		Background: !job.Rules().Keeps,
	}
}

func (tx *txn) putRun(r Run) {
	tx.refer(r.blobs(), 1)
	if old, ok := tx.Run(r.ID); ok {
		tx.unindexRun(old)
	} else {
		runHistory.add(tx, r.Pull, r.ID)
	}
	runs.put(tx, idKey(r.ID), r)
	for index, k := range r.indexes {
		index.put(tx, k, r.ID)
	}
	tx.changed(Change{Topic: TopicRuns})
}

func (tx *txn) deleteRun(r Run) {
	runs.delete(tx, idKey(r.ID))
	runHistory.drop(tx, r.Pull, r.ID)
	tx.unindexRun(r)
}

func (tx *txn) unindexRun(r Run) {
	for index, k := range r.indexes {
		index.delete(tx, k)
	}
	tx.refer(r.blobs(), -1)
}

// RunsBefore counts, up to limit, the runs of a job that come before this one.
func (v *View) RunsBefore(run Run, limit int) (n int) {
	for _, id := range jobRuns.scan(v, idKey(run.Job), nil) {
		if id == run.ID || n == limit {
			break
		}
		n++
	}
	return n
}
