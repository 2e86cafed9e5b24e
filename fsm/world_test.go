package fsm

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// world is a state machine with everything around it: a forge, a leader and
// nodes. Every command that it proposes is checked against the invariants.
type world struct {
	t       testing.TB
	machine *Machine
	oracle
	// state is the machine's after the last entry.
	state state
	log   []Entry
	now   time.Time
	term  uint64

	forge       map[PullID]*forgePull
	lastComment CommentID
	// written is the last comment that a person wrote on each pull request.
	written map[PullID]Event
	// undelivered is the last comment whose webhook was lost.
	undelivered Event
	// given is the last assignment that each node was given for a run. It
	// stays after the leader has taken the run away.
	given map[Placement]Assignment
	// paused names the leader's loops that wait to be stepped: admit, post, send and tasks.
	paused map[string]bool
	// unchecked is set if commands may make no sense, so that the invariants need not hold.
	unchecked bool
	out       strings.Builder
	// deployment is set if the world has one. Its invariants then replace the oracle's.
	deployment *deployment
}

// forgePull is a pull request as its forge has it.
type forgePull struct {
	PullState
	// projects are those that it changes. With none listed, its config is broken.
	projects []Project
	behind   bool
	// config is the last line that set its configs.
	config   line
	statuses map[StatusRef]Status
	// replaced is the last status that another took the place of.
	replaced Status
	queue    *QueuePlace
}

