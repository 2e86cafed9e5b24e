package fsm

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata, for review")

// TestScenarios runs the scripts in testdata, whose README has the language.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	check(t, err)
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			want, err := os.ReadFile(path)
			check(t, err)
			w, cases := newWorld(t), strings.Split(strings.TrimSpace(string(want)), "\n\n")
			for i, c := range cases {
				if input, _, ok := strings.Cut(c, "\n----"); ok {
					cases[i] = strings.TrimSpace(input + "\n----\n" + w.run(input))
				}
			}
			if got := strings.Join(cases, "\n\n") + "\n"; *update {
				check(t, os.WriteFile(path, []byte(got), 0o644))
			} else if diff := gocmp.Diff(string(want), got); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
			w.windDown()
		})
	}
}

// run executes a script and returns what it printed.
func (w *world) run(script string) string {
	w.out.Reset()
	for text := range strings.Lines(script) {
		l := line{options: map[string]string{}}
		for _, word := range strings.Fields(text) {
			if name, value, ok := strings.Cut(word, "="); ok {
				l.options[name] = value
			} else {
				l.words = append(l.words, word)
			}
		}
		if len(l.words) > 0 && l.words[0] != "#" {
			w.do(l)
			w.lead()
		}
	}
	return w.out.String()
}

// line is a command, its operands, and options of the form name=value.
type line struct {
	words   []string
	options map[string]string
}

func (l line) word(i int) string    { return append(l.words, "", "", "")[i] }
func (l line) has(word string) bool { return slices.Contains(l.words, word) }
func (l line) list(option string) []string {
	return strings.FieldsFunc(l.options[option], func(r rune) bool { return r == ',' })
}
func (l line) pull() PullID { return PullID{testRepo, int64(number(l.word(1)))} }

func number(s string) uint64 {
	n, _ := strconv.ParseUint(s, 10, 64)
	return n
}

func parseProject(s string) Project {
	dir, name, _ := strings.Cut(s, ":")
	return Project{dir, DefaultWorkspace, name}
}

func (w *world) do(l line) {
	switch id := l.pull(); l.word(0) {
	case "open", "push", "close", "sync", "comment", "redeliver", "arrive", "denied":
		w.doAtForge(l)
	case "assign", "start", "give-back", "finish", "decline", "confirm-dead", "cancel-run":
		w.doToRun(l)
	case "acquire", "abandon", "renew", "release", "expire":
		w.doToLease(l)
	case "work":
		w.work(func(r Run) bool { return id.Number == 0 || r.Pull == id }, func(r Run, o *Outcome) {
			if o.Output.Summary.NoChanges = r.Kind == RunPlan && r.Project.Dir == l.options["unchanged"]; r.Project.Dir != "" && r.Project.Dir == l.options["fail"] {
				o.State = RunFailed
			}
		})
	case "discover":
		w.workDiscoveries(id)
	case "config":
		w.pull(id).config = l
	case "task":
		w.runTask(id, l.options["error"])
	case "relocate":
		job := w.state.jobs[w.state.pulls[id].Job]
		w.propose(UnpinJob{Job: job.ID, From: job.Node})
	case "freeze", "thaw":
		w.propose(SetApplyLock{Locked: l.word(0) == "freeze"})
	case "pause", "resume":
		for _, loop := range l.words[1:] {
			w.paused[loop] = l.word(0) == "pause"
		}
	case "admit":
		w.admit(id, Reason{Cause: Cause(l.options["refuse"])})
	case "dead-letter":
		if e, ok := find(w.state.queue, func(e QueuedEvent) bool { return e.Pull == id }); ok {
			w.propose(GiveUpEvent{Pull: id, Event: e.ID, Error: "boom", AssumeStop: true})
		}
	case "post":
		w.post(id)
	case "claim":
		m, _ := w.nextMessage(id)
		w.proposeIn(cmp.Or(number(l.options["term"]), w.term), ClaimMessage{MessageRef: m.Ref()})
	case "reject":
		m, _ := w.nextMessage(id)
		w.propose(MessageRefused{MessageRef: m.Ref(), Error: "forbidden"})
	case "send":
		if old := w.pull(id).replaced; !l.has("old") {
			w.send(id, l.options["error"])
		} else if _, known := w.state.status(old.StatusRef); known {
			w.sendStatus(old, "")
		}
	case "lose":
		w.propose(LoseNode{Node: NodeID(l.word(1)), Loss: Loss(cmp.Or(l.word(2), string(LossTimedOut)))})
	case "operator-unlock":
		w.propose(Unlock{Pull: id, Project: parseProject(l.word(2)), User: "operator"})
	case "operator-cancel":
		w.propose(CancelJob{Job: w.state.pulls[id].Job, User: "operator"})
	case "operator-drop":
		if e, ok := find(w.state.queue, func(e QueuedEvent) bool { return e.Pull == id }); ok {
			w.propose(DropEvent{Pull: id, Event: e.ID, User: "operator", Notice: l.options["notice"]})
		}
	case "discard":
		w.propose(DiscardRescue{RescueID(number(l.word(1)))})
	case "recover":
		w.now = w.now.Add(time.Second) // forges count whole seconds
		w.propose(Recover{Lost: []BlobID{BlobID(l.options["lost"])}})
	case "elect":
		w.term++
	case "wait":
		d, err := time.ParseDuration(l.word(1))
		check(w.t, err)
		w.wait(d)
	case "retry":
		if e := w.log[max(0, len(w.log)-int(cmp.Or(number(l.word(1)), 1)))]; w.remembers(e) {
			w.printf("%s", describeResult(w.append(e.Command)))
		}
	case "raw":
		w.append([]byte(l.word(1)))
	case "statuses":
		w.showStatuses(id)
	case "show":
		for _, what := range l.words[1:] {
			w.show(what)
		}
	default:
		w.t.Fatalf("unknown command %q", l.word(0))
	}
}

