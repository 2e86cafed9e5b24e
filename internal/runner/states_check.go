package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/terraform"
	"github.com/atoll/atoll/internal/tfstate"
	"github.com/atoll/atoll/internal/workflow"
)

// checkPlanStates completes the outcome of a plan with the states that it has used. It
// fails the outcome if the plan would create anew what another of the cluster's states has.
func (a *attempt) checkPlanStates(ctx context.Context, result workflow.Result, o *fsm.Outcome) error {
	if a.States == nil {
		return nil
	}
	used := slices.DeleteFunc(result.StateFiles, func(file string) bool { return !filepath.IsLocal(file) })
	known := len(used) > 0 || !o.Output.Summary.Unknown
	if !known && a.States.Given[a.States.File] != "" {
		used = []string{a.States.File}
	}
	var states, unused []keptState
	var told bool
	rescued := map[string]fsm.RescueID{}
	err := a.runner.store.View(func(v *fsm.View) {
		for _, file := range used {
			states = append(states, keptState{v.State(fsm.StateAt(a.repo(), file)), file})
		}
		if slices.ContainsFunc(states, keptState.isNew) {
			for _, r := range v.Rescues(fsm.Page{Limit: math.MaxInt}).Items {
				if r.Pull.Repo == a.repo() {
					rescued[tfstate.OutOfCache(r.Path)] = r.ID
				}
			}
		}
		unused, told = a.unusedStates(v, used), a.hasToldOfState(v)
	})
	// fresh is a state that the plan would begin, if there is one.
	var fresh fsm.StateName
	for _, s := range states {
		o.Artifact.States = append(o.Artifact.States, a.found(s.file))
		switch {
		case s.Latest.Action == fsm.StateMovedOut:
			return hold(o, "its state %s was moved to %s. Update the branch or, to begin a new state here, run: atoll states delete %s", s.Name, s.Latest.Other, shellWord(s.Name))
		case s.Exists() && a.States.Given[s.file] == "":
			return hold(o, "it was made without the state %s, which is new, or in a file that the project's configuration does not name. Plan again", s.Name)
		case s.isNew() && rescued[s.file] != 0:
			return hold(o, "it begins a new state, although Atoll has rescued %s from an earlier apply. To use that, run: atoll state adopt %d. Otherwise run: atoll state discard %[2]d", s.file, rescued[s.file])
		case s.isNew():
			fresh = s.Name
		}
	}
	if err != nil || fresh == "" && len(used) > 0 {
		return err
	}
	for _, s := range unused {
		if fresh == "" && result.HasResources && s.owner().Dir != a.Stage.Project.Dir {
			continue // the project has long had its backend
		}
		address, err := a.createdAgain(ctx, o.Output, s)
		switch {
		case err != nil:
			return err
		case address == "":
		case fresh != "":
			return hold(o, "it would create %s, which the state %s has already. If the project has moved, run: atoll states move %s %s. If that state is no longer needed, run: atoll states delete %[3]s",
				address, s.Name, shellWord(s.Name), shellWord(fresh))
		default:
			return hold(o, "it would create %s, which the state %s has already. To take that state to the project's backend, run: atoll states download %s | %s state push -. If it is no longer needed, run: atoll states delete %[3]s",
				address, s.Name, shellWord(s.Name), filepath.Base(a.Stage.Binary.Path))
		}
	}
	if known && !told && !result.HasResources {
		o.Output.NewState = fresh
	}
	return nil
}

// isNew reports whether nothing has been applied to the state yet.
func (s keptState) isNew() bool { return !s.Exists() || s.OnlyImported }

func hold(o *fsm.Outcome, why string, args ...any) error {
	o.State, o.Error, o.Artifact, o.Verdicts = fsm.RunFailed, "the plan is held, because "+fmt.Sprintf(why, args...), fsm.Artifact{}, nil
	return nil
}

