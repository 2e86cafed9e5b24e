package github

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// These tests cover what needs no GitHub, or needs one that misbehaves. The
// rest are in tests/contract.

const (
	secret    = "webhook-secret"
	fakeToken = "ghp_0123456789abcdef"
	commit    = "0123456789abcdef0123456789abcdef01234567"
)

func connect(t testing.TB, hostname string) *Forge {
	t.Helper()
	f, err := New(Config{Hostname: hostname, Token: fakeToken, WebhookSecret: secret})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func fake(t *testing.T, handler http.HandlerFunc) (*Forge, fsm.PullID) {
	t.Helper()
	s := httptest.NewServer(handler)
	t.Cleanup(s.Close)
	f := connect(t, s.URL)
	return f, fsm.PullID{Repo: fsm.Repo{Host: f.Host(), Name: "ops/infra"}, Number: 1}
}

func wantFault(t *testing.T, err error, want forge.Fault) {
	t.Helper()
	if !forge.Is(err, want) {
		t.Errorf("got %#v (%v), want fault %d", err, err, want)
	}
}

func errorOf[V any](_ V, err error) error { return err }

func TestNewRefuses(t *testing.T) {
	for _, test := range []struct {
		config Config
		want   string
	}{
		{Config{Hostname: "ftp://github.example.com"}, "must look like"},
		{Config{Hostname: "bot:hidden@github.example.com"}, "password"},
		{Config{Hostname: "github.example.com/api/v3"}, "path"},
		{Config{Hostname: "http://github.com"}, "https"},
		{Config{}, "needs a token"},
		{Config{Token: "hidden", TokenFile: "token"}, "only one"},
		{Config{Token: "hidden", AppID: 1}, "only one"},
		{Config{Token: "hidden\n"}, "line break"},
		{Config{AppKey: "hidden"}, "both its id and"},
		{Config{AppID: 1, AppKey: "hidden", WebhookSecret: "hidden"}, "PEM"},
		{Config{Token: "hidden"}, "must be signed"},
		{Config{Token: "hidden", WebhookSecret: "hidden", PageSize: 101}, "page size"},
	} {
		_, err := New(test.config)
		if text := fmt.Sprint(err); !strings.Contains(text, test.want) || strings.Contains(text, "hidden") {
			t.Errorf("New(%+v) = %v, want %q and no secret", test.config, err, test.want)
		}
	}
}

func TestHostnames(t *testing.T) {
	const dotcom = "github.com https://api.github.com/ https://api.github.com/graphql limited=true"
	for hostname, want := range map[string]string{
		"":                        dotcom,
		"https://GitHub.com:443/": dotcom,
		"api.github.com":          dotcom,
		"acme.ghe.com":            "acme.ghe.com https://api.acme.ghe.com/ https://api.acme.ghe.com/graphql limited=true",
		"git.example.com":         "git.example.com https://git.example.com/api/v3/ https://git.example.com/api/graphql limited=false",
		"http://api.example:8080": "api.example:8080 http://api.example:8080/api/v3/ http://api.example:8080/api/graphql limited=false",
	} {
		f := connect(t, hostname)
		if got := fmt.Sprintf("%s %s %s limited=%t", f.Host(), f.site.rest, f.site.graphql, f.token.budget != nil); got != want {
			t.Errorf("%q: got %s, want %s", hostname, got, want)
		}
	}
}

func TestOddInputIsNeverSent(t *testing.T) {
	f, id := fake(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("sent %s", r.URL) })
	repos := []fsm.Repo{{Host: "other.example.com", Name: "ops/infra"}}
	for _, name := range []string{"", "ops", "ops/", "ops/.", "ops/..", "../ops", "-o/x", "a/b/c", "a/b?c", "a/b\n"} {
		repos = append(repos, fsm.Repo{Host: f.Host(), Name: name})
	}
	for _, repo := range repos {
		wantFault(t, errorOf(f.Remote(t.Context(), repo)), forge.Refused)
		wantFault(t, errorOf(f.Pull(t.Context(), fsm.PullID{Repo: repo, Number: 1})), forge.Refused)
	}
	wantFault(t, errorOf(f.SetStatus(t.Context(), id, forge.Status{Commit: "main", State: forge.Success})), forge.Refused)
	wantFault(t, errorOf(f.SetStatus(t.Context(), id, forge.Status{Commit: commit, State: "green"})), forge.Refused)
	wantFault(t, errorOf(f.PostComment(t.Context(), id, "")), forge.Refused)
	wantFault(t, f.React(t.Context(), id, 1, "thumbsup"), forge.Refused)
	wantFault(t, errorOf(f.Merge(t.Context(), id, "", fsm.MergeOptions{})), forge.Refused)
}

const identity = `"identity":{"nameWithOwner":"ops/infra"}`

