package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/tfstate"
	"github.com/atoll/atoll/internal/workqueue"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/store/blob"
)

// statePoll is how often a running apply's state files are looked at.
const statePoll = 500 * time.Millisecond

// ownStates returns the states that the run locks.
func (a *attempt) ownStates() []fsm.StateRef {
	if a.States == nil {
		return nil
	}
	return a.States.Own
}

func (a *attempt) ownFiles() (files []string) {
	for _, ref := range a.ownStates() {
		file, _ := ref.Name.PathIn(a.repo())
		files = append(files, file)
	}
	return files
}

// seedStates makes the state files that are committed to the repository the first versions.
func (a *attempt) seedStates(ctx context.Context, co *checkout.Checkout) error {
	for _, file := range a.ownFiles() {
		if a.States.Given[file] != "" {
			continue
		}
		f, err := co.Open(file)
		if err == nil {
			err = errors.Join(a.saveStateFrom(ctx, f, file, true), f.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, tfstate.ErrInvalid) {
			return fmt.Errorf("keep %s as the first version of its state: %w", file, err)
		}
	}
	return nil
}

// saveStatesRegularly saves what Terraform has written so far, until ctx ends. Terraform rewrites
// a file in place, so one that cannot be read is left for the next look.
func (a *attempt) saveStatesRegularly(ctx context.Context) {
	saved := map[string]fs.FileInfo{}
	for pause := statePoll; len(a.ownStates()) > 0 && workqueue.Sleep(ctx, pause); {
		began := time.Now()
		for _, file := range a.ownFiles() {
			f, err := checkout.OpenIn(a.Stage.Checkout, file)
			if err != nil {
				continue
			}
			if now, err := f.Stat(); err == nil && (saved[file] == nil || !now.ModTime().Equal(saved[file].ModTime()) || now.Size() != saved[file].Size()) {
				if err := a.saveStateFrom(ctx, unlessChanged{f, now}, file, false); err == nil || store.Refused(err) {
					saved[file] = now
				}
			}
			_ = f.Close()
		}
		pause = min(max(statePoll, time.Since(began)), 5*time.Second) // a large state must leave time for Terraform
	}
}

// unlessChanged reads a file, and fails at its end if it has been written meanwhile.
type unlessChanged struct {
	file   fs.File
	before fs.FileInfo
}

func (u unlessChanged) Read(p []byte) (int, error) {
	n, err := u.file.Read(p)
	if errors.Is(err, io.EOF) {
		if now, statErr := u.file.Stat(); statErr != nil || !now.ModTime().Equal(u.before.ModTime()) || now.Size() != u.before.Size() {
			return n, errors.New("the file was written while it was read")
		}
	}
	return n, err
}

func (a *attempt) saveStateFrom(ctx context.Context, from io.Reader, file string, seed bool) error {
	content, err := tfstate.Store(ctx, a.runner.store.Blobs(), from)
	if err != nil {
		return err
	}
	return a.saveState(ctx, file, content, seed)
}

// saveState waits for a quorum for as long as that takes.
func (a *attempt) saveState(ctx context.Context, file string, content fsm.StateContent, seed bool) error {
	op := fsm.SaveRunState{Run: a.Run, Found: a.found(file), Content: content, Seed: seed}
	for failures := 0; content.Blob != op.Found.Blob; failures++ {
		try, cancel := context.WithTimeout(ctx, store.ReplicaGrace/2)
		err := a.runner.store.CommandWithBlob(try, content.Blob, fsm.Command{Op: op})
		if cancel(); !errors.Is(err, store.ErrUnavailable) || errors.Is(err, blob.ErrNotFound) || !workqueue.Sleep(ctx, workqueue.Backoff(min(failures, 3))) {
			return err
		}
	}
	return nil
}

// saveFinalStates saves the state files that a run has left, and takes them out of its outcome.
// Those that remain there are rescued. If one of its states cannot be saved, the run fails.
func (a *attempt) saveFinalStates(ctx context.Context, co *checkout.Checkout, o *fsm.Outcome) error {
	if a.States == nil {
		return nil
	}
	given := slices.Collect(maps.Values(a.States.Given))
	var rescued []fsm.StateFile
	newest := map[string]fsm.StateContent{}
	refuse := func(f fsm.StateFile, why error) {
		rescued = append(rescued, f)
		if o.State == fsm.RunSucceeded {
			o.State, o.Error = fsm.RunFailed, fmt.Sprintf("its changes are made, but %s could not be saved: %v", f.Path, why)
		}
	}
	left, err := a.withOwnFiles(ctx, co, o.StateFiles)
	if err != nil {
		return err
	}
	for _, f := range left {
		file := a.stateIn(f.Path)
		if slices.Contains(given, f.Blob) {
			continue
		} else if file == "" {
			rescued = append(rescued, f)
			continue
		}
		var content fsm.StateContent
		err := a.readBlob(ctx, f.Blob, func(r io.Reader) (err error) { content, err = tfstate.Read(r, nil); return err })
		switch other, seen := newest[file]; {
		case errors.Is(err, tfstate.ErrInvalid), errors.Is(err, tfstate.ErrTooLarge):
			refuse(f, err)
		case err != nil:
			return err
		case seen && other.Lineage != content.Lineage:
			refuse(f, errors.New("another file holds the same state, with another lineage"))
		case !seen || content.Serial > other.Serial: // Terragrunt leaves copies in its cache
			content.Blob = f.Blob
			newest[file] = content
		}
	}
	for _, file := range slices.Sorted(maps.Keys(newest)) {
		if err := a.saveState(ctx, file, newest[file], false); store.Refused(err) {
			refuse(fsm.StateFile{Path: file, Blob: newest[file].Blob}, err)
		} else if err != nil {
			return err
		}
	}
	o.StateFiles = rescued
	return nil
}

// withOwnFiles names the files that the run's own states are links to by those states.
func (a *attempt) withOwnFiles(ctx context.Context, co *checkout.Checkout, left []fsm.StateFile) ([]fsm.StateFile, error) {
	left = slices.Clone(left)
	for _, file := range a.ownFiles() {
		if len(left) == 0 || slices.ContainsFunc(left, func(f fsm.StateFile) bool { return f.Path == file }) {
			continue
		}
		f, err := co.Open(file)
		if err != nil {
			continue
		}
		id, err := a.runner.store.Blobs().Put(ctx, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(left, func(f fsm.StateFile) bool { return f.Blob == id }); i >= 0 {
			left[i].Path = file
		}
	}
	return left, nil
}

// stateIn returns the file whose state a file that the run has left holds, or "" if it is none that the cluster keeps.
func (a *attempt) stateIn(left string) string {
	own := a.ownFiles()
	left = tfstate.OutOfCache(left)
	// A workflow may choose another workspace than the project's, where Atoll cannot see it beforehand.
	isDefault := path.Base(left) == fsm.DefaultStateFile && fsm.ProjectWithStateIn(left).Dir == a.Stage.Project.Dir
	if slices.Contains(own, left) || a.States.Given[left] != "" || isDefault && a.States.File != "" {
		return left
	}
	return ""
}
