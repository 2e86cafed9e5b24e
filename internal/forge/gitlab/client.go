package gitlab

import (
	"context"
	"net/http"
	"net/url"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/internal/forge"
)

func newClient(base *url.URL, token string, meter *forge.Meter) (*sdk.Client, error) {
	return sdk.NewClient(token,
		sdk.WithBaseURL(base.JoinPath("api/v4").String()),
		sdk.WithUserAgent("atoll"),
		sdk.WithoutRetries(),
		sdk.WithCustomLimiter(unlimited{}),
		sdk.WithDetailedNotFoundErrors(),
		sdk.WithNilOptionsOmitted(),
		sdk.WithHTTPClient(&http.Client{
			Timeout:   forge.CallTimeout,
			Transport: forge.HonorRetryAfter(forge.Metered(meter, forge.NewTransport())),
			// Redirects are not followed. Following a project to its new path
			// would give it two sets of locks, and net/http would send
			// PRIVATE-TOKEN to any host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}),
	)
}

// unlimited replaces the client's rate limiter, which would delay calls
// silently.
type unlimited struct{}

func (unlimited) Wait(context.Context) error { return nil }
