package fsm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// layerDirs are the projects of a deployment. Each depends on the one before.
var layerDirs = []string{"net", "db", "app"}

// code has the version of each project.
type code map[string]int

func (c code) with(edits code) code {
	merged := maps.Clone(c)
	maps.Copy(merged, edits)
	return merged
}

// deployment adds a base branch and real infrastructure to a world, and plays the runner's part in
// layers, merges and checks. It knows what is deployed without asking the state machine.
type deployment struct {
	*world
	onMerge  bool
	main     Commit
	commits  map[Commit]code
	branches map[PullID]*branch
	deployed map[string]string
	planned  map[RunID]plannedChange
	// shown has the comment that first showed each change on a pull request.
	shown map[shownChange]CommentID
}

// branch is the code of a pull request.
type branch struct {
	fork, edits code
	merge       *MergeFacts
	// lastBeforeMerge is the last comment that whoever merged it can have seen.
	lastBeforeMerge CommentID
	// applies counts how often it has changed each project.
	applies map[string]int
	// disturbed is set once another pull request has changed a project.
	disturbed bool
}

type plannedChange struct {
	from, to string
	// applies is how often its pull request had changed the project's dependency.
	applies int
}

func (c plannedChange) list() BlobID { return BlobID(c.from + " to " + c.to) }

type shownChange struct {
	pull PullID
	dir  string
	list BlobID
}

func newDeployment(w *world, onMerge bool) *deployment {
	d := &deployment{
		world: w, onMerge: onMerge, commits: map[Commit]code{}, branches: map[PullID]*branch{},
		deployed: map[string]string{}, planned: map[RunID]plannedChange{}, shown: map[shownChange]CommentID{},
	}
	w.deployment, d.main = d, d.commit(code{})
	for _, dir := range layerDirs {
		d.deployed[dir] = d.wanted(d.main, dir)
	}
	return d
}

func (d *deployment) commit(c code) Commit {
	id := Commit(fmt.Sprint("c", len(d.commits)))
	d.commits[id] = c
	return id
}

func dependencyOf(dir string) string {
	return append([]string{""}, layerDirs...)[slices.Index(layerDirs, dir)]
}

// wanted is what a commit would deploy now. Two versions in three use the dependency's output.
func (d *deployment) wanted(commit Commit, dir string) string {
	if version := d.commits[commit][dir]; version%3 == 1 {
		return fmt.Sprint(version)
	}
	return fmt.Sprintf("%d(%s)", d.commits[commit][dir], d.deployed[dependencyOf(dir)])
}

// edit opens or pushes to a pull request, on top of the base branch as it is now.
func (d *deployment) edit(id PullID, dirs ...string) {
	if d.branches[id] == nil {
		d.branches[id] = &branch{applies: map[string]int{}}
	}
	b, p := d.branches[id], d.pull(id)
	b.fork, b.edits = d.commits[d.main], code{}
	for _, dir := range dirs {
		b.edits[dir] = len(d.commits)
	}
	p.Open, p.HeadBranch, p.Head = true, fmt.Sprint("b", id.Number), d.commit(b.fork.with(b.edits))
}

func (d *deployment) merge(id PullID) {
	b, p, base := d.branches[id], d.pull(id), d.main
	p.Open, p.Merged, d.main = false, true, d.commit(d.commits[base].with(b.edits))
	b.merge = &MergeFacts{Commit: d.main, Head: p.Head, Base: base, User: "merger", At: d.now}
	b.lastBeforeMerge, d.now = d.lastComment, d.now.Add(clockSlack+time.Second)
}

// decide adds what the leader decides.
func (d *deployment) decide(op *Admit, e QueuedEvent) {
	op.State.Base, op.Options.Track, op.Options.AppliesOnMerge = d.main, true, d.onMerge && op.State.Open
	if op.Options.AppliesOnMerge && e.Request.Verb == VerbApply {
		op.Refusal = Reason{Cause: CauseAppliesOnMerge}
	}
	if merge := d.branches[op.Pull].merge; merge != nil {
		merge.New = d.now.Sub(merge.At) < pullRetention/2
		merge.Apply, op.Merge, op.MergeOptions = merge.New && d.onMerge, merge, JobOptions{Track: true, QuietIfEmpty: true}
	}
}

