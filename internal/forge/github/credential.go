package github

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// credential is what GitHub keeps rate limits for: a user, an App, or one of
// its installations. It outlives its tokens.
type credential struct {
	forge  *Forge
	source tokenSource
	// Each of these keeps its own pause, since GitHub limits them apart.
	restCalls, graphqlCalls, notifyingCalls http.RoundTripper
	// budget is nil where writes are not limited.
	budget *writeBudget
}

// tokenSource gives a credential's tokens.
type tokenSource interface {
	// token returns a token that stays valid for at least five minutes.
	token(ctx context.Context) (string, error)
	// rejected is called when GitHub has not accepted a token. It returns an
	// explanation for the error message.
	rejected(token string) string
}

func (f *Forge) newCredential(source tokenSource) *credential {
	next := forge.Metered(&f.Meter, rateLimitTransport{f.transport})
	c := &credential{
		forge: f, source: source,
		restCalls: forge.HonorRetryAfter(next), graphqlCalls: forge.HonorRetryAfter(next), notifyingCalls: forge.HonorRetryAfter(next),
	}
	if f.site.hosted || f.config.LimitWrites {
		c.budget = &writeBudget{minute: cmp.Or(f.config.Minute, time.Minute)}
	}
	return c
}

const opTokenFile = "read the GitHub token file"

// userToken is a token that was given, or else the file that holds it.
type userToken struct{ given, file string }

func (u userToken) token(context.Context) (string, error) {
	if u.file == "" {
		return u.given, nil
	}
	content, err := os.ReadFile(u.file)
	token := strings.TrimSpace(string(content))
	if bad := forge.CheckToken(token); err == nil && bad != nil {
		err = fmt.Errorf("%s %w", u.file, bad)
	}
	if err != nil {
		// Whatever renews the file may fix it, so this is worth another try.
		return "", forge.NewError(opTokenFile, nil, err)
	}
	return token, nil
}

func (userToken) rejected(string) string { return "the token is wrong, expired or revoked" }
