package contract

import (
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/gitlab"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/gitlabsite"
	"github.com/atoll/atoll/tests/standin/model"
)

func TestGitLab(t *testing.T) {
	runSuite(t, func(t *testing.T) driver {
		d := startGitLab(t, gitlabsite.Options{PageSize: 2})
		d.lab.SetDelays(model.Delays{Verdict: 50 * time.Millisecond})
		return d
	})
}

func TestGitLabOldAndBelowAPath(t *testing.T) {
	runSuite(t, func(t *testing.T) driver {
		return startGitLab(t, gitlabsite.Options{Prefix: "/tools/gitlab", PageSize: 2, NoTotals: true, NoApprovalTimes: true})
	})
}

type gitlabDriver struct {
	siteDriver
	lab *gitlabsite.Site
}

func startGitLab(t *testing.T, options gitlabsite.Options) gitlabDriver {
	t.Helper()
	lab := gitlabsite.Start(t, options)
	return gitlabDriver{siteDriver{lab.Site, "acme/cloud.ops"}, lab}
}

func (gitlabDriver) Traits() traits {
	return traits{ListsNoBase: true, HidesForks: true, TeamPaths: true}
}

func (d gitlabDriver) Connect(t *testing.T, as credential) forge.Forge {
	t.Helper()
	return d.connect(t, func(c *gitlab.Config) {
		c.MissingFor = 50 * time.Millisecond
		switch as {
		case privileged:
			d.lab.AddToGroup("acme", d.lab.Bot, gitlabsite.Guest)
		case outsider:
			c.Token = d.NewUser(t, "outsider").Token
		case invalid:
			c.Token = "glpat-revoked"
		}
	})
}

// connect returns an adapter with Atoll's own credential, and the defaults but for changes.
func (d gitlabDriver) connect(t *testing.T, changes ...func(*gitlab.Config)) *gitlab.Forge {
	t.Helper()
	config := gitlab.Config{
		Hostname: d.lab.URL, User: "anyone", Token: d.lab.Bot.Token, WebhookSecret: secret,
		StatusName: "atlantis", IgnoreStatusNames: []string{"staging"},
	}
	for _, change := range changes {
		change(&config)
	}
	f, err := gitlab.New(config)
	must(t, err)
	return f
}

// gitlabScene is a merge request on a GitLab of its own, with an adapter.
type gitlabScene struct {
	gitlabDriver
	t  *testing.T
	f  *gitlab.Forge
	r  *standin.Repo
	p  *standin.Pull
	id fsm.PullID
}

// newGitLabScene also makes the test parallel.
func newGitLabScene(t *testing.T, options gitlabsite.Options, settings gitlabsite.Project) gitlabScene {
	t.Helper()
	t.Parallel()
	d := startGitLab(t, options)
	s := gitlabScene{gitlabDriver: d, t: t, f: d.connect(t), r: d.lab.NewOrgRepo(t, d.org, nil)}
	d.lab.Configure(s.r, settings)
	return s.about(s.r.OpenPull(t, "topic", change))
}

// about turns to another merge request.
func (s gitlabScene) about(p *standin.Pull) gitlabScene {
	s.p, s.id = p, fsm.PullID{Repo: fsm.Repo{Host: s.lab.Host, Name: s.r.FullName()}, Number: p.Number}
	return s
}

func (s gitlabScene) head() fsm.Commit { return fsm.Commit(s.p.Head(s.t)) }

func (s gitlabScene) state() fsm.PullState {
	s.t.Helper()
	got, err := s.f.Pull(s.t.Context(), s.id)
	must(s.t, err)
	return got.State
}

func (s gitlabScene) setStatus(name string, state forge.State) {
	s.t.Helper()
	must(s.t, errorOf(s.f.SetStatus(s.t.Context(), s.id, forge.Status{Commit: s.head(), Context: name, State: state})))
}

func (s gitlabScene) wantError(err error, fault forge.Fault, says string) {
	s.t.Helper()
	if wantFault(s.t, err, fault); err != nil && !strings.Contains(err.Error(), says) {
		s.t.Errorf("%q does not say %q", err, says)
	}
}