// remembers reports whether an entry is a command whose key has not expired.
func (w *world) remembers(e Entry) bool {
	c, err := DecodeCommand(e.Command)
	return err == nil && w.now.Sub(c.Time) < resultRetention
}

func (w *world) doAtForge(l line) {
	p, e := w.pull(l.pull()), Event{Kind: EventPullChanged, Pull: l.pull()}
	switch l.word(0) {
	case "open", "push":
		p.Open, p.behind = true, l.has("behind")
		p.Head, p.BaseBranch = cmp.Or(Commit(l.options["head"]), p.Head, "v1"), cmp.Or(l.options["base"], p.BaseBranch)
		if dirs, ok := l.options["dirs"]; ok {
			p.projects = []Project{}
			for dir := range strings.FieldsFuncSeq(dirs, func(r rune) bool { return r == ',' }) {
				p.projects = append(p.projects, parseProject(dir))
			}
		} else if l.has("broken") {
			p.projects = nil
		}
	case "close":
		p.Open = false
	case "denied":
		e.Kind = EventDenied
	case "comment":
		w.lastComment++
		e.Kind, e.Comment, e.Key, e.User = EventComment, w.lastComment, fmt.Sprint(w.lastComment), cmp.Or(l.options["user"], "reviewer")
		e.Request = Request{Verb: Verb(l.word(2)), Selector: Selector{Dir: l.options["dir"], Name: l.options["name"]}, ClearApprovals: l.has("clear")}
		if e.Request.Verb == "destroy" {
			e.Request.Verb, e.Request.Destroy = VerbPlan, true
		}
		if l.has("partial") {
			e.Request.Args = []string{"-target"}
		}
		e.Written = w.now
		if w.written[e.Pull] = e; l.has("undelivered") {
			w.undelivered = e
		}
	case "arrive":
		if w.undelivered.Kind != "" {
			e = w.undelivered
		}
	case "redeliver":
		if last, ok := w.written[e.Pull]; ok {
			e = last
		}
	}
	if !l.has("undelivered") {
		w.deliver(e)
	}
}

func (w *world) workDiscoveries(id PullID) {
	w.work(func(r Run) bool { return r.Pull == id && r.Kind == RunDiscover }, func(Run, *Outcome) {})
}

