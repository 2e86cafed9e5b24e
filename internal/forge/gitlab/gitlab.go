// Package gitlab adapts GitLab, hosted or self-managed, to forge.Forge.
//
// The token needs the scope api, and its account the role Developer. A pull
// request is a merge request, its number the iid, and a team a group's full path.
package gitlab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// Config says how to reach a GitLab.
type Config struct {
	// Hostname may have a scheme, a port and a path. Empty means gitlab.com.
	Hostname string
	// User is the name by which comments address Atoll. It need not be the
	// token's account.
	User  string
	Token string
	// WebhookSecret is a webhook's secret token, or its signing token.
	WebhookSecret string
	// StatusName begins the names of Atoll's statuses, and IgnoreStatusNames
	// those of other services. Mergeable ignores both.
	StatusName        string
	IgnoreStatusNames []string
	// MissingFor is how long a merge request that may be new must be missing
	// before it is Gone; 0 means a minute.
	MissingFor time.Duration
}

// Forge is one GitLab, reached with one token.
type Forge struct {
	*forge.Meter
	config Config
	base   *url.URL
	api    *sdk.Client

	// account is the id of the token's account, or 0 until GitLab has told us.
	account atomic.Int64
	// projectToken says whether that is a project access token's. It is set before account.
	projectToken atomic.Bool
	// statusTargets caches where the statuses of each commit go.
	statusTargets cache[pullCommit, statusTarget]
	// missing records since when each merge request that may be new has been
	// missing.
	missing cache[fsm.PullID, time.Time]
}

var _ forge.Forge = (*Forge)(nil)

// New checks config. It makes no call, so that a node starts while GitLab is down.
func New(config Config) (*Forge, error) {
	base, err := parseHostname(cmp.Or(config.Hostname, "gitlab.com"))
	if err != nil {
		return nil, fmt.Errorf("the GitLab hostname %w", err)
	}
	if err := forge.CheckToken(config.Token); err != nil {
		return nil, fmt.Errorf("the GitLab token %w", err)
	}
	if config.WebhookSecret == "" {
		return nil, errors.New("the GitLab webhook secret is empty, and webhooks must be authenticated")
	}
	meter := &forge.Meter{}
	api, err := newClient(base, config.Token, meter)
	if err != nil {
		return nil, fmt.Errorf("set up the GitLab client: %w", err)
	}
	config.MissingFor = cmp.Or(config.MissingFor, replicaLag)
	return &Forge{Meter: meter, config: config, base: base, api: api}, nil
}

// parseHostname never quotes raw in its errors: it may hold a password.
func parseHostname(raw string) (*url.URL, error) {
	if !strings.Contains(raw, "://") {
		raw = "https://" + raw
	}
	u, err := url.Parse(raw)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return nil, errors.New("must look like gitlab.example.com or https://example.com/gitlab")
	case u.User != nil:
		return nil, errors.New("must not hold a user or a password")
	case strings.ContainsAny(raw, "?#"):
		return nil, errors.New("must not have a query or a fragment")
	}
	path := strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/api/v4")
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: path}, nil
}

// Host implements forge.Forge.
func (f *Forge) Host() string { return f.base.Host }

// Kind implements forge.Forge.
func (*Forge) Kind() string { return "gitlab" }

// Login implements forge.Forge.
func (f *Forge) Login() string { return f.config.User }

// Limits implements forge.Forge. A note holds 1,000,000 characters, of which
// some are reserved for escapeQuickActions and forge.Fold.
func (*Forge) Limits() forge.Limits {
	return forge.Limits{Comment: 990_000, StatusDescription: maxStatusText}
}

// Ping implements forge.Forge.
func (f *Forge) Ping(ctx context.Context) error {
	_, _, err := f.identify(ctx)
	return err
}

// identify returns the token's account, and GitLab's time.
func (f *Forge) identify(ctx context.Context) (*sdk.User, time.Time, error) {
	t := f.task(ctx, "identify the token's account")
	user, resp, err := f.api.Users.CurrentUser(t.withContext)
	if err != nil {
		return nil, time.Time{}, t.failed(resp, err)
	}
	if user == nil || user.ID <= 0 {
		return nil, time.Time{}, t.broken("the answer names no account")
	}
	f.projectToken.Store(user.Bot && projectBot.MatchString(user.Username))
	f.account.Store(user.ID)
	return user, forge.ServerTime(resp.Header), nil
}

// self returns the id of the token's account, which survives a rename.
func (f *Forge) self(ctx context.Context) (int64, error) {
	if f.account.Load() == 0 {
		if err := f.Ping(ctx); err != nil {
			return 0, err
		}
	}
	return f.account.Load(), nil
}

// Remote implements forge.Forge.
func (f *Forge) Remote(ctx context.Context, repo fsm.Repo) (forge.Remote, error) {
	t, err := f.begin(ctx, "find the project", repo)
	if err != nil {
		return forge.Remote{}, err
	}
	// GitLab authenticates by the token, but requires a user that is not empty.
	return forge.Remote{URL: f.base.JoinPath(t.project + ".git").String(), User: "oauth2", Password: f.config.Token}, nil
}

// HeadRef implements forge.Forge.
func (*Forge) HeadRef(number int64) string { return fmt.Sprintf("refs/merge-requests/%d/head", number) }
