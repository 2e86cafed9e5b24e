package api

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/checkout"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/forge"
)

// forgeTimeout is how long a request waits for a forge.
const forgeTimeout = 30 * time.Second

type planQuery struct {
	ID          uint64  `path:"id"`
	WaitSeconds float64 `query:"wait_seconds" minimum:"0" maximum:"60" doc:"How long to hold the answer back while it is being planned or applied."`
}

func (s *server) refRoutes() {
	handleJSON(s, byMethod, route{"POST /v1/plans", "create-plan", "Plan a ref that has no pull request, and perhaps apply it"},
		func(ctx context.Context, in *body[wire.NewPlan]) (wire.Plan, error) {
			return s.createPlan(ctx, in.Body)
		})
	handleJSON(s, byMethod, route{"GET /v1/plans/{id}", "show-plan", "Show a ref's plan, or wait for it"}, func(ctx context.Context, q *planQuery) (wire.Plan, error) {
		plan, err := find(ctx, s, q.ID, findPlan)
		if err != nil || !plan.Busy() || q.WaitSeconds == 0 {
			return plan, err
		}
		ctx, cancel := context.WithTimeout(ctx, duration(q.WaitSeconds))
		defer cancel()
		return s.awaitPlan(ctx, fsm.JobID(q.ID))
	})
	handleJSON(s, byMethod, route{"POST /v1/plans/{id}/apply", "apply-plan", "Apply a ref's plan that was kept"}, s.applyPlan)
	handleAction(s, route{"DELETE /v1/plans/{id}", "discard-plan-of-ref", "Discard a ref's plan, and free its locks"}, func(ctx context.Context, in *byID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			owner, ok := v.RefOwner(fsm.JobID(in.ID))
			return fsm.DiscardRef{Plan: fsm.JobID(in.ID)}, auditEntryOn(ctx, owner.ID, owner.State.HeadBranch), found(ok, "plan", in.ID)
		})
	})
	s.atlantisRoutes()
}

// repeated reports whether the command has already succeeded under the caller's
// idempotency key. In that case the forge must not be asked again, because the ref may
// be gone by now.
func (s *server) repeated(ctx context.Context, op fsm.Op) (bool, error) {
	return find(ctx, s, commandKey(ctx, op), func(v *fsm.View, key string) (bool, error) { return v.Succeeded(key), nil })
}

func (s *server) createPlan(ctx context.Context, req wire.NewPlan) (wire.Plan, error) {
	var op fsm.PlanRef
	repeat, err := s.repeated(ctx, op)
	if err == nil && !repeat {
		op, err = s.admitRef(ctx, req)
	}
	if err != nil {
		return wire.Plan{}, err
	}
	result, err := s.command(ctx, op, nil) // the op writes its own audit entry, which needs the plan's id
	if err != nil {
		return wire.Plan{}, err
	}
	return find(ctx, s, uint64(result.Job), findPlan)
}

// admitRef checks a request by the same rules as a comment on a pull request, and looks
// up the ref's commit.
func (s *server) admitRef(ctx context.Context, req wire.NewPlan) (op fsm.PlanRef, err error) {
	if req.Apply && req.KeepSeconds > 0 {
		return op, problem(http.StatusBadRequest, "a plan is either applied at once or kept, not both")
	}
	op = fsm.PlanRef{Args: req.Args, User: callOf(ctx).name, AfterPlan: fsm.AfterPlan{Apply: req.Apply, Keep: duration(req.KeepSeconds)}}
	op.Track = s.Store.Format() >= fsm.Format2
	if _, err = s.readAsComment(fsm.Request{Verb: fsm.VerbPlan, Args: req.Args}); err != nil {
		return op, err
	}
	for _, p := range req.Projects {
		if p == (wire.Selector{}) {
			return op, problem(http.StatusBadRequest, "each of the projects needs a dir, a workspace or a name")
		}
		sel, err := s.readAsComment(fsm.Request{Verb: fsm.VerbPlan, Selector: fsm.Selector{Dir: p.Dir, Workspace: p.Workspace, Name: p.Name, Pattern: true}})
		if err != nil {
			return op, err
		}
		op.Selectors = append(op.Selectors, sel)
	}
	if req.Apply {
		if err := s.mayApply(op.Selectors); err != nil {
			return op, err
		}
	}
	if op.Repo, op.State, err = s.locate(ctx, req); err != nil {
		return op, err
	}
	rules := s.Repos.For(op.Repo, op.State.BaseBranch)
	if !rules.Served {
		return op, problem(http.StatusForbidden, "the server's repos.yaml does not serve the branch %s; to plan for one that it does, name that as the base", op.State.BaseBranch)
	}
	op.Labels, op.AfterPlan.Labels = rules.Placement().LabelsFor(fsm.VerbPlan), rules.Placement().LabelsFor(fsm.VerbApply)
	return op, nil
}

// readAsComment formats a request as a comment and parses it, so that the API can do
// nothing that a comment could not.
func (s *server) readAsComment(r fsm.Request) (fsm.Selector, error) {
	read, err := s.Filter.Grammar.Parse(s.Filter.Grammar.Format(r))
	switch _, forbidden := errors.AsType[comment.Forbidden](err); {
	case forbidden:
		return fsm.Selector{}, problem(http.StatusForbidden, "%v", err)
	case errors.Is(err, comment.ErrNotCommand):
		return fsm.Selector{}, problem(http.StatusBadRequest, "projects and arguments must be plain text on one line")
	case err != nil:
		return fsm.Selector{}, problem(http.StatusBadRequest, "%v", err)
	}
	return read.Selector, nil
}

