package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/report"
)

func findRun(v *fsm.View, id uint64) (fsm.Run, error) {
	run, ok := v.Run(fsm.RunID(id))
	return run, found(ok, "run", id)
}

func findJob(v *fsm.View, id uint64) (fsm.Job, error) {
	job, ok := v.Job(fsm.JobID(id))
	return job, found(ok, "job", id)
}

func (s *server) runRoutes() {
	onRun := func(op func(run fsm.RunID, user string) fsm.Op) func(context.Context, *byID) error {
		return func(ctx context.Context, in *byID) error {
			return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
				run, err := findRun(v, in.ID)
				return op(run.ID, callOf(ctx).name), auditEntryOn(ctx, run.Pull, "run "+id(run.ID)), err
			})
		}
	}
	handleRead(s, route{"GET /v1/runs", "list-runs", "List the runs of the last 30 days"}, s.listRuns)
	handleRead(s, route{"GET /v1/runs/{id}", "show-run", "Show a run"}, func(v *fsm.View, in *byID) (wire.Run, error) {
		run, err := findRun(v, in.ID)
		return runToWire(run), err
	})
	handleStream(s, byMethod, route{"GET /v1/runs/{id}/log", "show-log", "Read a run's log, or follow it"}, plainText, s.runLog)
	handleStream(s, byMethod, route{"GET /v1/runs/{id}/output", "show-output", "Read the part of a finished run's log that its comment shows"}, plainText,
		func(ctx context.Context, in *byID) (func(http.ResponseWriter), error) {
			return s.download(ctx, func(v *fsm.View) (fsm.BlobID, error) {
				run, err := findRun(v, in.ID)
				return run.Output.Shown, cmp.Or(err, found(run.Output.Shown != "", "output of run", in.ID))
			})
		})
	handleJSON(s, byMethod, route{"GET /v1/runs/{id}/changes", "show-changes", "List what a plan would change, with sensitive values masked"}, s.showChanges)
	handleJSON(s, byMethod, route{"GET /v1/runs/{id}/differences", "show-differences", "Say how a plan differs from another"}, s.showDifferences)
	handleAction(s, route{"POST /v1/runs/{id}/cancel", "cancel-run", "Stop a run; Terraform is interrupted once, and saves its state"},
		onRun(func(run fsm.RunID, user string) fsm.Op { return fsm.CancelRun{Run: run, User: user} }))
	handleAction(s, route{"POST /v1/runs/{id}/resolve", "resolve-run", "Confirm that an interrupted apply is dead"},
		onRun(func(run fsm.RunID, user string) fsm.Op { return fsm.ResolveRun{Run: run, User: user} }))

	handleList(s, route{"GET /v1/jobs", "list-jobs", "List the jobs of the last 30 days"}, (*fsm.View).Jobs, func(j fsm.Job) fsm.PullID { return j.Pull }, jobToWire)
	handleRead(s, route{"GET /v1/jobs/{id}", "show-job", "Show a job"}, func(v *fsm.View, in *byID) (wire.Job, error) {
		job, err := findJob(v, in.ID)
		return jobToWire(job), err
	})
	handleAction(s, route{"POST /v1/jobs/{id}/cancel", "cancel-job", "Stop a job and all its runs"}, func(ctx context.Context, in *byID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			job, err := findJob(v, in.ID)
			return fsm.CancelJob{Job: job.ID, User: callOf(ctx).name}, auditEntryOn(ctx, job.Pull, "job "+id(job.ID)), err
		})
	})
}

func (s *server) listRuns(v *fsm.View, q *wire.RunQuery) (wire.List[wire.Run], error) {
	read := v.Runs
	if q.Job != 0 {
		read = func(p fsm.Page) fsm.Listing[fsm.Run] { return v.JobRuns(fsm.JobID(q.Job), p) }
	} else if q.State == "open" || q.State != "" && q.State != "ended" && !fsm.RunState(q.State).Ended() {
		read = v.OpenRuns
	}
	return listOf(s, v, q.Query, read, func(scope fsm.Scope, r fsm.Run) bool {
		isRoutine := r.Kind == fsm.RunDiscover && r.State == fsm.RunSucceeded
		return (!q.Quiet || !isRoutine) && within(scope, r.Pull) && matches(q.Kind, string(r.Kind)) && matches(q.Node, r.NodeName) &&
			(q.Project == "" || r.Project != fsm.Project{} && slices.ContainsFunc(namesOf(r.Project), func(name string) bool { return contains(name, q.Project) })) &&
			(matches(q.State, stateOf(r)) || q.State == "open" && !r.State.Ended() || q.State == "ended" && r.State.Ended())
	}, runToWire)
}

func matches(filter, value string) bool { return filter == "" || filter == value }

func stateOf(r fsm.Run) string {
	if r.State == fsm.RunAssigned {
		return string(fsm.RunQueued)
	}
	return string(r.State)
}

func reasonText(why fsm.Reason, pull fsm.PullID) string {
	return report.Describe(why, report.Situation{Ref: !pull.OnForge()})
}

func runToWire(r fsm.Run) wire.Run {
	out := wire.Run{
		ID: id(r.ID), Job: id(r.Job), Kind: string(r.Kind), State: stateOf(r), Node: r.NodeName,
		Subject: subject(r.Pull), Project: wire.Project(r.Project), Attempt: r.Attempt, InDoubt: r.InDoubt,
		LogStored: r.Output.Log != "" || r.PartialLog != "",
		Cause:     string(r.Reason.Cause), Detail: r.Reason.Text, Note: r.Note, Created: r.Created, Started: r.Started, Finished: r.Finished,
		Reason: reasonText(r.Reason, r.Pull), Stopping: r.Stop && !r.State.Ended(), HasChanges: r.Output.Details != "",
	}
	if r.Kept != nil {
		out.KeptFrom = id(r.Kept.Run)
	}
	if r.State == fsm.RunSucceeded && (r.Kind == fsm.RunPlan || r.Kind == fsm.RunApply) {
		out.Summary = new(wire.Summary(r.Output.Summary))
	}
	return out
}

func jobToWire(j fsm.Job) wire.Job {
	why := cmp.Or(j.Refusal, j.Stopped)
	out := wire.Job{
		ID: id(j.ID), Subject: subject(j.Pull), Command: string(j.Verb), User: j.User, Commit: string(j.State.Head), State: "finished",
		Cause: string(why.Cause), Detail: why.Text, Reason: reasonText(why, j.Pull), Created: j.Created, Finished: j.Finished,
	}
	switch {
	case j.Finished.IsZero():
		out.State = "running"
	case j.Refusal.IsSet():
		out.State = "refused"
	case j.Stopped.IsSet():
		out.State = "stopped"
	}
	return out
}
