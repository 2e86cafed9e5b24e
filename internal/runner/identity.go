package runner

import (
	"context"
	"errors"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/identity"
	"github.com/atoll/atoll/internal/workqueue"
)

// identityOf returns the identity of a project or, for the zero project, of hooks.
func (s *spec) identityOf(p fsm.Project) config.Identity {
	if project, err := s.project(p); err == nil {
		return project.Identity
	}
	return s.HookIdentity
}

// checkIssuer returns an error if a run is to have an identity and cannot get
// it. The run would otherwise use the node's own credentials.
func (r *Runner) checkIssuer(id config.Identity) error {
	if id == (config.Identity{}) {
		return nil
	} else if r.cfg.IdentityIssuer == "" {
		return errors.New("repos.yaml gives this run an identity, but the node has no --identity-issuer")
	} else if refusal := fsm.RequireFormat("identity in repos.yaml", fsm.Format2, r.store.Format()); refusal != nil {
		return errors.New(refusal.Message)
	}
	return nil
}

// prepareIdentity decides what the run's tokens will say. It writes none.
func (a *attempt) prepareIdentity(job fsm.Job, jobSpec *spec) error {
	r, id := a.runner, jobSpec.identityOf(a.Stage.Project)
	if err := r.checkIssuer(id); err != nil || r.cfg.IdentityIssuer == "" || r.store.Format() < fsm.Format2 {
		return err
	}
	a.Grant = &identity.Grant{Issuer: r.cfg.IdentityIssuer, Identity: id, Dir: a.credentialsDir(), Run: identity.Run{
		ID: a.Run, Kind: a.Kind, Pull: job.Pull, Project: a.Stage.Project,
		Commit: job.State.Head, BaseBranch: job.State.BaseBranch, Fork: job.State.Fork, User: a.Stage.Facts.User,
	}}
	return a.retry(downloadRetryLimit, func(ctx context.Context) error { return r.signer.Prepare(ctx, a.Grant) })
}

// issueIdentity writes the run's first tokens, and returns the supervisor's
// environment. It must not be called before the run's start is committed.
func (a *attempt) issueIdentity(env []string) ([]string, error) {
	if a.Grant == nil {
		return env, nil
	}
	return a.Grant.Env(env), a.runner.signer.Issue(context.WithoutCancel(a.stopped), *a.Grant)
}

// renewIdentity replaces the run's tokens at intervals until ctx ends. An attempt
// that a restart has left without tokens may never have started, and gets none.
func (a *attempt) renewIdentity(ctx context.Context) {
	if a.Grant == nil || !a.Grant.Written() {
		return
	}
	every := min(credentialRenewal, a.runner.cfg.JanitorInterval)
	for pause := max(time.Until(a.Began.Add(every)), 0); workqueue.Sleep(ctx, pause); pause = every {
		if err := a.runner.signer.Issue(ctx, *a.Grant); err != nil && ctx.Err() == nil {
			a.runner.quiet.Warn("cannot renew a run's identity token", "run", a.Run, "error", err)
		}
	}
}
