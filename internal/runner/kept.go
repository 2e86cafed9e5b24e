package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/sandbox"
)

// Which plans a push leaves as they are. Whatever goes wrong here only means that a project is planned again.

// maxKeptAge bounds what a kept plan may have missed outside the repository.
const maxKeptAge = time.Hour

// maxWatchedStarts is how often a plan is started with a watch. One that its watch has disturbed starts again.
const maxWatchedStarts = 2

// planReads is the blob of Artifact.Reads.
type planReads struct {
	Paths sandbox.Reads `json:"paths"`
	// OnPath is the version of the program on the node's PATH, from which a plan's version may follow.
	OnPath string `json:"on_path,omitempty"`
}

// mayKeep reports whether a project's plans are watched, so that they can be kept.
func (d *discovery) mayKeep(repo *config.Repo, p config.Project) bool {
	hasHooks := len(d.repoRules.PreHooks(fsm.VerbPlan))+len(d.repoRules.PostHooks(fsm.VerbPlan)) > 0
	return d.job.Verb == fsm.VerbPlan && d.job.Subject() == fsm.SubjectPull && d.runner.store.Format() >= fsm.Format2 &&
		d.repoRules.KeepsPlans(hasHooks || repo.RunsScripts(p))
}

// gitSettings are the paths in .git that git looks at to find a repository. They do not tell its commit.
var gitSettings = []string{"HEAD", "config", "config.worktree", "commondir", "objects", "refs"}

// storeReads returns "" for a plan that no push could leave as it is.
func (a *attempt) storeReads(ctx context.Context, co *checkout.Checkout, paths sandbox.Reads) (fsm.BlobID, error) {
	for name, use := range paths {
		if inGit, ok := strings.CutPrefix(name, ".git/"); ok && (use > sandbox.LookedUp || !slices.Contains(gitSettings, inGit)) {
			return "", nil
		}
	}
	if len(paths) == 0 || paths[".git"] > sandbox.LookedUp || hasMovingModule(co, a.Stage.Project.Dir) {
		return "", nil
	}
	data, _ := json.Marshal(planReads{paths, a.versionOnPath(ctx, a.Stage.Binary.Tool)}) // plain data
	return a.runner.store.Blobs().Put(ctx, bytes.NewReader(data))
}

// fixedRef matches a module's source that names a commit or a version.
var fixedRef = regexp.MustCompile(`[?&]ref=([0-9a-f]{40,}|([\w./-]*[/-])?v?\d+\.\d+\.\d+)(&|$)`)

// hasMovingModule reports whether a project has downloaded a module that a push may change, as one on a branch.
func hasMovingModule(co *checkout.Checkout, dir string) bool {
	var installed struct {
		Modules []struct{ Source, Version string }
	}
	data, err := co.Read(path.Join(dir, ".terraform/modules/modules.json"), 16<<20)
	if err != nil || json.Unmarshal(data, &installed) != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return slices.ContainsFunc(installed.Modules, func(m struct{ Source, Version string }) bool {
		isLocal := m.Source == "" || strings.HasPrefix(m.Source, ".")
		return !isLocal && m.Version == "" && !fixedRef.MatchString(m.Source)
	})
}

func (a *attempt) versionOnPath(ctx context.Context, t fsm.Tool) string {
	binary, _ := a.runner.binaries.Find(ctx, fsm.Tool{Distribution: t.Distribution}) // there need not be one
	return binary.Tool.Version
}

// formerPlan is a plan of an earlier head.
type formerPlan struct {
	fsm.Workspace
	head fsm.Commit
}

// findKeptPlans marks the targets whose former plans would come out the same at the new head.
func (d *discovery) findKeptPlans(ctx context.Context) {
	if d.job.Trigger != fsm.EventPullChanged || d.outcome.Note != "" {
		return
	}
	formers, differences := d.formerPlans(), map[fsm.Commit]*checkout.Difference{}
	for i, t := range d.outcome.Targets {
		f, ok := formers[t.Project]
		if !ok || !d.hasSameSettings(ctx, f, t) {
			continue
		}
		diff, known := differences[f.head+f.Former.Inputs.Merge.Commit]
		if !known {
			diff = d.differenceFrom(ctx, f)
			differences[f.head+f.Former.Inputs.Merge.Commit] = diff
		}
		var reads planReads
		if diff == nil || d.readBlob(ctx, f.Former.Reads, func(r io.Reader) error { return json.NewDecoder(r).Decode(&reads) }) != nil {
			continue
		}
		if reads.OnPath == d.versionOnPath(ctx, f.Former.Tool) && !slices.ContainsFunc(diff.Edited, reads.Paths.SeesEdit) && !slices.ContainsFunc(diff.Others, reads.Paths.SeesEntry) {
			d.outcome.Targets[i].Keep = f.Former.Run
		}
	}
}