// doToRun acts on the latest run of a pull request's project, or on run=ID.
func (w *world) doToRun(l line) {
	run, project := w.state.runs[RunID(number(l.options["run"]))], parseProject(l.word(2))
	if l.word(2) != "" {
		w.workDiscoveries(l.pull())
		for _, r := range w.state.runList {
			if r.Pull == l.pull() && r.Project == project {
				run = r
			}
		}
	}
	node := cmp.Or(NodeID(l.options["node"]), run.Node, run.Pin, "a")
	held := Assignment{run.ID, w.given[Placement{run.ID, node}].Token}
	switch l.word(0) {
	case "assign":
		w.assign(run, node)
	case "start":
		if w.start(run, node) {
			w.printf("started %s", describeRun(w.state.runs[run.ID]))
		}
	case "give-back":
		w.propose(GiveBack{Assignment: held})
	case "cancel-run":
		w.propose(CancelRun{Run: run.ID, User: "operator"})
	case "decline":
		w.propose(FailUnplaceable{Run: run.ID, Reason: Reason{Cause: CauseNoSite}})
	case "confirm-dead":
		w.propose(ResolveRun{run.ID, "operator"})
	case "finish":
		o := w.outcome(run)
		o.State = cmp.Or(RunState(l.options["as"]), o.State)
		if l.has("errored.tfstate") {
			o.StateFiles = []StateFile{{"errored.tfstate", BlobID(fmt.Sprint("state", run.ID))}}
		}
		w.finish(run, held, o)
	}
}

func (w *world) doToLease(l line) {
	grant := LeaseGrant{l.word(1), Token(number(l.options["token"]))}
	result := w.propose(map[string]Op{
		"acquire": AcquireLease{l.word(1), l.word(2), time.Minute, l.has("wait")},
		"abandon": AbandonLease{l.word(1), l.word(2)},
		"renew":   RenewLease{grant},
		"release": ReleaseLease{grant},
		"expire":  ExpireLease{LeaseGrant: grant, Renewals: number(l.options["renewals"])},
	}[l.word(0)])
	if result.Lock != nil {
		w.printf("%s", describeResult(result))
	}
}

func (w *world) showStatuses(id PullID) {
	var lines []string
	for s := range maps.Values(w.pull(id).statuses) {
		text := words(s.Commit, s.Stage, describeProject(s.Project), s.Hook) + ": " + words(s.State, describeReason(s.Reason))
		if s.Counts != nil {
			text += fmt.Sprintf(" %d/%d", s.Counts.Done, s.Counts.Total)
		}
		lines = append(lines, text)
	}
	for _, text := range slices.Sorted(slices.Values(lines)) {
		w.printf("%s", text)
	}
}

func (w *world) show(what string) {
	s := w.state
	lines := map[string][]string{
		"locks": each(s.locks, describeLock),
		"runs":  each(slices.DeleteFunc(slices.Clone(s.runList), func(r Run) bool { return r.State.Ended() && !r.InDoubt }), describeRun),
		"guards": each(s.guards, func(g Guard) string {
			return words(describeProject(g.Project), "guarded for", describePull(g.Pull))
		}),
		"workspaces": each(s.workspaces, func(ws Workspace) string {
			return words(describePull(ws.Pull), describeProject(ws.Project), ws.Commit, ws.State, when(ws.Plan != nil && ws.Plan.MaybeApplied, "maybe applied"))
		}),
		"queue":        each(s.queue, func(e QueuedEvent) string { return words("queued", describePull(e.Pull), e.Kind, e.Request.Verb) }),
		"outbox":       each(s.messages, func(m Message) string { return fmt.Sprintf("unposted %s, claims: %d", s.describeMessage(m), m.Claims) }),
		"dead-letters": each(s.deadLetters, func(a DeadLetter) string { return words("dead letter", describePull(a.Pull), a.Error) }),
		"rescues":      each(s.rescues, func(r Rescue) string { return words("rescue", r.ID, describeProject(r.Project), r.Path) }),
		"blobs":        each(s.blobs, func(b BlobRef) string { return "blob " + string(b.ID) }),
		"tables":       {strings.Join(s.tables(), " ")},
	}[what]
	w.printf("%s", cmp.Or(strings.Join(lines, "\n"), "no "+what))
}

