// Package gitlabsite makes a standin.Site behave as GitLab is documented to.
//
// An organisation is a group, whose name may be a path, and a team is a private
// subgroup of it. Bot is a group access token's account. Of the rate limits,
// Writes holds for new notes alone.
package gitlabsite

import (
	"time"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// Options say what kind of GitLab it is.
type Options struct {
	// Prefix is the path below which it lies, like "/gitlab".
	Prefix string
	// PageSize caps a page; 0 means 100.
	PageSize int
	// NoTotals treats every list as too long to count.
	NoTotals bool
	// NoApprovalTimes leaves out approved_at, as older versions do.
	NoApprovalTimes bool
}

// Site is a running stand-in for GitLab. Its URL is the adapter's Hostname.
type Site struct {
	*standin.Site
	front *front
}

// Start starts a site that lives as long as t.
func Start(t harness.T, options Options) *Site {
	t.Helper()
	s := &Site{}
	s.Site = standin.Start(t, options.Prefix, func(site *standin.Site) standin.Front {
		s.front = newFront(site, options)
		return s.front
	})
	return s
}

// Lags are GitLab's own delays, and work as model.Delays do.
type Lags struct {
	// Diff is how long a new merge request has no diff, and so no head.
	Diff time.Duration
	// Pipeline is how long after a push CI makes its pipeline.
	Pipeline time.Duration
}

// SetLags sets them for all projects.
func (s *Site) SetLags(lags Lags) { s.Do(func() { s.front.lags = lags }) }

// Collide answers the next n commit statuses with 409.
func (s *Site) Collide(n int) { s.Do(func() { s.front.collisions = n }) }

// CI is a kind of pipeline that a project runs for each head. It has one job,
// "test", which has succeeded unless SetJob says otherwise.
type CI int

// The kinds of CI.
const (
	NoCI CI = iota
	BranchPipelines
	MergeRequestPipelines
	MergedResultsPipelines
)

// Project has a project's settings.
type Project struct {
	CI CI
	// PipelinesMustSucceed is also implied by a model.Protection with Contexts.
	PipelinesMustSucceed, SkippedSucceeds bool
	// OnlyMaintainersMerge is GitLab's default for the main branch, but not the stand-in's.
	OnlyMaintainersMerge bool
	// UnresolvedThreads holds back all its merge requests.
	UnresolvedThreads bool
	// MergeTrains are enforced. A merge request stays on its train until the test merges it, or calls LeaveTrain.
	MergeTrains bool
}

// Configure replaces a project's settings.
func (s *Site) Configure(r *standin.Repo, settings Project) {
	s.Do(func() { s.front.projects[r.Model] = settings })
}

// Role is an access level.
type Role int

// The roles.
const (
	Guest      Role = 10
	Reporter   Role = 20
	Developer  Role = 30
	Maintainer Role = 40
)

// AddToGroup gives user a role in a group, and so in everything beneath it.
func (s *Site) AddToGroup(group string, user harness.User, role Role) {
	s.Do(func() { s.front.members = append(s.front.members, membership{group, s.World.Account(user.Name), role}) })
}

// Token describes an access token.
type Token struct {
	// Scopes are just api unless SetToken is called.
	Scopes []string
	// Expires is zero for never.
	Expires time.Time
}

// SetToken changes what a user's token is good for.
func (s *Site) SetToken(user harness.User, token Token) {
	s.Do(func() { s.front.tokens[s.World.Account(user.Name)] = token })
}

// SetJob adds a job to the head pipeline, which must exist, or replaces the one of its name.
func (s *Site) SetJob(t harness.T, p *standin.Pull, job Job) {
	t.Helper()
	var head *pipeline
	s.Do(func() {
		if head = s.front.headPipeline(p.Model); head != nil {
			s.front.setJob(head, job)
		}
	})
	if head == nil {
		t.Fatalf("%s has no pipeline", p.URL)
	}
}

// Pipelines lists all those of a merge request's project, oldest first.
func (s *Site) Pipelines(p *standin.Pull) (all []Pipeline) {
	s.Do(func() {
		head := s.front.headPipeline(p.Model)
		for _, each := range s.front.pipelines[p.Repo.Model] {
			view := Pipeline{Source: each.source, Ref: each.ref, Head: each == head}
			for _, j := range each.jobs {
				view.Jobs = append(view.Jobs, j.Job)
			}
			all = append(all, view)
		}
	})
	return all
}

// TeamPath is the name under which GitLab knows a team of Repo.AddToTeam.
func TeamPath(r *standin.Repo, team string) string { return r.Owner + "/" + team }

func teamPath(team *model.Team) string { return team.Org.Name + "/" + team.Name }
