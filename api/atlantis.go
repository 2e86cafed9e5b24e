package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

const atlantisHeader, atlantisScheme = "X-Atlantis-Token", "atlantis"

func (s *server) atlantisRoutes() {
	s.api.OpenAPI().Components.SecuritySchemes[atlantisScheme] = &huma.SecurityScheme{Type: "apiKey", In: "header", Name: atlantisHeader}
	s.atlantisRoute(route{"POST /api/plan", "atlantis-plan", "Atlantis's API: plan a ref, and wait for the result"}, s.atlantisRun(false))
	s.atlantisRoute(route{"POST /api/apply", "atlantis-apply", "Atlantis's API: plan and apply a ref, and wait for the result"}, s.atlantisRun(true))
	s.atlantisRoute(route{"GET /api/locks", "atlantis-locks", "Atlantis's API: list the locks"}, s.atlantisLocks)
	s.atlantisRoute(route{"GET /status", "atlantis-status", "Atlantis's API: say whether this node is busy or shutting down"}, s.atlantisStatus)
}

// atlantisRoute adds a route that is compatible with Atlantis's API. It also accepts
// the credential in Atlantis's header, and its errors also have the "error" field that
// Atlantis's clients read.
func (s *server) atlantisRoute(r route, h handler) {
	s.handleRaw(open, r, func(w http.ResponseWriter, req *http.Request) error {
		if token := req.Header.Get(atlantisHeader); token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		authorized, err := s.authorize(w, req, r.id, byMethod.role(req.Method))
		if err == nil {
			err = h(w, req.WithContext(authorized))
		}
		if err != nil {
			p := s.problemOf(r.pattern, err)
			maps.Copy(w.Header(), headersOf(p))
			w.Header().Set("Content-Type", p.ContentType(""))
			w.WriteHeader(p.Status)
			_ = json.NewEncoder(w).Encode(struct {
				wire.Problem
				Error string `json:"error"`
			}{*p, p.Detail})
		}
		return nil
	})
	secured := r.operation(byMethod)
	path := s.api.OpenAPI().Paths[secured.Path]
	op := cmp.Or(path.Get, path.Post)
	op.Parameters, op.Security = secured.Parameters, secured.Security
	op.Security = append(op.Security, map[string][]string{atlantisScheme: {string(byMethod.role(op.Method))}})
}

// atlantisRequest has no PR field. A call never acts on behalf of a pull request, so it
// can neither use nor release a pull request's locks.
type atlantisRequest struct {
	Repository, Ref, Type string
	BaseBranch            string `json:"base_branch"`
	Projects              []string
	Paths                 []struct {
		Directory, Workspace string
		ProjectName          string `json:"project_name"`
	}
}

type atlantisReply struct {
	Error          *string
	Failure        string
	PlansDeleted   bool
	ProjectResults []atlantisResult
}

// These are the numbers by which Atlantis identifies its commands.
const atlantisApply, atlantisPlan = 0, 1

type atlantisResult struct {
	Command                                        int
	SubCommand, RepoRelDir, Workspace, ProjectName string
	// Error is set if Terraform failed, and Failure if Atoll refused to run it.
	Error                                             *string
	Failure                                           string
	PlanSuccess                                       *atlantisPlanSuccess
	ApplySuccess, VersionSuccess                      string
	PolicyCheckResults, ImportSuccess, StateRmSuccess *struct{}
	SilencePRComments                                 []string
}

type atlantisPlanSuccess struct {
	TerraformOutput, LockURL, RePlanCmd, ApplyCmd string
	MergedAgain                                   bool
}

func (s *server) atlantisRun(apply bool) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		req, err := s.readAtlantisRequest(w, r)
		if err != nil {
			return err
		}
		req.Apply = apply
		plan, err := s.createPlan(r.Context(), req)
		if err == nil {
			plan, err = s.awaitPlan(r.Context(), fsm.JobID(-plan.Pull))
		}
		if err != nil {
			return err
		} else if plan.Busy() {
			return problem(http.StatusServiceUnavailable, "this node is shutting down, and the work goes on: follow it at /v1/plans/%s", plan.ID)
		}
		status, out := http.StatusOK, atlantisReply{ProjectResults: []atlantisResult{}}
		if plan.State != wire.PlanPlanned && plan.State != wire.PlanApplied {
			status = http.StatusInternalServerError
		}
		if plan.Error != "" {
			out.Error = &plan.Error
		}
		for _, p := range plan.Projects {
			out.ProjectResults = append(out.ProjectResults, s.atlantisResult(r.Context(), p, plan.ApplyJob != ""))
		}
		return reply(w, status, out)
	}
}

