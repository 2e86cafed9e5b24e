package runner

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/internal/workqueue"
)

const noSandbox = "it cannot put runs in a sandbox, and --sandbox=off is not set: "

// LacksSandbox reports whether a node's reason for taking no runs is its kernel, and gives the detail.
func LacksSandbox(unschedulable string) (detail string, ok bool) {
	return strings.CutPrefix(unschedulable, noSandbox)
}

const (
	// homeFormat names a job's home. The time is there because a recovery can reuse ids.
	homeFormat = "job%d-%x"
	// homeSweepInterval is short, since a home may hold the credentials that a job has obtained.
	homeSweepInterval = 5 * time.Second
	// maxTmpDir leaves room for the name of a provider's socket, whose path is limited to 107 bytes.
	maxTmpDir = 85
)

// confine decides what the run may reach, and gives it the job's home.
func (a *attempt) confine(job fsm.Job, co *checkout.Checkout) error {
	node, s := a.runner.cfg.Sandbox, &a.Stage
	if node == nil {
		return nil
	}
	policy := node.Policy()
	home, err := node.Home(fmt.Sprintf(homeFormat, job.ID, job.Created.Unix()), policy)
	if err != nil {
		return err
	}
	// A rule can only be made for a path that exists.
	readable := []string{s.BinDir, a.credentialsDir()}
	if s.Providers.Dir != "" {
		readable = append(readable, s.Providers.Packages())
	}
	for _, dir := range readable {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	s.Sandbox = &workflow.Sandbox{Env: home.Env(), Private: filepath.Join(string(a.dir), "providers")}
	s.Sandbox.Policy = co.Confine(policy.With(sandbox.Read, append(readable, a.dir.Log())...).With(sandbox.Write, s.Scratch, home.Dir(), home.Tmp()))

	// A plan may name a temporary file, which its apply must find at the same path. The
	// apply belongs to another job, but has the same checkout.
	if link := filepath.Join(filepath.Dir(co.Path()), "tmp"); len(link) <= maxTmpDir {
		s.Sandbox.Env = append(s.Sandbox.Env, "TMPDIR="+link)
		return os.Symlink(home.Tmp(), link)
	} else if len(home.Tmp()) > maxTmpDir {
		s.Sandbox.Env = append(s.Sandbox.Env, "PLUGIN_UNIX_SOCKET_DIR=/dev/shm")
	}
	return nil
}

// explainDenial adds to a failed result the path that the sandbox has refused, if its output names one.
func (a *attempt) explainDenial(result *workflow.Result) {
	if a.Stage.Sandbox == nil || result.State != fsm.RunFailed {
		return
	}
	log, err := os.Open(a.dir.Log())
	if err != nil {
		return
	}
	defer func() { _ = log.Close() }()
	if size, err := log.Seek(0, io.SeekEnd); err == nil {
		if why := a.Stage.Sandbox.Policy.Explain(result.Error + "\n" + a.Stage.LastOutput(*result, io.NewSectionReader(log, 0, size))); why != "" {
			result.Error += ". " + why
		}
	}
}

// sweepHomes removes the homes of jobs that have ended, until ctx ends.
func (r *Runner) sweepHomes(ctx context.Context) {
	for r.cfg.Sandbox != nil && workqueue.Sleep(ctx, homeSweepInterval) {
		entries, _ := os.ReadDir(r.cfg.Sandbox.HomesDir())
		for _, e := range entries {
			var job fsm.JobID
			if _, err := fmt.Sscanf(e.Name(), homeFormat, &job, new(int64)); err == nil {
				if r.needsHome(job) {
					continue
				}
			} else if info, err := e.Info(); err != nil || time.Since(info.ModTime()) < time.Hour {
				continue // whoever made it removes it, unless the server crashed
			}
			if err := disk.RemoveAll(filepath.Join(r.cfg.Sandbox.HomesDir(), e.Name())); err != nil {
				r.quiet.Warn("cannot remove a job's home directory", "error", err)
			}
		}
	}
}

// needsHome reports whether a job has a run that has not ended, or that is still executing here.
func (r *Runner) needsHome(job fsm.JobID) (needed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.store.View(func(v *fsm.View) {
		for _, run := range v.RunsOf(job) {
			needed = needed || !run.State.Ended()
		}
		for assignment := range r.attempts {
			run, _ := v.Run(assignment.Run)
			needed = needed || run.Job == job
		}
	})
	return needed || err != nil
}
