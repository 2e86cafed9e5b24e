package fsm

// Guard marks a project on which an apply, an import or a state rm has started, and is not
// known to have ended. Guards are separate from locks: neither an unlock nor a close
// removes one.
type Guard struct {
	Pull     PullID   `json:"pull"`
	Project  Project  `json:"project"`
	Siblings []string `json:"siblings,omitempty"`
	Run      RunID    `json:"run"`
	// States are the Terraform states whose locks the run holds.
	States []StateName `json:"states,omitempty"`
}

var guards = newTable[Guard]("guards")

func (g Guard) key() key { return key{}.repo(g.Pull.Repo).project(g.Project) }

// Guards lists every guard. There is one for each apply that is running or in doubt.
func (v *View) Guards() []Guard { return guards.list(v, nil) }

// blockedByGuard returns a reason that names the guard on c's project, if there is one.
func (v *View) blockedByGuard(c Claim) Reason {
	p := c.Resource.Project
	for _, g := range guards.scan(v, key{}.repo(c.Resource.Repo).str(p.Dir).str(p.Workspace), nil) {
		if !distinct(g.Project.Name, g.Siblings, p.Name, c.Siblings) {
			return Reason{Cause: CauseGuarded, Pull: g.Pull, Run: g.Run}
		}
	}
	return Reason{}
}

func (tx *txn) dropGuard(run Run) {
	k := Guard{Pull: run.Pull, Project: run.Project}.key()
	if g, _ := guards.get(&tx.View, k); g.Run == run.ID {
		guards.delete(tx, k)
		tx.unlockStatesOf(g)
	}
}

// guarded lists the projects that a pull request's applies still guard.
func (tx *txn) guarded(id PullID) (list []Skip) {
	for _, g := range guards.scan(&tx.View, key{}.repo(id.Repo), nil) {
		if g.Pull == id {
			list = append(list, Skip{g.Project, Reason{Cause: CauseGuarded, Pull: id, Run: g.Run}})
		}
	}
	return list
}

// resolveGuards carries out a resolve comment. One that names no project clears the pull
// request's own guards. One that names a project also clears another pull request's guard
// on it.
func (tx *txn) resolveGuards(job Job) {
	for _, g := range guards.list(&tx.View, key{}.repo(job.Pull.Repo)) {
		if !job.selects(g.Project) || job.Selector.All() && g.Pull != job.Pull {
			continue
		}
		switch run, _ := tx.Run(g.Run); {
		case !run.InDoubt:
			job.Skipped = append(job.Skipped, Skip{g.Project, Reason{Cause: CauseGuarded, Pull: g.Pull, Run: g.Run}})
		case run.InterruptionComment == 0 || job.Comment < run.InterruptionComment:
			job.Skipped = append(job.Skipped, Skip{g.Project, Reason{Cause: CauseResolvedTooEarly, Pull: g.Pull, Run: g.Run}})
		default:
			tx.resolve(run, job.User)
			job.Projects = append(job.Projects, g.Project)
		}
	}
	tx.confirmPlans(&job)
	tx.finishAndComment(job)
}

func (tx *txn) resolve(run Run, user string) {
	run.InDoubt, run.ResolvedBy = false, user
	tx.putRun(run)
	tx.dropGuard(run)
}

// ResolveRun records that a person has confirmed that an apply in doubt is no longer running.
type ResolveRun struct {
	Run  RunID  `json:"run"`
	User string `json:"user"`
}

func (ResolveRun) name() string { return "resolve_run" }

func (op ResolveRun) apply(tx *txn) Result {
	run, ok := tx.Run(op.Run)
	if !ok {
		return refused(NotFound, "there is no run %d", op.Run)
	}
	if !run.InDoubt {
		return refused(Conflict, "run %d is %s, and its end is not in doubt", run.ID, run.State)
	}
	tx.resolve(run, op.User)
	return Result{}
}