func (s *server) readAtlantisRequest(w http.ResponseWriter, r *http.Request) (out wire.NewPlan, _ error) {
	data, err := s.readBody(w, r, maxJSONBody)
	if err != nil {
		return out, err
	}
	var req atlantisRequest
	if err := json.Unmarshal(data, &req); err != nil {
		return out, problem(http.StatusBadRequest, "the body is not a request: %v", err)
	} else if req.Repository == "" || req.Ref == "" || req.Type == "" {
		return out, problem(http.StatusBadRequest, "Repository, Ref and Type are required")
	}
	out = wire.NewPlan{Repo: req.Repository, Ref: req.Ref, Base: req.BaseBranch}
	for _, f := range s.Forges {
		if strings.EqualFold(f.Kind(), req.Type) {
			out.Host = f.Host()
		}
	}
	for _, name := range req.Projects {
		out.Projects = append(out.Projects, wire.Selector{Name: name})
	}
	for _, p := range req.Paths {
		sel := wire.Selector{Name: p.ProjectName}
		if sel.Name == "" {
			sel.Dir, sel.Workspace = cmp.Or(p.Directory, "."), p.Workspace
		}
		out.Projects = append(out.Projects, sel)
	}
	switch {
	case out.Host == "":
		return out, problem(http.StatusBadRequest, "this node has no forge of the Type %.40q", req.Type)
	case len(out.Projects) == 0 || len(out.Projects) > fsm.MaxProjects: // in Atlantis's API, an empty list does not mean all projects
		return out, problem(http.StatusBadRequest, "name from 1 to %d projects, in Projects or Paths", fsm.MaxProjects)
	}
	return out, nil
}

func (s *server) atlantisResult(ctx context.Context, p wire.PlanProject, applied bool) atlantisResult {
	out, run := atlantisResult{Command: atlantisPlan, RepoRelDir: p.Dir, Workspace: p.Workspace, ProjectName: p.Name}, p.Plan
	if applied {
		out.Command, run = atlantisApply, p.Apply
	}
	switch {
	case run == nil:
		out.Failure = cmp.Or(p.Error, describeForRef(fsm.Reason{Cause: fsm.CauseIncomplete}))
	case run.Cause == string(fsm.CauseError):
		out.Error = new(strings.TrimSpace(p.Error + "\n" + s.outputOf(ctx, run.ID)))
	case p.Error != "":
		out.Failure = p.Error
	case applied:
		out.ApplySuccess = s.outputOf(ctx, run.ID)
	default:
		out.PlanSuccess = &atlantisPlanSuccess{TerraformOutput: s.outputOf(ctx, run.ID)}
	}
	return out
}

// outputOf returns a run's output. It never fails, because an apply that succeeded must
// not get an error response just because its output cannot be read.
func (s *server) outputOf(ctx context.Context, runID string) string {
	const limit = 4 << 20
	number, _ := strconv.ParseUint(runID, 10, 64) // it came from a number
	run, _ := s.localRun(fsm.RunID(number))
	if run.Output.Shown == "" {
		return ""
	}
	var text []byte
	content, err := s.Store.Blobs().OpenVerified(ctx, run.Output.Shown)
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(content, limit))
		_ = content.Close()
	}
	if err != nil || len(text) == limit {
		text = fmt.Appendf(text, "\n[the whole output is at /v1/runs/%s/output]", runID)
	}
	return string(text)
}

type atlantisLock struct {
	Name, ProjectName, ProjectRepo, ProjectRepoPath, PullID, PullURL, User, Workspace string
	Time                                                                              time.Time
}

func (s *server) atlantisLocks(w http.ResponseWriter, r *http.Request) error {
	out := struct{ Locks []atlantisLock }{[]atlantisLock{}}
	err := s.read(r.Context(), func(v *fsm.View) {
		for _, l := range v.Locks(fsm.Page{Limit: -1}).Items {
			owner, _ := v.Pull(l.Owner.Pull)
			repo, p := l.Resource.Repo.Name, l.Resource.Project
			out.Locks = append(out.Locks, atlantisLock{
				Name: strings.Join([]string{repo, p.Dir, p.Workspace, p.Name}, "/"), ProjectName: p.Name, ProjectRepo: repo, ProjectRepoPath: p.Dir, Workspace: p.Workspace,
				PullID: strconv.FormatInt(max(l.Owner.Pull.Number, 0), 10), PullURL: owner.State.URL, User: owner.State.Author, Time: l.Since,
			})
		}
	})
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, out)
}

func (s *server) atlantisStatus(w http.ResponseWriter, _ *http.Request) error {
	var runs []fsm.Run
	if err := s.Store.View(func(v *fsm.View) { runs = v.RunsOn(s.Store.ID()) }); err != nil {
		return err
	}
	return reply(w, http.StatusOK, struct {
		ShuttingDown bool   `json:"shutting_down"`
		InProgress   int    `json:"in_progress_operations"`
		Version      string `json:"version"`
	}{s.Stopping.Err() != nil, len(slices.DeleteFunc(runs, func(r fsm.Run) bool { return r.State.Ended() })), s.Version})
}
