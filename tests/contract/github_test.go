package contract

import (
	"testing"
	"time"

	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/github"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/githubsite"
	"github.com/atoll/atoll/tests/standin/model"
)

func TestGitHubToken(t *testing.T) {
	runSuite(t, func(t *testing.T) driver { return startGitHub(t, githubsite.Start).lagging() })
}

func TestGitHubApp(t *testing.T) {
	runSuite(t, func(t *testing.T) driver { return startGitHub(t, githubsite.StartWithApp).lagging() })
}

type githubDriver struct {
	siteDriver
	hub *githubsite.Site
}

// startGitHub starts a stand-in whose every call is held to GitHub's descriptions.
func startGitHub(t *testing.T, start func(harness.T) *githubsite.Site) githubDriver {
	t.Helper()
	hub := start(t)
	t.Cleanup(func() { validateGitHubCalls(t, hub.Calls()) })
	return githubDriver{siteDriver{hub.Site, "ops"}, hub}
}

// lagging makes the stand-in as slow and as strict as the suite can bear.
func (d githubDriver) lagging() githubDriver {
	d.hub.SetDelays(model.Delays{Head: 200 * time.Millisecond, Verdict: 50 * time.Millisecond})
	d.hub.SetRateLimits(githubsite.HostedLimits(time.Minute))
	return d
}

func (githubDriver) Traits() traits { return traits{} }

func (d githubDriver) NewRepo(t *testing.T) repo { return d.newRepo(t) }

func (d githubDriver) newRepo(t *testing.T) siteRepo {
	t.Helper()
	return siteRepo{d.hub.NewOrgRepo(t, d.org, nil), d.hub.Host}
}

func (d githubDriver) Connect(t *testing.T, as credential) forge.Forge {
	t.Helper()
	return d.connect(t, func(c *github.Config) {
		c.PageSize, c.MissingFor = 2, 50*time.Millisecond
		switch app := d.hub.App != nil; {
		case as == outsider && app:
			c.AppID, c.AppSlug = d.hub.NewApp(t, "other").ID, "other"
		case as == outsider:
			c.Token = d.NewUser(t, "outsider").Token
		case as == invalid && app:
			c.AppID = 1
		case as == invalid:
			c.Token = "ghp_revoked"
		case as == privileged && !app:
			c.Token = d.hub.Author.Token
		}
	})
}

// connect returns an adapter with Atoll's own credential, and the defaults but for changes.
func (d githubDriver) connect(t *testing.T, changes ...func(*github.Config)) *github.Forge {
	t.Helper()
	config := github.Config{Hostname: d.hub.URL, WebhookSecret: secret}
	if app := d.hub.App; app != nil {
		config.AppID, config.AppKey, config.AppSlug = app.ID, app.Key, app.Slug
	} else {
		config.User, config.Token = "anyone", d.hub.Bot.Token
	}
	for _, change := range changes {
		change(&config)
	}
	f, err := github.New(config)
	must(t, err)
	return f
}
