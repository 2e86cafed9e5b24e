package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/dispatch"
	"github.com/atoll/atoll/internal/report"
	"github.com/atoll/atoll/internal/runner"
	"github.com/atoll/atoll/store"
)

// why explains what a pull request is waiting for. It also works without a quorum,
// because a lost quorum is one of the possible reasons.
func (s *server) why(ctx context.Context, q *wire.Scope) (out wire.Why, err error) {
	if q.Repo == "" || q.Pull == 0 {
		return out, problem(http.StatusBadRequest, "name a pull request, with repo and pull")
	}
	if err := s.Store.Diverged(); err != nil {
		return out, problem(http.StatusServiceUnavailable, "%v: ask another node", err)
	}
	d := &diagnosis{grammar: s.Filter.Grammar}
	if err := s.read(ctx, func(*fsm.View) {}); errors.Is(err, store.ErrUnavailable) {
		d.add("The cluster has no quorum, so nothing new starts: %s. What follows may be out of date.", cmp.Or(s.Store.WhyNoLeader(), "the leader does not answer"))
	} else if err != nil {
		return out, err
	}
	if d.members, err = s.Store.Members(); err != nil {
		return out, err
	}
	var scope fsm.Scope
	failure := s.Store.View(func(v *fsm.View) {
		if scope, err = s.scope(v, *q); err == nil {
			d.View, d.pull = v, fsm.PullID(scope)
			d.examine(s.Filter.Allowlist.Allows(scope.Repo))
		}
	})
	return wire.Why{Subject: subject(fsm.PullID(scope)), Reasons: d.reasons}, cmp.Or(failure, err)
}

// diagnosis collects the reasons why one pull request is waiting.
type diagnosis struct {
	*fsm.View
	pull    fsm.PullID
	grammar comment.Parser
	members []store.Member
	reasons []string
}

func (d *diagnosis) add(format string, args ...any) {
	d.reasons = append(d.reasons, fmt.Sprintf(format, args...))
}

func (d *diagnosis) examine(allowed bool) {
	pull, known := d.Pull(d.pull)
	if !d.pull.OnForge() {
		d.examineRef(pull)
		return
	}
	before := len(d.reasons)
	d.outbox()
	if _, queued := d.QueuedPull(d.pull); queued {
		d.add("It is in the forge's merge queue, and keeps its locks until it is merged.")
	}
	d.events(pull)
	d.runs(pull.Job)
	d.workspaces()
	switch _, repoKnown := d.Repo(d.pull.Repo); {
	case len(d.reasons) > before:
	case !allowed:
		d.add("%s is not in --repo-allowlist.", d.pull.Repo)
	case !repoKnown:
		d.add("No webhook of %s has ever been accepted. Check the name, and on the forge the webhook's URL, secret and recent deliveries.", d.pull.Repo)
	case !known:
		d.add("Atoll has not heard of it, or it was closed over a week ago. A missed webhook is found within --catch-up-interval, or comment %s.", d.planComment())
	case !pull.State.Open:
		d.add("Nothing: it is closed.")
	default:
		d.lastJob(pull)
	}
}

// forgeErrors returns a sentence with a node's recent error from the pull request's
// forge, or "" if there is none.
func (d *diagnosis) forgeErrors() string {
	for _, m := range d.members {
		for line := range strings.Lines(m.ForgeErrors) {
			if m.Alive && strings.Contains(line, d.pull.Repo.Host) {
				return fmt.Sprintf(" Node %s got this error: %s", m.Name, strings.TrimSpace(line))
			}
		}
	}
	return ""
}

func (d *diagnosis) outbox() {
	if m, pending := d.NextMessage(d.pull); pending {
		d.add("The answer to job %d is ready, and the forge has not accepted it yet, or a rate limit holds it back.%s", m.Job, d.forgeErrors())
	} else if len(d.Tasks(d.pull)) > 0 {
		d.add("A merge or a notice is in the outbox.%s", d.forgeErrors())
	}
	for _, a := range d.DeadLetters(fsm.Page{Limit: maxScan, Reverse: true}).Items {
		if a.Pull == d.pull {
			d.add("Its %s was set aside (`atoll set-aside retry %d`): %s", deadLetterToWire(a).Kind, a.ID, a.Error)
			return
		}
	}
}

