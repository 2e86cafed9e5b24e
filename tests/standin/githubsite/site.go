// Package githubsite is a stand-in for GitHub, laid out as an Enterprise Server:
// REST below /api/v3 and GraphQL at /api/graphql. It serves the part of each that
// Atoll uses. The contract suite holds it to GitHub's published descriptions.
package githubsite

import (
	"fmt"
	"net/http"
	"time"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// Where the APIs are.
const (
	RESTPrefix  = "/api/v3"
	GraphQLPath = "/api/graphql"
)

// HostedLimits are github.com's, for SetRateLimits, if a minute lasts that long. A site starts with none.
// REST and GraphQL each have their own Calls. A write takes 5 of a minute's 900 points.
func HostedLimits(minute time.Duration) standin.RateLimits {
	return standin.RateLimits{
		Calls:     standin.Quota{Count: 5000, Window: 60 * minute},
		Writes:    []standin.Quota{{Count: 180, Window: minute}},
		Notifying: []standin.Quota{{Count: 80, Window: minute}, {Count: 500, Window: 60 * minute}},
	}
}

// Site is a running GitHub.
type Site struct {
	*standin.Site
	// App is set by StartWithApp.
	App *App

	hub *hub
}

// hub is the standin.Front, with what only GitHub has. The site's lock guards it.
type hub struct {
	site  *standin.Site
	world *model.World
	mux   *http.ServeMux

	apps      []*App
	leases    map[string]lease
	tokens    map[*model.Account]Token
	rulesets  map[*model.Repo]Ruleset
	checkRuns map[string][]CheckRun // by commit
	threads   map[*model.Pull][]bool
	pushes    map[*model.Repo][]push

	queues       map[*model.Repo][]*queueEntry
	stacks       map[*model.Pull][]*model.Pull
	asyncResults map[string]object
	old          bool
}

// Start starts a GitHub on which Atoll uses Bot's token.
func Start(t harness.T) *Site {
	t.Helper()
	h := &hub{
		leases: map[string]lease{}, tokens: map[*model.Account]Token{}, rulesets: map[*model.Repo]Ruleset{},
		checkRuns: map[string][]CheckRun{}, threads: map[*model.Pull][]bool{}, pushes: map[*model.Repo][]push{},
		queues: map[*model.Repo][]*queueEntry{}, stacks: map[*model.Pull][]*model.Pull{}, asyncResults: map[string]object{},
	}
	return &Site{hub: h, Site: standin.Start(t, "", func(site *standin.Site) standin.Front {
		h.site, h.world, h.mux = site, site.World, h.newMux()
		h.recordPushes()
		return h
	})}
}

// StartWithApp starts a GitHub on which Atoll is App. That gets installed on the
// owner of each new repository, and Bot is its account, which has no token.
func StartWithApp(t harness.T) *Site {
	t.Helper()
	s := Start(t)
	s.App = s.NewApp(t, "atoll")
	s.Bot = harness.User{Name: s.App.account.Name}
	return s
}

// MakeOld takes away what an older Enterprise Server lacks: stacks, asynchronous merges, and some fields of rules.
func (s *Site) MakeOld() { s.Do(func() { s.hub.old = true }) }

// NewRepo is standin.Site.NewRepo.
func (s *Site) NewRepo(t harness.T, files map[string]string) *standin.Repo {
	t.Helper()
	return s.installed(s.Site.NewRepo(t, files))
}

// NewOrgRepo is standin.Site.NewOrgRepo.
func (s *Site) NewOrgRepo(t harness.T, org string, files map[string]string) *standin.Repo {
	t.Helper()
	return s.installed(s.Site.NewOrgRepo(t, org, files))
}

func (s *Site) installed(r *standin.Repo) *standin.Repo {
	if s.App != nil {
		s.App.Install(r)
	}
	return r
}

func (h *hub) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.mux.ServeHTTP(w, r) }

func (*hub) HeadRef(number int64) string { return fmt.Sprintf("refs/pull/%d/head", number) }

func (h *hub) PullURL(p *model.Pull) string {
	return fmt.Sprintf("%s/%s/pull/%d", h.site.URL, p.Repo.FullName(), p.Number)
}