// unusedStates lists the states that the project has had, or that may have been its own under another name.
func (a *attempt) unusedStates(v *fsm.View, used []string) (unused []keptState) {
	project := a.Stage.Project
	files := slices.Clone(a.States.Orphans)
	for file := range a.States.Given {
		files = append(files, file)
	}
	slices.Sort(files)
	for _, file := range slices.Compact(files) {
		s := keptState{v.State(fsm.StateAt(a.repo(), file)), file}
		owner := s.owner()
		wasOwn := owner.Dir == project.Dir && !slices.Contains(a.States.Siblings, owner.Name)
		// A workflow may choose among a module's workspaces as it likes.
		isOtherWorkspace := func(usedFile string) bool {
			was, is := fsm.ProjectWithStateIn(file), fsm.ProjectWithStateIn(usedFile)
			return was.Dir == is.Dir && was.Workspace != is.Workspace
		}
		if s.Exists() && owner.Workspace == project.Workspace && (wasOwn || slices.Contains(a.States.Orphans, file)) &&
			!slices.Contains(used, file) && !slices.ContainsFunc(used, isOtherWorkspace) {
			unused = append(unused, s)
		}
	}
	if former := v.State(a.States.Former); former.Exists() {
		unused = append(unused, keptState{former, a.States.File})
	}
	return unused
}

// hasToldOfState reports whether a recent plan of the pull request has said where this project's state will live.
func (a *attempt) hasToldOfState(v *fsm.View) bool {
	recent := v.Runs(fsm.Page{Scope: fsm.Scope(a.Stage.Facts.Pull), Reverse: true, Limit: 50}).Items
	return slices.ContainsFunc(recent, func(run fsm.Run) bool {
		return run.Job != recent[0].Job && run.Project == a.Stage.Project && run.State == fsm.RunSucceeded && run.Output.NewState != ""
	})
}

// createdAgain returns a resource that a plan creates and that a state has, or "".
func (a *attempt) createdAgain(ctx context.Context, plan fsm.Output, s keptState) (address string, err error) {
	switch {
	case plan.Summary.Unknown && s.owner().Dir != a.Stage.Project.Dir, !plan.Summary.Unknown && plan.Summary.Add == 0:
		return "", nil
	case s.Latest.Encrypted, plan.Summary.Unknown && s.Latest.Resources > 0:
		return "resources", nil
	case s.Latest.Resources == 0:
		return "", nil
	}
	created := map[string]bool{}
	err = a.readBlob(ctx, plan.Changes, func(list io.Reader) error {
		for in := json.NewDecoder(list); in.More(); {
			var change terraform.Change
			if err := in.Decode(&change); err != nil {
				return err
			}
			if change.Actions.Create() && !strings.HasPrefix(change.Address, "output.") {
				created[typeAndName(change.Address)] = true
			}
		}
		return nil
	})
	return address, errors.Join(err, a.readBlob(ctx, s.Latest.Blob, func(state io.Reader) error {
		_, err := tfstate.Read(state, func(has string, _ tfstate.Digest) {
			if address == "" && created[typeAndName(has)] {
				address = has
			}
		})
		return err
	}))
}

var (
	instanceKey = regexp.MustCompile(`\[("(\\.|[^"\\])*"|\d+)\]`)
	modulePath  = regexp.MustCompile(`^(module\.[^.]+\.)+`)
)

// typeAndName returns the part of an address that stays when a resource is moved into a module, or gets a count.
func typeAndName(address string) string {
	return modulePath.ReplaceAllString(instanceKey.ReplaceAllString(address, ""), "")
}

func (a *attempt) readBlob(ctx context.Context, id fsm.BlobID, read func(io.Reader) error) error {
	content, err := a.runner.store.Blobs().OpenVerified(ctx, id)
	if err != nil {
		return err
	}
	return errors.Join(read(content), content.Close())
}

var plainWord = regexp.MustCompile(`^[\w./:@+][\w./:@+-]*$`)

// shellWord quotes a name for a command that a person may paste.
func shellWord[S ~string](name S) string {
	if plainWord.MatchString(string(name)) {
		return string(name)
	}
	return "'" + strings.ReplaceAll(string(name), "'", `'\''`) + "'"
}
