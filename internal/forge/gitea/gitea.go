// Package gitea adapts Gitea to forge.Forge.
//
// The token needs the scopes write:issue and write:repository, and its account
// needs write access to the repositories, but not admin. Without read:user too,
// Config.User must name that account.
package gitea

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// defaultPageSize is the most that Gitea gives, unless it is told otherwise.
const defaultPageSize = 50

// Config says how to reach a Gitea.
type Config struct {
	// BaseURL is Gitea's front page, which may lie below a path.
	BaseURL string
	// User is the name by which comments address Atoll. It need not be the
	// token's account if the token has the scope read:user.
	User          string
	Token         string
	WebhookSecret string
	// PageSize is how many items to ask for at once; 0 means 50.
	PageSize int
}

// Forge is one Gitea server, reached with one token.
type Forge struct {
	*forge.Meter
	config Config
	base   *url.URL
	http   *http.Client

	// account is the id of the token's account, or 0 until Gitea has told us.
	account atomic.Int64
}

var _ forge.Forge = (*Forge)(nil)

// New checks config. It makes no call, so that a node starts while Gitea is down.
func New(config Config) (*Forge, error) {
	base, err := parseBaseURL(config.BaseURL)
	badToken := forge.CheckToken(config.Token)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the Gitea base URL %w", err)
	case badToken != nil:
		return nil, fmt.Errorf("the Gitea token %w", badToken)
	case config.WebhookSecret == "":
		return nil, errors.New("the Gitea webhook secret is empty, and webhooks must be signed")
	case config.PageSize < 0:
		return nil, fmt.Errorf("the Gitea page size is %d, and must not be negative", config.PageSize)
	}
	config.PageSize = cmp.Or(config.PageSize, defaultPageSize)
	meter := &forge.Meter{}
	return &Forge{Meter: meter, config: config, base: base, http: newHTTPClient(meter)}, nil
}

// parseBaseURL never quotes raw in its errors: it may hold a password.
func parseBaseURL(raw string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(raw, "/"))
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return nil, errors.New("must look like https://gitea.example.com")
	case u.User != nil:
		return nil, errors.New("must not hold a user or a password")
	case strings.ContainsAny(raw, "?#"):
		return nil, errors.New("must not have a query or a fragment")
	case strings.HasSuffix(u.Path, "/api/v1"):
		return nil, errors.New("must not end in /api/v1")
	}
	u.Host = strings.ToLower(u.Host)
	return u, nil
}

// Host implements forge.Forge.
func (f *Forge) Host() string { return f.base.Host }

// Kind implements forge.Forge.
func (*Forge) Kind() string { return "gitea" }

// Login implements forge.Forge.
func (f *Forge) Login() string { return f.config.User }

// Limits implements forge.Forge.
func (*Forge) Limits() forge.Limits {
	return forge.Limits{Comment: 1_000_000, StatusDescription: 255}
}

// Remote implements forge.Forge.
func (f *Forge) Remote(_ context.Context, repo fsm.Repo) (forge.Remote, error) {
	at, err := f.locate(repo)
	if err != nil {
		return forge.Remote{}, forge.Refusal("find the repository", err)
	}
	return forge.Remote{
		URL: f.base.JoinPath(at.owner, at.name+".git").String(),
		// Gitea authenticates by the token and ignores the user, but git
		// requires one.
		User:     "atoll",
		Password: f.config.Token,
	}, nil
}

// HeadRef implements forge.Forge.
func (*Forge) HeadRef(number int64) string { return fmt.Sprintf("refs/pull/%d/head", number) }