// formerPlans lists those that are recent, have the job's base, and are newer than the policies and than anything applied in the repository.
func (d *discovery) formerPlans() map[fsm.Project]formerPlan {
	formers, repo := map[fsm.Project]formerPlan{}, d.job.Pull.Repo
	changes := append(policyTimes(d.spec.Policies), d.runner.store.Now().Add(-maxKeptAge))
	_ = d.runner.store.View(func(v *fsm.View) {
		workspaces := slices.DeleteFunc(v.WorkspacesOf(d.job.Pull), func(ws fsm.Workspace) bool { return ws.Former == nil })
		if len(workspaces) == 0 {
			return
		}
		for _, r := range v.ProjectRecordsOf(repo) {
			changes = append(changes, r.Changed)
		}
		for _, s := range v.AllStates(fsm.StateAt(repo, "")) {
			changes = append(changes, s.Latest.Time)
		}
		since := slices.MaxFunc(changes, time.Time.Compare)
		for _, ws := range workspaces {
			run, _ := v.Run(ws.Former.Run)
			job, _ := v.Job(run.Job)
			sameBase := job.State.Base == d.job.State.Base && job.State.BaseBranch == d.job.State.BaseBranch
			unchecked := slices.ContainsFunc(run.Verdicts, func(v fsm.Verdict) bool { return v.NotRun })
			if sameBase && v.OriginOf(run).Time.After(since) && run.Output.StateLock == "" && !unchecked {
				formers[ws.Project] = formerPlan{ws, job.State.Head}
			}
		}
	})
	return formers
}

// policyTimes has the times at which the policies' files on this node were last changed.
func policyTimes(policies config.Policies) (times []time.Time) {
	for _, set := range policies.Sets {
		root, err := filepath.EvalSymlinks(set.Path)
		if err != nil || !filepath.IsAbs(set.Path) { // a relative one is in the checkout
			continue
		}
		_ = filepath.Walk(root, func(name string, _ fs.FileInfo, _ error) error {
			if info, err := os.Stat(name); err == nil {
				times = append(times, info.ModTime())
			}
			return nil
		})
	}
	return times
}

// hasSameSettings compares all that a plan is given apart from the repository's files.
func (d *discovery) hasSameSettings(ctx context.Context, f formerPlan, t fsm.Target) bool {
	before, err := d.runner.specs.get(ctx, f.Former.Inputs.Spec)
	return err == nil && before.settingsOf(t.Project) == d.spec.settingsOf(t.Project) && f.HasPolicies == t.HasPolicies &&
		slices.Equal(f.Labels, t.Labels) && slices.Equal(f.Siblings, t.Siblings) && f.Former.Inputs.Hooks.Manifest == d.outcome.Config.Inputs.Hooks.Manifest
}

func (s *spec) settingsOf(project fsm.Project) string {
	p, _ := s.project(project)
	data, _ := json.Marshal([]any{p, s.Workflows[p.Workflow], s.Policies, s.Orphans, s.DefaultVersion}) // plain data
	return string(data)
}

// differenceFrom returns nil if any file may be different.
func (d *discovery) differenceFrom(ctx context.Context, f formerPlan) *checkout.Difference {
	from := d.src
	from.Head, from.Merge = f.head, f.Former.Inputs.Merge
	diff, err := d.runner.mirrors.Between(ctx, from, d.src)
	changesOthers := func(name string) bool {
		return slices.Contains([]string{".gitattributes", ".gitmodules", ".lfsconfig"}, path.Base(name))
	}
	if err != nil || slices.ContainsFunc(slices.Concat(diff.Edited, diff.Others), changesOthers) {
		return nil
	}
	return &diff
}