func TestFaults(t *testing.T) {
	// GitHub's clock is years behind ours.
	exhausted := http.Header{"Date": {"Sun, 09 Sep 2001 01:46:40 GMT"}, "X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"1000000300"}}
	for _, test := range []struct {
		name   string
		status int
		header http.Header
		body   string
		want   forge.Fault
		pause  time.Duration
	}{
		{"gateway", 502, nil, strings.Repeat("<p>no upstream</p>\n", 1000), forge.Unavailable, 0},
		{"token quoted", 401, nil, `{"message":"no token ` + fakeToken + `"}`, forge.Unavailable, 0},
		{"cut off", 200, http.Header{"Content-Length": {"100"}}, `{"data":`, forge.Unavailable, 0},
		{"primary", 403, exhausted, `{"message":"API rate limit exceeded"}`, forge.RateLimited, 5 * time.Minute},
		{"primary as 200", 200, exhausted, `{"errors":[{"type":"RATE_LIMITED"}]}`, forge.RateLimited, 5 * time.Minute},
		{"secondary", 429, http.Header{"Retry-After": {"7"}}, "", forge.RateLimited, 7 * time.Second},
		{"secondary without a time", 403, nil, `{"message":"You have exceeded a secondary rate limit."}`, forge.RateLimited, time.Minute},
		{"forbidden", 403, nil, `{"message":"Resource protected by organization SAML enforcement."}`, forge.Refused, 0},
		{"moved server", 301, http.Header{"Location": {"/elsewhere"}}, "", forge.Broken, 0},
		{"crashed", 500, nil, "", forge.Broken, 0},
		{"login page", 200, nil, "<html>", forge.Broken, 0},
		{"null", 200, nil, "null", forge.Broken, 0},
		{"query failed", 200, nil, `{"data":null,"errors":[{"message":"Something went wrong with ` + fakeToken + `"}]}`, forge.Broken, 0},
		{"null fields", 200, exhausted, `{"data":{` + identity + `,"repository":{"pullRequest":{"number":null,"labels":null}}}}`, forge.Broken, 0},
		{"odd commit", 200, nil, `{"data":{` + identity + `,"repository":{"pullRequest":{"number":1,"state":"CLOSED","headRefOid":"--all"}}}}`, forge.Broken, 0},
	} {
		t.Run(test.name, func(t *testing.T) {
			f, id := fake(t, func(w http.ResponseWriter, _ *http.Request) {
				maps.Copy(w.Header(), test.header)
				w.WriteHeader(test.status)
				_, _ = io.WriteString(w, test.body)
			})
			_, err := f.Pull(t.Context(), id)
			wantFault(t, err, test.want)
			if text := fmt.Sprint(err); strings.Contains(text, fakeToken) || len(text) > 400 || forge.RetryAfter(err) != test.pause {
				t.Errorf("unfit for a log, or pauses for %v: %s", forge.RetryAfter(err), text)
			}
		})
	}
}

func TestPullFromAHiddenForkByADeletedAccount(t *testing.T) {
	f, id := fake(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"errors":[{"type":"FORBIDDEN","path":["repository","pullRequest","headRef"]}],"data":{%s,"repository":{"pullRequest":{
			"number":1,"state":"OPEN","isCrossRepository":true,"headRefOid":%q,"baseRef":{"target":{"oid":%[2]q}},
			"author":null,"headRef":null,"headRepository":null,"labels":{"nodes":[null]}}}}}`, identity, commit)
	})
	if pull, err := f.Pull(t.Context(), id); err != nil || pull.State != (fsm.PullState{Open: true, Fork: true, Head: commit, Base: commit}) {
		t.Errorf("got %+v, %v", pull, err)
	}
}

func TestPagingFollowsLinksWithoutALast(t *testing.T) {
	f, id := fake(t, func(w http.ResponseWriter, r *http.Request) {
		page := r.FormValue("page")
		if next, ok := map[string]int{"1": 2, "2": 3}[page]; ok {
			w.Header().Set("Link", fmt.Sprintf(`<http://%s/?page=%d>; rel="next"`, r.Host, next))
		}
		fmt.Fprintf(w, `[null,{"id":%s,"html_url":"/ops/infra/pull/1#issuecomment-1"}]`, page)
	})
	if comments, err := f.CommentsSince(t.Context(), id.Repo, time.Time{}); err != nil || len(comments) != 3 {
		t.Errorf("got %+v, %v", comments, err)
	}
}

func TestPostThatGotNoAnswerIsInDoubt(t *testing.T) {
	f, id := fake(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, err := f.PostComment(t.Context(), id, "text")
	if failure, ok := errors.AsType[*forge.Error](err); !ok || !failure.InDoubt() {
		t.Errorf("got %v", err)
	}
}
