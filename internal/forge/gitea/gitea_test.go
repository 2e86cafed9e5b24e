package gitea_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/gitea"
	"github.com/atoll/atoll/tests/harness"
)

func TestNewRefuses(t *testing.T) {
	const base = "https://gitea.example.com"
	for _, test := range []struct {
		config gitea.Config
		want   string
	}{
		{gitea.Config{}, "must look like"},
		{gitea.Config{BaseURL: "gitea.example.com:3000"}, "must look like"},
		{gitea.Config{BaseURL: "https://bot:hidden@bad host"}, "must look like"},
		{gitea.Config{BaseURL: "https://bot:hidden@gitea.example.com"}, "password"},
		{gitea.Config{BaseURL: base + "/?"}, "query"},
		{gitea.Config{BaseURL: base + "/api/v1/"}, "/api/v1"},
		{gitea.Config{BaseURL: base}, "token is empty"},
		{gitea.Config{BaseURL: base, Token: "hidden\n"}, "line break"},
		{gitea.Config{BaseURL: base, Token: "hidden"}, "must be signed"},
		{gitea.Config{BaseURL: base, Token: "hidden", WebhookSecret: "hidden", PageSize: -1}, "page size"},
	} {
		_, err := gitea.New(test.config)
		if text := fmt.Sprint(err); !strings.Contains(text, test.want) || strings.Contains(text, "hidden") {
			t.Errorf("New(%+v) = %v, want %q and no secret", test.config, err, test.want)
		}
	}
}

func TestDescribesItself(t *testing.T) {
	f := connect(t, "https://Git.Example.com:8443/gitea/", fakeToken)
	equal(t, "host", f.Host(), "git.example.com:8443")
	equal(t, "login", f.Login(), "author")
	equal(t, "limits", f.Limits(), forge.Limits{Comment: 1_000_000, StatusDescription: 255})
	remote, err := f.Remote(t.Context(), fsm.Repo{Host: f.Host(), Name: "ops/.infra"})
	must(t, err)
	equal(t, "remote", remote.URL, "https://git.example.com:8443/gitea/ops/.infra.git")
}

func TestOddInputIsNeverSent(t *testing.T) {
	f, id := fake(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("sent %s", r.URL) })
	repos := []fsm.Repo{{Host: "other.example.com", Name: "ops/infra"}}
	for _, name := range []string{"", "ops", "ops/", "ops/.", "ops/..", "../ops", "-o/x", "a/b/c", "a/b?c", "a/b\n"} {
		repos = append(repos, fsm.Repo{Host: f.Host(), Name: name})
	}
	for _, repo := range repos {
		_, err := f.Remote(t.Context(), repo)
		wantFault(t, err, forge.Refused)
		_, err = f.Pull(t.Context(), fsm.PullID{Repo: repo, Number: 1})
		wantFault(t, err, forge.Refused)
	}
	wantFault(t, setStatus(t, f, id, forge.Status{Commit: "main", State: forge.Success}), forge.Refused)
	wantFault(t, setStatus(t, f, id, forge.Status{Commit: fakeToken, State: "green"}), forge.Refused)
	_, err := f.PostComment(t.Context(), id, "")
	wantFault(t, err, forge.Refused)
}

func TestPing(t *testing.T) {
	t.Parallel()
	g := server()
	target, err := url.Parse(g.URL)
	must(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/gitea", httputil.NewSingleHostReverseProxy(target)))
	defer proxy.Close()
	must(t, connect(t, proxy.URL+"/gitea/", g.Bot.Token).Ping(t.Context()))
}

func TestFaults(t *testing.T) {
	for _, test := range []struct {
		name   string
		status int
		header http.Header
		body   string
		want   forge.Fault
	}{
		{"gateway", 502, nil, strings.Repeat("<p>no upstream</p>\n", 1000), forge.Unavailable},
		{"token quoted", 401, nil, `{"message":"no token ` + fakeToken + `"}`, forge.Unavailable},
		{"cut off", 200, http.Header{"Content-Length": {"100"}}, `{"number":`, forge.Unavailable},
		{"throttled", 429, http.Header{"Retry-After": {"7"}}, "", forge.RateLimited},
		{"forbidden", 403, nil, "", forge.Refused},
		{"crashed", 500, nil, "", forge.Broken},
		{"login page", 200, nil, "<html>", forge.Broken},
		{"null", 200, nil, "null", forge.Broken},
		{"odd commit", 200, nil, `{"number":1,"updated_at":"2026-01-01T00:00:00Z","head":{"sha":"--all"},"base":{}}`, forge.Broken},
	} {
		t.Run(test.name, func(t *testing.T) {
			f, id := fake(t, func(w http.ResponseWriter, _ *http.Request) {
				maps.Copy(w.Header(), test.header)
				w.WriteHeader(test.status)
				_, _ = io.WriteString(w, test.body)
			})
			_, err := f.Pull(t.Context(), id)
			wantFault(t, err, test.want)
			if text := fmt.Sprint(err); strings.Contains(text, fakeToken) || len(text) > 400 {
				t.Errorf("unfit for a log: %s", text)
			}
		})
	}
}

func TestNoAnswerIsUnavailable(t *testing.T) {
	down := connect(t, fmt.Sprintf("http://127.0.0.1:%d", harness.FreePort(t)), fakeToken)
	wantFault(t, down.Ping(t.Context()), forge.Unavailable)

	ctx, cancel := context.WithCancel(t.Context())
	f, _ := fake(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	err := f.Ping(ctx)
	wantFault(t, err, forge.Unavailable)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestRedirectDoesNotSwallowAWrite(t *testing.T) {
	f, id := fake(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/moved" {
			http.Redirect(w, r, "/moved", http.StatusMovedPermanently)
		}
	})
	wantFault(t, f.DeleteComment(t.Context(), id, 1), forge.Broken)
}

func TestPagingSkipsNothingWhileTheListShrinks(t *testing.T) {
	// The server gives one item a page, whatever is asked for.
	ids := []int{1, 2, 3, 4, 5}
	f, id := fake(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Total-Count", strconv.Itoa(len(ids)))
		if page, _ := strconv.Atoi(r.FormValue("page")); page <= len(ids) {
			fmt.Fprintf(w, `[{"id":%d,"pull_request_url":"/pulls/1"}]`, ids[page-1])
		} else {
			fmt.Fprint(w, `[]`)
		}
		ids = []int{2, 3, 4, 5}
	})
	comments, err := f.CommentsSince(t.Context(), id.Repo, time.Time{})
	must(t, err)
	var got []fsm.CommentID
	for _, c := range comments {
		got = append(got, c.ID)
	}
	equal(t, "comments", got, []fsm.CommentID{1, 2, 3, 4, 5})
}
