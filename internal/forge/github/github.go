// Package github adapts github.com, Enterprise Server and ghe.com to forge.Forge.
//
// It writes through the REST API, and reads mostly through GraphQL. One GraphQL
// call returns what takes three REST calls, or what REST does not offer: the
// current tips of a pull request's branches, which comments are hidden, and
// which reviewers may push.
package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const (
	maxPageSize = 100
	// defaultMissingFor is generous: a new pull request is missing for seconds.
	defaultMissingFor = time.Minute
)

// Config says how to reach a GitHub. It has one of Token, TokenFile and AppID.
type Config struct {
	// Hostname is github.com (the default), a name below ghe.com, or that of an
	// Enterprise Server. It may be a URL with a scheme and a port.
	Hostname string
	// User is the name by which comments address Atoll; it defaults to AppSlug.
	// It need not be the credential's account.
	User  string
	Token string
	// TokenFile is read at every use.
	TokenFile string

	AppID int64
	// AppKey is the App's private key, in PEM.
	AppKey  string
	AppSlug string
	// InstallationID, if set, restricts the App to that installation.
	InstallationID int64

	WebhookSecret string

	// BypassApply makes Mergeable ignore the contexts that start with
	// StatusName and "/apply", and those whose part before a "/" is one of
	// IgnoreStatusNames.
	BypassApply       bool
	StatusName        string
	IgnoreStatusNames []string

	// LimitWrites applies github.com's limits on writes to an Enterprise Server
	// too.
	LimitWrites bool
	// Minute is how long one lasts in those limits; 0 means a real one.
	Minute time.Duration
	// PageSize is how many items to ask for at once; 0 means 100.
	PageSize int
	// MissingFor is how long a pull request must have been missing before it
	// counts as Gone; 0 means a minute.
	MissingFor time.Duration
}

// Forge is one GitHub, reached with one token or as one App.
type Forge struct {
	forge.Meter
	config    Config
	site      site
	transport http.RoundTripper

	// Exactly one of these is set.
	token *credential
	app   *app

	missingPulls missingPulls
	nodeIDs      nodeIDs
}

var _ forge.Forge = (*Forge)(nil)

// New checks config. It makes no call, so that a node starts while GitHub is down.
func New(config Config) (*Forge, error) {
	site, err := parseSite(config.Hostname)
	if err != nil {
		return nil, fmt.Errorf("the GitHub hostname %w", err)
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	config.PageSize = cmp.Or(config.PageSize, maxPageSize)
	config.MissingFor = cmp.Or(config.MissingFor, defaultMissingFor)
	config.StatusName = cmp.Or(config.StatusName, "atlantis")
	f := &Forge{config: config, site: site, transport: forge.NewTransport()}
	if config.AppID == 0 {
		f.token = f.newCredential(userToken{config.Token, config.TokenFile})
	} else if f.app, err = newApp(f); err != nil {
		return nil, err
	}
	return f, nil
}

func (c Config) check() error {
	isApp := c.AppID != 0 || c.AppKey != "" || c.InstallationID != 0
	badToken := forge.CheckToken(c.Token)
	switch {
	case c.Token != "" && c.TokenFile != "", isApp && c.Token+c.TokenFile != "":
		return errors.New("GitHub takes only one of a token, a token file and an App")
	case !isApp && c.Token+c.TokenFile == "":
		return errors.New("GitHub needs a token, a token file or an App")
	case c.Token != "" && badToken != nil:
		return fmt.Errorf("the GitHub token %w", badToken)
	case isApp && (c.AppID <= 0 || c.AppKey == ""):
		return errors.New("a GitHub App needs both its id and its private key")
	case c.InstallationID < 0:
		return errors.New("the GitHub App's installation id is negative")
	case c.WebhookSecret == "":
		return errors.New("the GitHub webhook secret is empty, and webhooks must be signed")
	case c.PageSize < 0 || c.PageSize > maxPageSize:
		return fmt.Errorf("the GitHub page size is %d, and must be from 1 to %d", c.PageSize, maxPageSize)
	}
	return nil
}

// Host implements forge.Forge.
func (f *Forge) Host() string { return f.site.web.Host }

// Kind implements forge.Forge.
func (*Forge) Kind() string { return "github" }

// Login implements forge.Forge.
func (f *Forge) Login() string {
	return strings.TrimPrefix(cmp.Or(f.config.User, f.config.AppSlug), "@")
}

// Limits implements forge.Forge. GitHub counts characters, so these are safe.
func (*Forge) Limits() forge.Limits {
	return forge.Limits{Comment: 65_536, StatusDescription: maxDescription}
}

// Ping implements forge.Forge. It tries both APIs, since either can be down alone.
func (f *Forge) Ping(ctx context.Context) error {
	if f.app != nil {
		return f.app.ping(ctx)
	}
	c, err := f.token.begin(ctx, "identify the token's account")
	if err == nil {
		_, _, err = c.viewer(ctx)
	}
	if err != nil {
		return err
	}
	_, resp, err := c.api.RateLimit.Get(ctx)
	return outage(c.outcome(resp, err))
}

// outage returns err unless it shows that GitHub is up.
func outage(err error) error {
	if forge.Is(err, forge.Refused) || forge.Is(err, forge.RateLimited) {
		return nil
	}
	return err
}

// viewer returns the token's account. Unlike REST's /user, it also works with
// an installation's token, which is what a token file often holds.
func (f *Forge) viewer(ctx context.Context) (login string, header http.Header, err error) {
	c, err := f.token.begin(ctx, "identify the token's account")
	if err != nil {
		return "", nil, err
	}
	return c.viewer(ctx)
}

func (c *call) viewer(ctx context.Context) (login string, header http.Header, err error) {
	var data struct{ Viewer actor }
	if header, err = c.graphql(ctx, `query Viewer { viewer { login } }`, nil, &data); err == nil && data.Viewer.Login == "" {
		err = forge.BadResponse(c.op, errors.New("the answer names no account"))
	}
	return data.Viewer.Login, header, err
}

// Remote implements forge.Forge.
func (f *Forge) Remote(ctx context.Context, repo fsm.Repo) (forge.Remote, error) {
	c, err := f.begin(ctx, "get a credential for git", repo)
	if err != nil {
		return forge.Remote{}, err
	}
	return forge.Remote{
		URL: f.site.web.JoinPath(c.owner, c.name+".git").String(),
		// An installation's token needs this user. Other tokens accept any
		// user.
		User:     "x-access-token",
		Password: c.token,
	}, nil
}

// HeadRef implements forge.Forge.
func (*Forge) HeadRef(number int64) string { return fmt.Sprintf("refs/pull/%d/head", number) }