func (s *server) mayApply(selectors []fsm.Selector) error {
	r := fsm.Request{Verb: fsm.VerbApply}
	if len(selectors) > 0 {
		r.Selector = selectors[0]
	}
	_, err := s.readAsComment(r)
	return err
}

// forgeOf finds the forge that a request refers to, and removes any host prefix from
// the repository's name.
func (s *server) forgeOf(host, name string) (forge.Forge, fsm.Repo, error) {
	var hosts []string
	for _, f := range s.Forges {
		rest, prefixed := strings.CutPrefix(name, f.Host()+"/")
		if strings.EqualFold(host, f.Host()) || host == "" && (prefixed || len(s.Forges) == 1) {
			return f, fsm.Repo{Host: f.Host(), Name: rest}, nil
		}
		hosts = append(hosts, f.Host())
	}
	return nil, fsm.Repo{}, problem(http.StatusBadRequest, "name the repository's host, which must be one of: %s", strings.Join(hosts, ", "))
}

func (s *server) allow(repo fsm.Repo) error {
	if !s.Filter.Allowlist.Allows(repo) {
		return problem(http.StatusForbidden, "%.200s is not in --repo-allowlist", repo)
	}
	return nil
}

// locate asks the forge for the repository's canonical name, and for the commits of the
// ref and its base.
func (s *server) locate(ctx context.Context, req wire.NewPlan) (repo fsm.Repo, state fsm.PullState, err error) {
	f, repo, err := s.forgeOf(req.Host, req.Repo)
	if err == nil {
		err = s.allow(repo)
	}
	if err != nil {
		return repo, state, err
	}
	ctx, cancel := context.WithTimeout(ctx, forgeTimeout)
	defer cancel()
	known, err := f.Repository(ctx, repo)
	if err != nil {
		return repo, state, forgeProblem(repo, err)
	} else if !strings.EqualFold(known.Name, repo.Name) {
		return repo, state, problem(http.StatusNotFound, "%s is now called %s", repo.Name, known.Name)
	}
	repo.Name = known.Name
	head, err := findRef(ctx, f, repo, req.Ref)
	if err != nil {
		return repo, state, err
	}
	state = fsm.PullState{Head: head.Commit, HeadBranch: head.Name, BaseBranch: known.DefaultBranch}
	if req.Base != "" {
		state.BaseBranch = strings.TrimPrefix(req.Base, "refs/heads/")
		state.Base, err = findBranch(ctx, f, repo, state.BaseBranch)
	} else if head.Branch {
		state.BaseBranch = head.Name
	}
	return repo, state, err
}

func findRef(ctx context.Context, f forge.Forge, repo fsm.Repo, name string) (ref checkout.Ref, err error) {
	remote, err := f.Remote(ctx, repo)
	if err == nil {
		ref, err = checkout.FindRef(ctx, remote, name)
	}
	return ref, forgeProblem(repo, err)
}

func findBranch(ctx context.Context, f forge.Forge, repo fsm.Repo, name string) (fsm.Commit, error) {
	ref, err := findRef(ctx, f, repo, "refs/heads/"+name)
	return ref.Commit, err
}

func forgeProblem(repo fsm.Repo, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, checkout.ErrBadRef), forge.Is(err, forge.Refused), forge.Is(err, forge.Gone):
		return problem(http.StatusNotFound, "%.200s: %v", repo.Name, err)
	}
	return problem(http.StatusBadGateway, "cannot ask the forge about %.200s: %v", repo.Name, err)
}

func (s *server) applyPlan(ctx context.Context, in *byID) (wire.Plan, error) {
	op := fsm.ApplyRef{Plan: fsm.JobID(in.ID), User: callOf(ctx).name}
	job, err := find(ctx, s, in.ID, func(v *fsm.View, id uint64) (fsm.Job, error) {
		_, ok := v.RefOwner(op.Plan)
		job, _ := v.Job(op.Plan)
		return job, found(ok, "plan", id)
	})
	var repeat bool
	if err == nil {
		repeat, err = s.repeated(ctx, op)
	}
	if err == nil && !repeat {
		op.Base, err = s.admitApply(ctx, job)
	}
	if err == nil {
		err = s.perform(ctx, op, auditEntryOn(ctx, job.Pull, job.State.HeadBranch))
	}
	if err != nil {
		return wire.Plan{}, err
	}
	return find(ctx, s, in.ID, findPlan)
}

// admitApply checks that a kept plan may be applied. It returns the current head of the
// plan's base branch, which the undiverged requirement is checked against.
func (s *server) admitApply(ctx context.Context, plan fsm.Job) (fsm.Commit, error) {
	repo := plan.Pull.Repo
	if err := s.allow(repo); err != nil {
		return "", err
	}
	if err := s.mayApply(plan.Selectors); err != nil || plan.State.Base == "" {
		return "", err
	}
	f, _, err := s.forgeOf(repo.Host, repo.Name)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, forgeTimeout)
	defer cancel()
	return findBranch(ctx, f, repo, plan.State.BaseBranch)
}

// awaitPlan waits until a plan is no longer busy, ctx ends or the node shuts down, and
// returns the plan as it is then. This node must already know the plan. It needs no
// quorum.
func (s *server) awaitPlan(ctx context.Context, id fsm.JobID) (plan wire.Plan, err error) {
	watch := s.Store.Watch(fsm.TopicRuns)
	defer watch.Close()
	for last := false; !last; {
		select {
		case <-watch.Ready():
			watch.Take()
		case <-ctx.Done():
			last = true
		case <-s.Closing.Done():
			last = true
		}
		if failure := s.Store.View(func(v *fsm.View) {
			if owner, _ := v.RefOwner(id); last || owner.Job == 0 {
				plan, err = findPlan(v, uint64(id))
				last = true
			}
		}); failure != nil {
			return plan, failure
		}
	}
	return plan, err
}
