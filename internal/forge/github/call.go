package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// call holds the client and the credential for one operation.
type call struct {
	*credential
	// repoPath is zero if the operation is not about a repository.
	repoPath
	op    string
	token string
	api   *sdk.Client
	// notifying is set during a write of that class.
	notifying bool
}

// begin starts an operation on a repository, with the credential for it.
func (f *Forge) begin(ctx context.Context, op string, repo fsm.Repo) (*call, error) {
	at, err := f.locate(repo)
	if err != nil {
		return nil, forge.Refusal(op, err)
	}
	c, err := f.beginAt(ctx, op, at)
	if errors.Is(err, errUninstalled) && f.config.InstallationID == 0 {
		f.app.forget(at.owner) // it may have been installed again, under a new id
		c, err = f.beginAt(ctx, op, at)
	}
	return c, err
}

func (f *Forge) beginAt(ctx context.Context, op string, at repoPath) (c *call, err error) {
	credential := f.token
	if f.app != nil {
		if credential, err = f.app.installedOn(ctx, at); err != nil {
			return nil, err
		}
	}
	if c, err = credential.begin(ctx, op); err == nil {
		c.repoPath = at
	}
	return c, err
}

func (cr *credential) begin(ctx context.Context, op string) (*call, error) {
	token, err := cr.source.token(ctx)
	if err != nil {
		return nil, err
	}
	c := &call{credential: cr, op: op, token: token}
	c.api, err = sdk.NewClient(
		sdk.WithHTTPClient(&http.Client{
			Timeout: forge.CallTimeout, Transport: c,
			// GitHub redirects to a repository's new name. Following that would give
			// one repository two names, and so two sets of locks.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}),
		sdk.WithURLs(&cr.forge.site.rest, nil),
		sdk.WithAuthToken(token),
		sdk.WithUserAgent("atoll"),
		sdk.WithDisableRateLimitCheck(), // the transport keeps pauses
	)
	if err != nil {
		return nil, forge.Refusal(op, err)
	}
	return c, nil
}

// RoundTrip sends a request under the rate limit that it counts against.
func (c *call) RoundTrip(req *http.Request) (*http.Response, error) {
	switch {
	case c.notifying:
		return c.notifyingCalls.RoundTrip(req)
	case req.URL.String() == c.forge.site.graphql:
		return c.graphqlCalls.RoundTrip(req)
	}
	return c.restCalls.RoundTrip(req)
}

// failed classifies an error of the SDK.
func (c *call) failed(resp *sdk.Response, err error) *forge.Error {
	switch {
	case resp == nil || resp.Response == nil:
		return forge.NewError(c.op, nil, err)
	case resp.StatusCode/100 == 3 && strings.Contains(resp.Header.Get("Location"), "/repositories/"):
		return forge.Renamed(c.op, resp.StatusCode)
	case resp.StatusCode >= http.StatusMultipleChoices:
		return forge.NewError(c.op, resp.Response, errors.New(forge.SanitizeText(c.explain(resp, err), c.token)))
	case forge.IsDecodeError(err):
		return forge.NewError(c.op, resp.Response, err)
	default: // the answer broke off
		return forge.NewError(c.op, nil, err)
	}
}

// explain returns GitHub's error message, with advice based on the status and
// headers.
func (c *call) explain(resp *sdk.Response, err error) string {
	text := cmp.Or(errorMessage(err), http.StatusText(resp.StatusCode))
	needs := resp.Header.Get("X-Accepted-GitHub-Permissions")
	switch status := resp.StatusCode; {
	case status/100 == 3:
		return "the server redirects elsewhere: check the GitHub hostname and its scheme"
	case status == http.StatusUnauthorized:
		return c.source.rejected(c.token) + ": " + text
	case status == http.StatusForbidden && needs != "" && strings.Contains(text, "not accessible"):
		c.invalidateToken()
		return "the credential lacks the permission " + needs + ": " + text
	case status == http.StatusNotFound && c.owner != "":
		return fmt.Sprintf("%s: it does not exist in %s, or the credential lacks access", text, c.fullName())
	}
	return text
}

// errorMessage returns the message and the details of an error response.
func errorMessage(err error) string {
	if e, ok := errors.AsType[*sdk.ErrorResponse](err); ok {
		parts := []string{e.Message}
		for _, detail := range e.Errors {
			parts = append(parts, cmp.Or(detail.Message, detail.Field+" is "+detail.Code))
		}
		return strings.Join(parts, ": ")
	}
	if e, ok := errors.AsType[*sdk.RateLimitError](err); ok {
		return e.Message
	}
	if e, ok := errors.AsType[*sdk.AbuseRateLimitError](err); ok {
		return e.Message
	}
	return ""
}

// outcome is like failed, but returns nil if err is nil.
func (c *call) outcome(resp *sdk.Response, err error) error {
	if err == nil {
		return nil
	}
	return c.failed(resp, err)
}

// gotStatus reports whether the call got this HTTP status.
func gotStatus(resp *sdk.Response, status int) bool {
	return resp != nil && resp.Response != nil && resp.StatusCode == status
}

// retryable turns a Refused error into a Broken one, so that it is tried a few
// more times.
func retryable(failure *forge.Error) *forge.Error {
	if failure.Fault == forge.Refused {
		failure.Fault = forge.Broken
	}
	return failure
}
