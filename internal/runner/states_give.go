package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/tfstate"
)

// runStates is what an attempt's record has of Terraform's state.
type runStates struct {
	stateUse
	// Orphans are the files of the states whose directories are gone.
	Orphans []string `json:"orphans,omitempty"`
	// Siblings are the other projects in its directory and workspace.
	Siblings []string `json:"siblings,omitempty"`
	// Given has the content of the files that the run got from the cluster.
	Given map[string]fsm.BlobID `json:"given,omitempty"`
	// Own are the states that an apply, an import or a state rm locks, as it or its plan found them.
	Own []fsm.StateRef `json:"own,omitempty"`
}

func (a *attempt) repo() fsm.Repo { return a.Stage.Facts.Pull.Repo }

// found returns the state in a file, as the run found it.
func (a *attempt) found(file string) fsm.StateRef {
	return fsm.StateRef{Name: fsm.StateAt(a.repo(), file), Blob: a.States.Given[file]}
}

// giveStates puts the latest version of each state that the run may read into its checkout.
func (a *attempt) giveStates(run fsm.Run, plan *fsm.Plan, jobSpec *spec, co *checkout.Checkout) error {
	p, _ := jobSpec.project(run.Project)
	if p.State == nil || run.Kind == fsm.RunVersion || run.Kind == fsm.RunForceUnlock {
		return nil
	}
	a.Stage.Facts.Pull, a.States = run.Pull, &runStates{stateUse: *p.State, Orphans: jobSpec.Orphans, Siblings: run.Siblings, Given: map[string]fsm.BlobID{}}
	wanted := append([]string{p.State.File}, p.State.Others...)
	if run.Kind == fsm.RunApply {
		a.States.Own = plan.States
		for _, ref := range plan.States {
			file, _ := ref.Name.PathIn(a.repo())
			wanted = append(wanted, file)
		}
	}
	// The run's assignment came after any write that it must see, so this node has applied that write too.
	states := map[string]fsm.State{}
	err := a.runner.store.View(func(v *fsm.View) {
		for _, s := range statesBelow(v, a.repo(), run.Project.Dir) {
			states[s.file] = s.State
		}
		for _, file := range wanted {
			states[file] = v.State(fsm.StateAt(a.repo(), file))
		}
	})
	for file, s := range states {
		if err == nil && s.Exists() && filepath.IsLocal(file) {
			// An apply has its plan's files in the place of the committed ones.
			if run.Kind != fsm.RunApply {
				err = checkCommitted(co, file, s)
			}
			if a.States.Given[file] = s.Latest.Blob; err == nil {
				err = a.giveState(co, file, s)
			}
		}
	}
	// Without a plan to go by, the project's files say which state it is. Under Terragrunt they may not show its backend.
	_, notTerragrunt := co.Read(path.Join(run.Project.Dir, "terragrunt.hcl"), 0)
	mayBegin := run.Kind != fsm.RunApply && p.State.File != "" && errors.Is(notTerragrunt, fs.ErrNotExist)
	if run.Kind.Mutates() && len(a.States.Own) == 0 && (mayBegin || a.States.Given[p.State.File] != "") {
		a.States.Own = []fsm.StateRef{a.found(p.State.File)}
	}
	a.Stage.KeepsState, a.Stage.HasState = true, len(a.States.Given) > 0
	return err
}

func (a *attempt) giveState(co *checkout.Checkout, file string, s fsm.State) error {
	err := a.retry(retryLimit, func(ctx context.Context) error {
		content, err := a.runner.store.Blobs().Open(ctx, s.Latest.Blob)
		if err != nil {
			return err
		}
		return errors.Join(co.Replace(file, content), content.Close())
	})
	if err != nil {
		return fmt.Errorf("get state %s: %w", s.Name, err)
	}
	return nil
}

// checkCommitted refuses a state file in the repository that is not an earlier version of the cluster's.
func checkCommitted(co *checkout.Checkout, file string, s fsm.State) error {
	f, err := co.Open(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	committed, err := tfstate.Read(f, nil)
	var why string
	switch {
	case errors.Is(err, tfstate.ErrInvalid): // such as an empty file, which has nothing to lose
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", file, err)
	case committed.Lineage != s.Latest.Lineage:
		why = fmt.Sprintf("has lineage %s, and the state that Atoll keeps for it has lineage %s", committed.Lineage, s.Latest.Lineage)
	case committed.Serial > s.Latest.Serial:
		why = fmt.Sprintf("has serial %d, and the state that Atoll keeps for it has only %d", committed.Serial, s.Latest.Serial)
	default:
		return nil
	}
	return fmt.Errorf("%s in the repository %s. Remove the file from the repository or, if it is the right one, run: atoll states upload --force %s %s",
		file, why, shellWord(s.Name), shellWord(file))
}

// takeStatesBack keeps the states out of a plan's bundle. Its apply gets them anew.
func (a *attempt) takeStatesBack(co *checkout.Checkout) (err error) {
	if a.States == nil {
		return nil
	}
	for file := range a.States.Given {
		err = errors.Join(err, co.Remove(file))
	}
	return err
}
