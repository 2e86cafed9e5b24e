package runner

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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
	// Policies is the node's hashPolicies from before the plan.
	Policies string `json:"policies,omitempty"`
}

// mayKeep reports whether a project's plans are watched, so that they can be kept.
func (d *discovery) mayKeep(p config.Project) bool {
	hasHooks := len(d.repoRules.PreHooks(fsm.VerbPlan))+len(d.repoRules.PostHooks(fsm.VerbPlan)) > 0
	return d.job.Verb == fsm.VerbPlan && d.job.Subject() == fsm.SubjectPull && d.runner.store.Format() >= fsm.Format2 &&
		d.repoRules.KeepsPlans(hasHooks || p.Workflow.HasUnseenInputs())
}

// gitSettings are the paths in .git that git looks at to find a repository. They do not tell its commit.
var gitSettings = []string{"HEAD", "config", "config.worktree", "commondir", "objects", "refs"}

// storeReads returns "" for a plan that no push could leave as it is.
func (a *attempt) storeReads(ctx context.Context, paths sandbox.Reads) (fsm.BlobID, error) {
	for name, use := range paths {
		if inGit, ok := strings.CutPrefix(name, ".git/"); ok && (use > sandbox.LookedUp || !slices.Contains(gitSettings, inGit)) {
			return "", nil
		}
	}
	if len(paths) == 0 || paths[".git"] > sandbox.LookedUp {
		return "", nil
	}
	data, _ := json.Marshal(planReads{paths, a.versionOnPath(ctx, a.Stage.Binary.Tool), a.PolicyHash}) // plain data
	return a.runner.store.Blobs().Put(ctx, bytes.NewReader(data))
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
	policies := sync.OnceValue(func() string { return hashPolicies(d.spec.Policies) })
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
		sameTools := reads.OnPath == d.versionOnPath(ctx, f.Former.Tool) && (!t.HasPolicies || reads.Policies == policies())
		if sameTools && !slices.ContainsFunc(diff.Edited, reads.Paths.SeesEdit) && !slices.ContainsFunc(diff.Others, reads.Paths.SeesEntry) {
			d.outcome.Targets[i].Keep = f.Former.Run
		}
	}
}

// noteDeployed records in the spec what is known of the infrastructure before the job's plans begin. Only an equal
// record lets a later job keep them. Comparing times would not do, since two leaders' clocks can differ.
func (d *discovery) noteDeployed() error {
	if !slices.ContainsFunc(d.spec.Projects, func(p projectSpec) bool { return p.MayKeep }) {
		return nil
	}
	sum, drifts := sha256.New(), map[fsm.Project]time.Time{}
	err := d.runner.store.View(func(v *fsm.View) {
		for _, r := range v.ProjectRecordsOf(d.job.Pull.Repo) {
			if !r.Changed.IsZero() {
				_, _ = fmt.Fprintln(sum, r.Project, r.Changed.UnixNano())
			}
			if r.Drifted && r.Checked != nil {
				drifts[r.Project] = r.Checked.Time
			}
		}
		for _, s := range v.AllStates(fsm.StateAt(d.job.Pull.Repo, "")) {
			if s.Latest.Number > 0 {
				_, _ = fmt.Fprintln(sum, s.Name, s.Latest.Number)
			}
		}
	})
	d.spec.Deployed, d.spec.TrustsPrograms = fmt.Sprintf("%x", sum.Sum(nil)), d.repoRules.KeepsPlans(true)
	for i, p := range d.spec.Projects {
		d.spec.Projects[i].DriftFound = drifts[p.Project].UTC()
	}
	return err
}

// formerPlans lists those that are recent, and have the job's base.
func (d *discovery) formerPlans() map[fsm.Project]formerPlan {
	formers := map[fsm.Project]formerPlan{}
	_ = d.runner.store.View(func(v *fsm.View) {
		for _, ws := range v.WorkspacesOf(d.job.Pull) {
			if ws.Former == nil {
				continue
			}
			run, _ := v.Run(ws.Former.Run)
			job, _ := v.Job(run.Job)
			sameBase := job.State.Base == d.job.State.Base && job.State.BaseBranch == d.job.State.BaseBranch
			unchecked := slices.ContainsFunc(run.Verdicts, func(v fsm.Verdict) bool { return v.NotRun })
			if age := d.job.Created.Sub(v.OriginOf(run).Time); sameBase && age >= 0 && age < maxKeptAge && run.Output.StateLock == "" && !unchecked {
				formers[ws.Project] = formerPlan{ws, job.State.Head}
			}
		}
	})
	return formers
}

// hashPolicies sums up the policies' files on this node. Their times would not do, since deployments keep those.
func hashPolicies(policies config.Policies) string {
	sum := sha256.New()
	var add func(name string, depth int)
	add = func(name string, depth int) {
		const maxDepth = 16 // links may form a loop
		info, err := os.Stat(name)
		switch {
		case err != nil || depth > maxDepth || filepath.Base(name) == ".git":
		case info.IsDir():
			entries, _ := os.ReadDir(name)
			for _, e := range entries {
				if !strings.HasPrefix(e.Name(), "..") { // in a mounted ConfigMap, these differ between pods
					add(filepath.Join(name, e.Name()), depth+1)
				}
			}
		case info.Mode().IsRegular():
			content, _ := os.ReadFile(name)
			_, _ = fmt.Fprintf(sum, "%q %x\n", name, sha256.Sum256(content))
		}
	}
	for _, set := range policies.Sets {
		if filepath.IsAbs(set.Path) { // a relative one is in the checkout
			add(set.Path, 0)
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// hasSameSettings compares all that a plan depends on apart from the repository's files.
func (d *discovery) hasSameSettings(ctx context.Context, f formerPlan, t fsm.Target) bool {
	before, err := d.runner.specs.get(ctx, f.Former.Inputs.Spec)
	return err == nil && before.settingsOf(t.Project) == d.spec.settingsOf(t.Project) && f.HasPolicies == t.HasPolicies &&
		slices.Equal(f.Labels, t.Labels) && slices.Equal(f.Siblings, t.Siblings) && f.Former.Inputs.Hooks.Manifest == d.outcome.Config.Inputs.Hooks.Manifest
}

func (s *spec) settingsOf(project fsm.Project) string {
	p, _ := s.project(project)
	data, _ := json.Marshal([]any{p, s.Workflows[p.Workflow], s.Policies, s.Orphans, s.DefaultVersion, s.TrustsPrograms, s.Deployed}) // plain data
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