func (d *diagnosis) events(pull fsm.Pull) {
	for _, e := range d.Queue(fsm.Page{Limit: 5, Scope: fsm.Scope(d.pull)}).Items {
		what := "A push or another change"
		if e.Kind == fsm.EventLockGranted {
			what = "The plan that was waiting for a lock"
		} else if e.Request.Verb != "" {
			what = fmt.Sprintf("The %s of %s", e.Request.Verb, e.User)
		}
		switch {
		case !e.Examined:
			d.add("%s (event %d) waits for the forge to return the pull request's current state.%s", what, e.ID, d.forgeErrors())
		case pull.Job != 0:
			d.add("%s (event %d) waits for job %d to end.", what, e.ID, pull.Job)
		default:
			d.add("%s (event %d) waits for earlier events.", what, e.ID)
		}
	}
}

// projectGroups groups projects that have the same message, so that each message is given once.
type projectGroups struct {
	order    []string
	projects map[string][]string
}

func (g *projectGroups) add(what, project string) {
	if g.projects == nil {
		g.projects = map[string][]string{}
	}
	if g.projects[what] == nil {
		g.order = append(g.order, what)
	}
	g.projects[what] = append(g.projects[what], project)
}

func (g *projectGroups) addTo(d *diagnosis) {
	const maxNames = 3
	for _, what := range g.order {
		names := g.projects[what]
		if len(names) > maxNames+1 {
			names = append(names[:maxNames:maxNames], fmt.Sprintf("and %d more", len(names)-maxNames))
		}
		d.add("%s: %s.", strings.Join(names, ", "), what)
	}
}

func (d *diagnosis) runs(job fsm.JobID) {
	var g projectGroups
	for _, run := range d.RunsOf(job) {
		if name := fmt.Sprintf("%s (run %d)", run.Project, run.ID); !run.State.Ended() {
			if run.Project == (fsm.Project{}) {
				name = fmt.Sprintf("Job %d (run %d)", job, run.ID)
			}
			g.add(nameOfRun(run.Kind)+" "+d.describeRun(run), name)
		}
	}
	g.addTo(d)
}

// nameOfRun returns a run's kind as the subject of a sentence, such as "the apply".
func nameOfRun(kind fsm.RunKind) string {
	if kind == fsm.RunDiscover {
		return fmt.Sprintf("the %q run", runner.KindName(kind))
	}
	return "the " + runner.KindName(kind)
}

func (d *diagnosis) describeRun(run fsm.Run) string {
	switch {
	case run.Node != "" && !slices.ContainsFunc(d.members, func(m store.Member) bool { return m.ID == run.Node && m.Alive }):
		return "is on " + run.NodeName + ", which is down; the node counts as lost after --node-timeout"
	case run.State == fsm.RunRunning && run.Stop:
		return "is being stopped on " + run.NodeName
	case run.State == fsm.RunRunning:
		return "is running on " + run.NodeName
	case run.State == fsm.RunAssigned:
		return "is getting its checkout and tools on " + run.NodeName
	}
	return dispatch.WhyWaiting(d.View, d.members, run)
}

func (d *diagnosis) workspaces() {
	var g projectGroups
	for _, s := range report.Standings(d.View, d.grammar, d.pull) {
		g.add(s.Text, s.Project.String())
	}
	g.addTo(d)
}

// planComment is the comment that asks for a plan.
func (d *diagnosis) planComment() string {
	return "`" + d.grammar.Format(fsm.Request{Verb: fsm.VerbPlan}) + "`"
}

func (d *diagnosis) describe(why fsm.Reason) string {
	var in report.Situation
	if run, _ := d.Run(why.Run); run.InDoubt {
		in.InterruptedOn = run.NodeName
	}
	return report.Describe(why, in)
}

func (d *diagnosis) lastJob(pull fsm.Pull) {
	jobs := d.Jobs(fsm.Page{Limit: 1, Reverse: true, Scope: fsm.Scope(d.pull)}).Items
	if len(jobs) == 0 || jobs[0].State.Head != pull.State.Head {
		d.add("Nothing was planned for %s: autoplan is off for it, or it is a draft, a fork or on a branch that is not served. Comment %s to learn which.", pull.State.Head.Short(), d.planComment())
		return
	}
	job := jobs[0]
	why := cmp.Or(job.Refusal, job.Stopped)
	if runs := d.RunsOf(job.ID); len(runs) > 0 {
		why = cmp.Or(why, runs[0].Reason)
	}
	switch {
	case why.IsSet():
		d.add("Nothing. Its last command, %s (job %d), was not carried out: %s.", job.Verb, job.ID, strings.TrimRight(d.describe(why), ".\n"))
	case job.Verb == fsm.VerbPlan:
		d.add("Nothing: it changes no project. `atoll config check` shows how files select projects.")
	default:
		d.add("Nothing: it has no plan, and its last command was %s (job %d).", job.Verb, job.ID)
	}
}
