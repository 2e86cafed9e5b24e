package gitea

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/internal/forge"
)

const maxRedirects = 10

func newHTTPClient(meter *forge.Meter) *http.Client {
	return &http.Client{
		Timeout:   forge.CallTimeout,
		Transport: forge.HonorRetryAfter(forge.Metered(meter, forge.NewTransport())),
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			// A write that a 301 turned into a GET would seem to have worked.
			if next.Method != via[0].Method || len(via) >= maxRedirects || renamed(via[0].URL, next.URL) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

// renamed recognises a redirect to a repository's new name. Following it would
// give one repository two names, and so two sets of locks.
func renamed(from, to *url.URL) bool {
	const repos = "/api/v1/repos/"
	_, before, _ := strings.Cut(from.Path, repos)
	_, after, ok := strings.Cut(to.Path, repos)
	return ok && !strings.EqualFold(before, after)
}

// api returns a client for calls under ctx. The SDK keeps the context in the
// client, so clients are not shared; their connections are.
func (f *Forge) api(ctx context.Context) *sdk.Client {
	// Only the version probe can fail, and it is off.
	client, _ := sdk.NewClient(f.base.String(),
		sdk.SetGiteaVersion(""),
		sdk.SetContext(ctx),
		sdk.SetHTTPClient(f.http),
		sdk.SetToken(f.config.Token),
		sdk.SetUserAgent("atoll"),
	)
	return client
}

// failed classifies an error of the SDK.
func (f *Forge) failed(op string, resp *sdk.Response, err error) *forge.Error {
	if resp == nil {
		return forge.NewError(op, nil, err)
	}
	switch to, _ := resp.Location(); {
	case to != nil && resp.Request != nil && renamed(resp.Request.URL, to):
		return forge.Renamed(op, resp.StatusCode)
	case resp.StatusCode >= http.StatusMultipleChoices:
		// The text is the server's, and may quote the token.
		return forge.NewError(op, resp.Response, errors.New(f.sanitize(err.Error())))
	case forge.IsDecodeError(err):
		return forge.NewError(op, resp.Response, err)
	default: // the answer broke off
		return forge.NewError(op, nil, err)
	}
}

func (f *Forge) sanitize(text string) string { return forge.SanitizeText(text, f.config.Token) }

// gotStatus reports whether the call got this HTTP status.
func gotStatus(resp *sdk.Response, status int) bool { return resp != nil && resp.StatusCode == status }
