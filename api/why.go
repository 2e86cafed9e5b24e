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
	"github.com/atoll/atoll/store"
)

// why also answers without a quorum, since that is one of the answers.
func (s *server) why(ctx context.Context, q *wire.Scope) (out wire.Why, err error) {
	if q.Repo == "" || q.Pull == 0 {
		return out, problem(http.StatusBadRequest, "name a pull request, with repo and pull")
	}
	d := &diagnosis{}
	if err := s.read(ctx, func(*fsm.View) {}); errors.Is(err, store.ErrUnavailable) {
		d.say("The cluster has no quorum, so nothing new starts: %s. What follows may be out of date.", cmp.Or(s.Store.WhyNoLeader(), "the leader does not answer"))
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

// diagnosis gathers what holds up one pull request.
type diagnosis struct {
	*fsm.View
	pull    fsm.PullID
	members []store.Member
	reasons []string
}

func (d *diagnosis) say(format string, args ...any) {
	d.reasons = append(d.reasons, fmt.Sprintf(format, args...))
}

func (d *diagnosis) examine(allowed bool) {
	pull, known := d.Pull(d.pull)
	if d.pull.IsRef() {
		d.examineRef(pull)
		return
	}
	before := len(d.reasons)
	d.outbox()
	d.events(pull)
	d.runs(pull.Job)
	d.workspaces(pull)
	switch _, heard := d.Repo(d.pull.Repo); {
	case len(d.reasons) > before:
	case !allowed:
		d.say("%s is not in --repo-allowlist.", d.pull.Repo)
	case !heard:
		d.say("No webhook of %s has ever been taken. Check the name, and on the forge the webhook's URL, secret and recent deliveries.", d.pull.Repo)
	case !known:
		d.say("Atoll has not heard of it, or it was closed over a week ago. A missed webhook is found within --catch-up-interval, or comment `atoll plan`.")
	case !pull.State.Open:
		d.say("Nothing: it is closed.")
	default:
		d.lastJob(pull)
	}
}

// troubles ends a sentence with what the nodes say of the forge.
func (d *diagnosis) troubles() string {
	for _, m := range d.members {
		for line := range strings.Lines(m.ForgeErrors) {
			if m.Alive && strings.Contains(line, d.pull.Repo.Host) {
				return fmt.Sprintf(" Node %s reports: %s", m.Name, strings.TrimSpace(line))
			}
		}
	}
	return ""
}

func (d *diagnosis) outbox() {
	if m, owed := d.NextMessage(d.pull); owed {
		d.say("The answer to job %d is ready, and the forge has yet to take it.%s", m.Job, d.troubles())
	} else if len(d.Tasks(d.pull)) > 0 {
		d.say("A merge or a notice is in the outbox.%s", d.troubles())
	}
	for _, a := range d.DeadLetters(fsm.Page{Limit: maxScan, Reverse: true}).Items {
		if a.Pull == d.pull {
			d.say("Its %s was set aside (`atoll set-aside retry %d`): %s", deadLetterToWire(a).Kind, a.ID, a.Error)
			return
		}
	}
}

func (d *diagnosis) events(pull fsm.Pull) {
	for _, e := range d.Queue(fsm.Page{Limit: 5, Scope: fsm.Scope(d.pull)}).Items {
		what := "A push or another change"
		if e.Kind == fsm.EventGrant {
			what = "The plan for a lock that came free"
		} else if e.Request.Verb != "" {
			what = fmt.Sprintf("The %s of %s", e.Request.Verb, e.User)
		}
		switch {
		case !e.Examined:
			d.say("%s (event %d) waits for the forge to say how the pull request stands.%s", what, e.ID, d.troubles())
		case pull.Job != 0:
			d.say("%s (event %d) waits for job %d to end.", what, e.ID, pull.Job)
		default:
			d.say("%s (event %d) waits for what came before it.", what, e.ID)
		}
	}
}

// group says each thing once, with the projects that it holds for.
type group struct {
	order    []string
	projects map[string][]string
}

func (g *group) add(what, project string) {
	if g.projects == nil {
		g.projects = map[string][]string{}
	}
	if g.projects[what] == nil {
		g.order = append(g.order, what)
	}
	g.projects[what] = append(g.projects[what], project)
}

func (g *group) tell(d *diagnosis) {
	const most = 3
	for _, what := range g.order {
		names := g.projects[what]
		if len(names) > most+1 {
			names = append(names[:most:most], fmt.Sprintf("and %d more", len(names)-most))
		}
		d.say("%s: %s.", strings.Join(names, ", "), what)
	}
}

func (d *diagnosis) runs(job fsm.JobID) {
	var g group
	for _, run := range d.RunsOf(job) {
		if name := fmt.Sprintf("%s (run %d)", run.Project, run.ID); !run.State.Ended() {
			if run.Project == (fsm.Project{}) {
				name = fmt.Sprintf("Job %d (run %d)", job, run.ID)
			}
			g.add(fmt.Sprintf("the %s %s", run.Kind, d.waitOf(run)), name)
		}
	}
	g.tell(d)
}

func (d *diagnosis) waitOf(run fsm.Run) string {
	able := slices.DeleteFunc(slices.Clone(d.members), func(m store.Member) bool { return !m.Alive || m.MaxRuns == 0 || !run.Accepts(m.Node) })
	switch {
	case run.Node != "" && !slices.ContainsFunc(d.members, func(m store.Member) bool { return m.ID == run.Node && m.Alive }):
		return "is on " + run.NodeName + ", which is down; it is given up on after --node-timeout"
	case run.State == fsm.RunRunning && run.Stop:
		return "is being stopped on " + run.NodeName
	case run.State == fsm.RunRunning:
		return "is running on " + run.NodeName
	case run.State == fsm.RunAssigned:
		return "is getting its checkout and tools on " + run.NodeName
	case run.Held:
		return "waits for the job's earlier projects"
	case run.Kind.Mutates() && d.HasPendingEvents(run.Pull):
		return "waits until the latest change has been looked at"
	case d.FullLimit(run) != "":
		return "waits for room under the limit " + d.FullLimit(run)
	case len(able) == 0 && len(run.Labels) > 0:
		return "waits for a node with the labels " + run.Labels.String()
	case !slices.ContainsFunc(able, func(m store.Member) bool { return m.Unschedulable == "" && d.Availability(m.Node).Allows(run) }):
		return "waits for a node: all that could take it are down, cordoned or short of disk"
	}
	return "waits for a free slot"
}

func (d *diagnosis) workspaces(pull fsm.Pull) {
	var g group
	for _, ws := range d.WorkspacesOf(d.pull) {
		if what := d.needOf(ws); what != "" && (pull.Job == 0 || ws.State == fsm.WorkspaceWaiting) {
			g.add(what, ws.Project.String())
		}
	}
	g.tell(d)
}

func (d *diagnosis) needOf(ws fsm.Workspace) string {
	switch why := d.Blocker(ws); why.Cause {
	case fsm.CauseGuarded:
		if run, _ := d.Run(why.Run); run.InDoubt {
			return fmt.Sprintf("apply %d of %s was interrupted and may still be running on %s; once it is surely dead, `atoll runs resolve %[1]d`", why.Run, why.Pull.Short(), run.NodeName)
		}
		return fmt.Sprintf("apply %d of %s is still running", why.Run, why.Pull.Short())
	case fsm.CauseLocked:
		if why.Place > 0 {
			return fmt.Sprintf("locked by %s, and this pull request is number %d in line", why.Pull.Short(), why.Place)
		}
		return "locked by " + why.Pull.Short()
	case fsm.CauseApplyLock:
		return "planned, but the global apply lock is set"
	case fsm.CausePolicy:
		return "the plan does not pass the policy set " + why.Text + ", and waits for a fix or for `atoll approve_policies`"
	}
	switch ws.State {
	case fsm.WorkspacePlanned:
		return "planned, and waits for someone to comment `atoll apply`"
	case fsm.WorkspaceBehind:
		return "waits for its branch to be updated from " + ws.BaseBranch
	case fsm.WorkspacePlanFailed, fsm.WorkspaceApplyFailed, fsm.WorkspaceInterrupted, fsm.WorkspaceOutdated, fsm.WorkspaceDiscarded:
		return strings.ReplaceAll(string(ws.State), "_", " ") + ", and waits for a push or for `atoll plan`"
	case fsm.WorkspaceApplied:
		return "applied, and keeps its lock until the merge"
	}
	return ""
}

func (d *diagnosis) lastJob(pull fsm.Pull) {
	jobs := d.Jobs(fsm.Page{Limit: 1, Reverse: true, Scope: fsm.Scope(d.pull)}).Items
	if len(jobs) == 0 || jobs[0].State.Head != pull.State.Head {
		d.say("Nothing was planned for %s: autoplan is off for it, or it is a draft, a fork or on a branch that is not served. Comment `atoll plan` to learn which.", pull.State.Head.Short())
		return
	}
	job := jobs[0]
	why := cmp.Or(job.Refusal, job.Stopped)
	if runs := d.RunsOf(job.ID); len(runs) > 0 {
		why = cmp.Or(why, runs[0].Reason)
	}
	switch {
	case why.Given():
		d.say("Nothing. Its last command, %s (job %d), was not done: %s", job.Verb, job.ID, strings.TrimSpace(strings.ReplaceAll(string(why.Cause), "_", " ")+". "+why.Text))
	case job.Verb == fsm.VerbPlan:
		d.say("Nothing: it changes no project. `atoll config check` shows how files select projects.")
	default:
		d.say("Nothing: it has no plan, and its last command was %s (job %d).", job.Verb, job.ID)
	}
}