var (
	testRepo = Repo{"forge.test", "ops/infra"}
	epoch    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

func newMachine(t testing.TB) *Machine {
	m, err := Open(filepath.Join(t.TempDir(), "state.db"))
	check(t, err)
	m.db.NoSync = true
	t.Cleanup(func() { check(t, m.Close()) })
	return m
}

func newWorld(t testing.TB) *world {
	w := &world{
		t: t, machine: newMachine(t), oracle: newOracle(), now: epoch, term: 1,
		forge: map[PullID]*forgePull{}, written: map[PullID]Event{}, given: map[Placement]Assignment{}, paused: map[string]bool{},
	}
	w.state = w.load()
	return w
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read[V any](w *world, fn func(*View) V) (value V) {
	check(w.t, w.machine.Read(func(v *View) { value = fn(v) }))
	return value
}

func (w *world) printf(format string, args ...any) { fmt.Fprintf(&w.out, format+"\n", args...) }

// propose logs op as a decision of the present leader.
func (w *world) propose(op Op) Result { return w.proposeIn(w.term, op) }

func (w *world) proposeIn(term uint64, op Op) Result {
	w.now = w.now.Add(300 * time.Millisecond)
	data, err := Command{Format: MaxFormat, Key: fmt.Sprint(len(w.log)), Time: w.now, Term: term, Op: op}.Encode()
	check(w.t, err)
	return w.append(data)
}

func (w *world) append(command []byte) Result {
	e := Entry{Index: uint64(len(w.log) + 1), Term: w.term, Command: command}
	w.log = append(w.log, e)
	out, changes, err := w.machine.Apply([]Entry{e})
	check(w.t, err)
	before := w.state
	w.state = w.load()
	if w.unchecked {
		return out[0]
	}
	judge := w.judge
	if w.deployment != nil {
		judge = w.deployment.judge
	}
	if err := judge(step{before, w.state, command, out[0], changes}); err != nil {
		w.t.Fatalf("%v\nafter %s", err, command)
	}
	if r := out[0].Refusal; r != nil {
		w.printf("refused as %s: %s", r.Code, r.Message)
	}
	return out[0]
}

func (w *world) pull(id PullID) *forgePull {
	if w.forge[id] == nil {
		w.forge[id] = &forgePull{PullState: PullState{BaseBranch: "main"}, statuses: map[StatusRef]Status{}}
	}
	return w.forge[id]
}

func (w *world) deliver(e Event) {
	if r := w.propose(Enqueue{[]Event{e}}); r.Refusal == nil && r.Queued == 0 {
		w.printf("duplicate")
	}
}

// lead runs the leader's loops that are not paused until they are idle.
func (w *world) lead() {
	for logged := -1; logged != len(w.log); {
		logged = len(w.log)
		for _, id := range w.state.busyPulls() {
			if !w.paused["admit"] {
				w.admit(id, Reason{})
			}
			if !w.paused["post"] {
				w.post(id)
			}
			if !w.paused["send"] {
				w.send(id, "")
			}
			if !w.paused["tasks"] {
				w.runTask(id, "")
			}
		}
	}
}

func (w *world) admit(id PullID, refusal Reason) {
	if events := w.state.admissible[id]; len(events) > 0 {
		e, _ := find(w.state.queue, func(e QueuedEvent) bool { return e.ID == events[0] })
		config := w.pull(id).config
		options := JobOptions{QuietIfEmpty: config.has("quiet"), NoEmptyStatus: config.has("quiet"), OwnedPolicySets: []string{e.User[:min(len(e.User), 1)]}}
		op := Admit{
			Pull: id, Event: e.ID, State: w.pull(id).PullState, Refusal: refusal, Options: options, Queue: w.pull(id).queue,
			Ignore: e.Kind == EventPullChanged && (config.has("no-autoplan") || refusal.Cause == CauseForbidden),
		}
		if w.deployment != nil {
			w.deployment.decide(&op, e)
		}
		w.propose(op)
	}
}

func (w *world) runTask(id PullID, failure string) {
	if e, ok := find(w.state.tasks, func(e OutboxTask) bool { return e.Pull == id }); ok {
		if e.Merge != nil {
			w.printf("%s merge %s", describePull(id), e.State.Head)
		} else {
			w.printf("%s notice of %s, succeeded: %t", describePull(id), describeProject(e.Notice.Project), e.Notice.Succeeded)
		}
		w.propose(TaskDone{Pull: id, ID: e.ID, Error: failure})
	}
}

func (w *world) nextMessage(id PullID) (Message, bool) {
	return find(w.state.messages, func(m Message) bool { return m.Pull == id })
}

func (w *world) post(id PullID) {
	if m, ok := w.nextMessage(id); ok {
		w.printf("%s", w.state.describeMessage(m))
		w.lastComment++
		w.propose(MessagePosted{m.Ref(), w.lastComment})
	}
}

func (w *world) send(id PullID, failure string) {
	for _, s := range w.state.due {
		if s.Pull == id {
			w.sendStatus(s, failure)
		}
	}
}

func (w *world) sendStatus(s Status, failure string) {
	if p := w.pull(s.Pull); failure != "" {
		delete(p.statuses, s.StatusRef) // nothing is promised of it
	} else {
		p.replaced, p.statuses[s.StatusRef] = p.statuses[s.StatusRef], s
	}
	w.propose(StatusSent{s.StatusRef, s.Revision, w.now, failure})
}

// assign gives a queued run to a node, and returns what that node takes to be
// its assignment.
func (w *world) assign(run Run, node NodeID) Assignment {
	p := Placement{run.ID, node}
	if run.State == RunQueued {
		if !slices.ContainsFunc(w.state.nodes, func(n Node) bool { return n.ID == node }) {
			w.propose(Register{Node: Node{ID: node, Name: string(node), Labels: Labels{"name=" + string(node)}}})
		}
		w.propose(Assign{Placements: []Placement{p}})
		w.given[p] = w.state.runs[run.ID].Assignment()
	}
	return Assignment{run.ID, w.given[p].Token}
}

func (w *world) start(run Run, node NodeID) bool {
	return w.propose(Start{Assignment: w.assign(run, node)}).Started
}

// outcome is a node's report of success. Callers alter it to simulate failures.
func (w *world) outcome(run Run) Outcome {
	o := Outcome{State: RunSucceeded, Output: Output{Log: BlobID(fmt.Sprint("log", run.ID%7))}}
	job, p := w.state.jobs[run.Job], w.pull(run.Pull)
	if run.Kind == RunPlan || len(job.Config.PostHooks) > 0 && run.Kind != RunPostHooks {
		o.Artifact.Bundle = Bundle{BlobID(fmt.Sprint("plan", run.ID)), []BlobID{"provider"}}
	}
	if run.Kind == RunPlan && p.config.has("keep") {
		o.Artifact.Reads = "reads"
	}
	o.Output.Summary.Partial = run.Kind == RunPlan && slices.Contains(job.Args, "-target")
	switch {
	case run.Kind == RunPlan && run.HasPolicies:
		findings := p.config.list("findings")
		o.Verdicts = []Verdict{{Set: "s", Passed: len(findings) == 0, Needed: int(cmp.Or(number(p.config.options["policy"]), 1))}}
		if p.config.has("sticky") {
			o.Verdicts[0].Items = findings
		}
	case run.Kind == RunPostHooks:
		o.Hooks = []HookResult{{Description: "post", Succeeded: true}}
	case w.deployment != nil:
	case run.Kind == RunDiscover && p.projects == nil:
		o.State, o.Error = RunFailed, "broken config"
	case run.Kind == RunDiscover:
		o.Targets, o.Config = p.discover(job)
		for i, t := range o.Targets {
			ws, _ := find(w.state.workspaces, func(ws Workspace) bool { return ws.Pull == job.Pull && ws.Project == t.Project })
			if ws.Former != nil && job.Trigger == EventPullChanged {
				o.Targets[i].Keep = ws.Former.Run
			}
		}
		if job.Pull.OnForge() {
			o.Impact = p.impact(job, read(w, func(v *View) []Affected { return v.AffectedBy(job.Pull) }))
		}
	}
	return o
}

// impact lists the changed and the deleted projects, with what is on record of them.
func (p *forgePull) impact(job Job, before []Affected) *Impact {
	impact := &Impact{}
	for i, project := range slices.Concat(p.projects, p.deleted()) {
		a, _ := find(before, func(a Affected) bool { return a.Project == project })
		if a.DeletedFrom = ""; i >= len(p.projects) {
			a.DeletedFrom = "base"
		} else if a.Head != job.State.Head {
			a.GivenUpBy = ""
		}
		a.Project, a.Head = project, job.State.Head
		impact.Projects = append(impact.Projects, a)
	}
	return impact
}

func (p *forgePull) deleted() (projects []Project) {
	for _, dir := range p.config.list("deleted") {
		projects = append(projects, parseProject(dir))
	}
	return projects
}

// discover returns what a discovery run would find in the pull request's configs.
func (p *forgePull) discover(job Job) (targets []Target, jobConfig JobConfig) {
	config, projects := p.config, p.projects
	jobConfig = JobConfig{
		Inputs: Inputs{Spec: BlobID(fmt.Sprint("spec", job.ID%3))}, Pinned: config.has("hooks"),
		Parallel: int(number(config.options["parallel"])), AbortOnFailure: config.has("abort"), Notify: config.has("notify"),
	}
	if jobConfig.Pinned {
		jobConfig.PostHooks = []string{"post"}
	}
	if job.Destroy {
		projects = slices.Concat(projects, p.deleted())
	}
	if job.Verb == VerbApply {
		if projects, jobConfig.Parallel = job.Projects, cmp.Or(jobConfig.Parallel, 1); config.has("automerge") {
			jobConfig.Automerge = &Automerge{Changed: p.projects}
		}
	}
	for _, project := range projects {
		t := Target{Project: project, Behind: p.behind}
		t.Stale, t.AbortsOnFailure = p.behind, job.Verb == VerbPlan && config.has("abort")
		t.Locking, t.HasPolicies, t.Silent = Locking(config.options["locks"]), config.options["policy"] != "", config.has("silent")
		if on := config.options["on"]; on != "" {
			t.Labels = Labels{"name=" + on}
		}
		if size := number(config.options["limit"]); size > 0 {
			t.Limits = map[string]int{"api": int(size)}
		}
		if slices.Contains(config.list("later"), project.Dir) {
			t.Group = 1
		}
		if dependant, on, _ := strings.Cut(config.options["depends"], ">"); dependant == project.Dir && job.Verb == VerbApply {
			t.Depth, t.DependsOn = 1, []Project{parseProject(on)}
		}
		if slices.Contains(config.list("unmet"), project.Dir) {
			t.Refusal = Reason{Cause: CauseRequirement, Text: "approved"}
		}
		for _, other := range p.projects {
			if other.Dir == project.Dir && other != project {
				t.Siblings = append(t.Siblings, other.Name)
			}
		}
		manual := job.Trigger == EventPullChanged && slices.Contains(config.list("manual"), project.Dir)
		if job.selects(project) && !manual && (job.Trigger != EventLockGranted || slices.Contains(job.Projects, project)) {
			targets = append(targets, t)
		}
	}
	slices.SortStableFunc(targets, func(a, b Target) int { return cmp.Or(a.Group-b.Group, a.Depth-b.Depth) })
	return targets, jobConfig
}

func (w *world) finish(run Run, held Assignment, o Outcome) {
	if w.deployment != nil {
		w.deployment.perform(run, &o)
	}
	w.propose(Finish{held, o})
}

// work executes the runs that it is allowed to, until there are none.
func (w *world) work(allowed func(Run) bool, alter func(Run, *Outcome)) {
	for {
		run, ok := find(w.state.runList, func(r Run) bool { return !r.State.Ended() && !r.Held && allowed(r) })
		if !ok {
			return
		}
		node := cmp.Or(run.Node, run.Pin, NodeID(strings.TrimPrefix(strings.Join(run.Labels, ""), "name=")), "a")
		if run.State == RunRunning || w.start(run, node) {
			o := w.outcome(run)
			alter(run, &o)
			w.finish(run, w.state.runs[run.ID].Assignment(), o)
		}
		if !w.state.runs[run.ID].State.Ended() {
			if w.unchecked {
				return
			}
			w.t.Fatalf("run %d cannot end:\n%.2000s", run.ID, &w.out)
		}
		w.lead()
	}
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	for read(w, func(v *View) bool { return v.ExpiryDue(w.now) }) {
		w.propose(Expire{})
	}
}

func find[V any](list []V, match func(V) bool) (value V, ok bool) {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i], true
	}
	return value, false
}