// perform does a run's work, and completes its outcome.
func (d *deployment) perform(run Run, o *Outcome) {
	job, dir := d.state.jobs[run.Job], run.Project.Dir
	b := cmp.Or(d.branches[run.Pull], &branch{})
	switch run.Kind {
	case RunDiscover:
		if o.State == RunSucceeded {
			*o = d.discover(job, b)
		}
	case RunPlan:
		c := plannedChange{d.deployed[dir], d.wanted(job.State.Head, dir), b.applies[dependencyOf(dir)]}
		d.planned[run.ID], o.Output.Changes, o.Output.Summary.NoChanges = c, c.list(), c.from == c.to
		if run.Background {
			o.Artifact = Artifact{}
		}
	case RunApply:
		c := d.planned[run.Plan]
		if d.deployed[dir] != c.from {
			o.State = RunFailed // Terraform refuses a plan of an older state
		} else if c.from != c.to {
			if d.deployed[dir] = c.to; o.State != RunSucceeded {
				d.deployed[dir] = "half of " + c.to
			}
			b.applies[dir]++
			for _, other := range d.branches {
				other.disturbed = other.disturbed || other != b
			}
		}
	}
}

func (d *deployment) discover(job Job, b *branch) Outcome {
	o := Outcome{State: RunSucceeded}
	selected := job.Projects
	if job.Rules().OnForge {
		o.Impact = d.impact(job, b)
	}
	for _, dir := range layerDirs {
		p := parseProject(dir)
		isAffected := o.Impact == nil || slices.ContainsFunc(o.Impact.Projects, func(a Affected) bool { return a.Project == p })
		if len(job.Projects) == 0 && job.selects(p) && (isAffected || !job.Selector.All()) {
			selected = append(selected, p)
		}
	}
	changing := false
	for i, dir := range layerDirs {
		t := Target{Project: parseProject(dir)}
		if !slices.Contains(selected, t.Project) {
			continue
		}
		for _, lower := range layerDirs[:i] {
			t.DependsOn = append(t.DependsOn, parseProject(lower))
		}
		since := b.fork
		if job.Subject() == SubjectMerged {
			since = d.commits[job.State.Head]
		}
		stale := since[dir] != d.commits[job.State.Base][dir]
		if job.Verb != VerbApply {
			t.Behind = stale && job.Rules().Unmerged
			t.Stale = t.Behind
			o.Targets = append(o.Targets, t)
			continue
		}
		if changing {
			o.Config.Later = append(o.Config.Later, t.Project)
			continue
		}
		if stale && job.Comment != 0 {
			t.Refusal = Reason{Cause: CauseStale}
		}
		ws, _ := find(d.state.workspaces, func(ws Workspace) bool { return ws.Pull == job.Pull && ws.Project == t.Project })
		if changing = ws.Plan != nil && !ws.Plan.NoChanges; changing && i+1 < len(layerDirs) {
			t.Dependents = []Project{parseProject(layerDirs[i+1])}
		}
		if !slices.ContainsFunc(o.Impact.Projects, func(a Affected) bool { return a.Project == t.Project }) {
			o.Impact.Projects = append(o.Impact.Projects, Affected{Project: t.Project})
		}
		t.Depth, o.Config.Parallel = i, 1
		o.Targets = append(o.Targets, t)
	}
	return o
}

// impact lists what a pull request edits, what it has applied, and what reads the outputs that it has changed.
func (d *deployment) impact(job Job, b *branch) *Impact {
	impact, before := &Impact{}, read(d.world, func(v *View) []Affected { return v.AffectedBy(job.Pull) })
	var below Affected
	for _, dir := range layerDirs {
		old, _ := find(before, func(a Affected) bool { return a.Project.Dir == dir })
		if _, edited := b.edits[dir]; edited || old.AppliedFrom != "" || below.ChangedOutputs {
			old.Project = parseProject(dir)
			impact.Projects = append(impact.Projects, old)
		}
		below = old
	}
	return impact
}
