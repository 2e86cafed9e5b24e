package runner

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
)

// A state that would lie in a checkout is kept by the cluster, under the name of that path. A run gets
// the states that it may read as files, and what an apply writes to those files is saved as it goes.
//
//	states_find.go   the discovery run finds the states that each project uses
//	states_give.go   a run gets them
//	states_check.go  a plan is held if it would leave one behind
//	states_save.go   an apply's writes are saved

// stateUse is what a discovery run has found of a project's state. It is set from format 2 on.
type stateUse struct {
	// File is where the project's files say that its state lies. It is empty for a backend elsewhere.
	File string `json:"file,omitempty"`
	// Others are the files of the states that it may read, besides those below its directory.
	Others []string `json:"others,omitempty"`
	// Former is the state at File in a repository that no longer has its name, and may be this one.
	Former fsm.StateName `json:"former,omitempty"`
}

// keptState is a state of the job's repository.
type keptState struct {
	fsm.State
	file string
}

// owner returns the project that has last written it, or else the one that would use its file.
func (s keptState) owner() fsm.Project { return cmp.Or(s.Project, fsm.ProjectWithStateIn(s.file)) }

// statesBelow lists the states with content whose files are below a directory.
func statesBelow(v *fsm.View, repo fsm.Repo, dir string) (list []keptState) {
	for _, s := range v.AllStates(fsm.StateAt(repo, strings.TrimPrefix(dir+"/", "./"))) {
		if file, _ := s.Name.PathIn(repo); s.Exists() {
			list = append(list, keptState{s, file})
		}
	}
	return list
}

// findStates adds to the spec which states the job's projects use, and which have lost their directory.
func (d *discovery) findStates(repo *config.Repo, projects []config.Project) error {
	if d.runner.store.Format() < fsm.Format2 {
		return nil
	}
	var files []string
	byOwner := map[string][]string{}
	err := d.runner.store.View(func(v *fsm.View) {
		for _, s := range statesBelow(v, d.job.Pull.Repo, ".") {
			files, byOwner[s.owner().Dir] = append(files, s.file), append(byOwner[s.owner().Dir], s.file)
			if !repo.HasTerraform(s.owner().Dir) && !d.belongsElsewhere(v, s) {
				d.spec.Orphans = append(d.spec.Orphans, s.file)
			}
		}
	})
	namedBy := repo.Naming(files)
	for i, p := range projects {
		use := &stateUse{File: repo.LocalState(p)}
		if len(files) > 0 {
			use.Others = namedBy(p)
			for _, dir := range repo.WithDependencies(p.Dir) {
				use.Others = append(use.Others, byOwner[dir]...)
			}
		}
		d.spec.Projects[i].State = use
	}
	if err != nil || d.job.Verb != fsm.VerbPlan {
		return err
	}
	return d.findFormerStates()
}

// findFormerStates looks for the states that a renamed or transferred repository has left behind.
func (d *discovery) findFormerStates() error {
	own, candidates := d.job.Pull.Repo, map[fsm.Repo][]*stateUse{}
	err := d.runner.store.View(func(v *fsm.View) {
		repos := v.ReposWithStates(own.Host)
		for _, p := range d.spec.Projects {
			if p.State.File == "" || v.State(fsm.StateAt(own, p.State.File)).Latest.Number > 0 && !v.State(fsm.StateAt(own, p.State.File)).OnlyImported {
				continue
			}
			for _, repo := range repos {
				if v.State(fsm.StateAt(repo, p.State.File)).Exists() {
					candidates[repo] = append(candidates[repo], p.State)
				}
			}
		}
	})
	for repo, uses := range candidates {
		var now forge.Repository
		err := d.retry(retryLimit, func(ctx context.Context) (err error) {
			now, err = d.forge.Repository(ctx, repo)
			return err
		})
		if isTransient(err) {
			return err
		}
		for _, use := range uses {
			if forge.Is(err, forge.Gone) || now.Name == own.Name {
				use.Former = fsm.StateAt(repo, use.File)
			}
		}
	}
	return err
}

// belongsElsewhere reports whether a state's directory is missing only because this checkout has never had it.
func (d *discovery) belongsElsewhere(v *fsm.View, s keptState) bool {
	inDir := func(file string) bool { return path.Dir(file) == s.owner().Dir }
	if slices.ContainsFunc(d.diff.Changed, inDir) || s.Latest.Pull == d.job.Pull {
		return false
	}
	// A person moves or uploads a state for a pull request that has yet to be merged.
	const timeToMerge = 7 * 24 * time.Hour
	isAhead := s.Project == fsm.Project{} && d.runner.store.Now().Sub(s.Latest.Time) < timeToMerge
	writer, _ := v.Pull(s.Latest.Pull)
	return isAhead || writer.State.Open || slices.ContainsFunc(d.diff.BaseChanged, inDir) || s.Branch != "" && s.Branch != d.job.State.BaseBranch
}