func each[V any](list []V, describe func(V) string) (lines []string) {
	for _, v := range list {
		lines = append(lines, describe(v))
	}
	return lines
}

// words joins those of its arguments that print as something.
func words(all ...any) string { return strings.Join(strings.Fields(fmt.Sprintln(all...)), " ") }

func when(cond bool, all ...any) string {
	if !cond {
		return ""
	}
	return words(all...)
}

func describePull(id PullID) string    { return when(id.Number != 0, fmt.Sprint("#", id.Number)) }
func describeProject(p Project) string { return strings.TrimSuffix(p.Dir+":"+p.Name, ":") }
func describeOwner(o Owner) string     { return describePull(o.Pull) + o.Holder }

func describeReason(r Reason) string {
	return when(r.IsSet(), "("+words(r.Cause, r.Commit, r.Text, describePull(r.Pull), when(r.Place > 0, "place", r.Place))+")")
}

func describeRun(r Run) string {
	return words(describePull(r.Pull), r.Kind, describeProject(r.Project), when(r.State != RunRunning, r.State),
		when(r.Node != "", "on", r.Node), when(r.Held, "held"), when(r.Stop, "stopping"), when(r.InDoubt, "in doubt"))
}

func describeLock(l Lock) string {
	waiters := each(l.Waiters, func(c Claim) string { return describeOwner(c.Owner) })
	return words(describeProject(l.Resource.Project), l.Resource.Lease, "held by", describeOwner(l.Owner),
		when(l.Resource.Lease != "", "under token", l.Token), when(l.Applied, "since an apply")) + when(len(waiters) > 0, ", then", strings.Join(waiters, " "))
}

func describeResult(r Result) string {
	if r.Lock != nil {
		return describeLock(*r.Lock)
	}
	return cmp.Or(when(r.Started, "started"), when(r.Queued > 0, "queued"), "done")
}

// describeMessage has the facts from which a comment is rendered.
func (s state) describeMessage(m Message) string {
	job := s.jobs[m.Job]
	facts := []string{when(job.Refusal.IsSet(), "refused", describeReason(job.Refusal)), when(job.Verb == VerbCancel, job.Cancelled, "stopped")}
	for _, r := range s.runList {
		if r.Job == job.ID && (m.Run == 0 || m.Run == r.ID) && (r.Kind != RunDiscover || r.State != RunSucceeded) && r.Kind != RunPostHooks && !r.Hidden() {
			facts = append(facts, words(describeProject(r.Project), r.State, when(r.Reason != Reason{Cause: CauseError}, describeReason(r.Reason)),
				when(r.Behind && r.Kind == RunPlan, "with a warning"), when(blockingPolicy(r.Verdicts) != "", "against policy"), when(len(r.Rescued) > 0, "leaving state")))
		}
	}
	facts = append(facts, when(job.Merging, "merging"))
	facts = append(facts, each(job.Waivers, func(w Waiver) string { return words(describeProject(w.Project), "approved by", w.Verdict.Approvals) })...)
	if job.Verb.RunKind() == "" {
		facts = append(facts, each(job.Projects, func(p Project) string { return describeProject(p) + " freed" })...)
	}
	facts = append(facts, each(job.Confirmed, func(p Project) string { return describeProject(p) + " confirmed as unapplied" })...)
	facts = append(facts, each(job.Skipped, func(s Skip) string { return words(describeProject(s.Project), "skipped", describeReason(s.Reason)) })...)
	facts = append(facts, each(job.Outstanding, func(s Skip) string { return words(describeProject(s.Project), "outstanding", describeReason(s.Reason)) })...)
	facts = append(facts, each(job.GivenUp, func(p Project) string { return describeProject(p) + " given up" })...)
	facts = slices.DeleteFunc(facts, func(f string) bool { return f == "" })
	return words(describePull(m.Pull), when(m.Run != 0, "late"), job.Verb, job.State.Head) + when(len(facts) > 0, ":", strings.Join(facts, ", "))
}
