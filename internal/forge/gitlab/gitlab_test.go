package gitlab

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const (
	token  = "glpat-not-to-be-printed"
	secret = "webhook-secret"
)

func newForge(t testing.TB, config Config) *Forge {
	t.Helper()
	config.Token, config.WebhookSecret = token, cmp.Or(config.WebhookSecret, secret)
	f, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func TestHostnames(t *testing.T) {
	for hostname, want := range map[string]string{
		"":                                  "https://gitlab.com",
		"Git.Example.com:8443":              "https://git.example.com:8443",
		"example.com/gitlab/":               "https://example.com/gitlab",
		"http://example.com/a/b":            "http://example.com/a/b",
		"https://example.com/gitlab/api/v4": "https://example.com/gitlab",
	} {
		f := newForge(t, Config{Hostname: hostname})
		remote, err := f.Remote(t.Context(), fsm.Repo{Host: f.Host(), Name: "a/b/c.d"})
		if err != nil || remote.URL != want+"/a/b/c.d.git" || f.api.BaseURL().String() != want+"/api/v4/" {
			t.Errorf("%q: git is at %s, and the API at %s: %v", hostname, remote.URL, f.api.BaseURL(), err)
		}
	}
}

func TestBadConfigsAreRefusedWithoutTheirSecrets(t *testing.T) {
	for _, config := range []Config{
		{Hostname: "ssh://example.com", Token: token, WebhookSecret: secret},
		{Hostname: "me:" + token + "@example.com", Token: token, WebhookSecret: secret},
		{Hostname: "example.com?private_token=" + token, Token: token, WebhookSecret: secret},
		{Token: token + "\n", WebhookSecret: secret},
		{WebhookSecret: secret},
		{Token: token},
	} {
		if _, err := New(config); err == nil || strings.Contains(err.Error(), token) {
			t.Errorf("%+v: got %v", config, err)
		}
	}
}

// serving returns an adapter whose every call gets the same answer.
func serving(t *testing.T, answer http.HandlerFunc) (*Forge, fsm.PullID, *atomic.Int32) {
	t.Helper()
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	f := newForge(t, Config{Hostname: server.URL})
	return f, fsm.PullID{Repo: fsm.Repo{Host: f.Host(), Name: "ops/infra"}, Number: 1}, &calls
}

func TestOddAnswersAreTriedOnceAndNameTheirCause(t *testing.T) {
	for _, c := range []struct {
		status         int
		location, body string
		fault          forge.Fault
		errorContains  string
	}{
		{200, "", "null", forge.Broken, "describes no merge request"},
		{200, "", `{"iid": 1, "source_branch": "a", "target_branch": "b", "created_at": null}`, forge.Broken, "describes no merge request"},
		{200, "", "<html>Sign in</html>", forge.Broken, "not GitLab's"},
		{200, "", "", forge.Broken, "not GitLab's"},
		{301, "/api/v4/projects/7/merge_requests/1", "", forge.Gone, "renamed"},
		{302, "/users/sign_in?token=" + token, "", forge.Broken, "--gitlab-hostname"},
		{401, "", `{"error": "invalid_token", "error_description": "Token was revoked."}`, forge.Unavailable, "Token was revoked."},
		{403, "", `{"message": "403 Forbidden"}`, forge.Refused, "Developer"},
		{404, "", `{"message": "404 Project Not Found"}`, forge.Refused, "ops/infra does not exist"},
		{429, "", "Retry later", forge.RateLimited, "Retry later"},
		{500, "", `{"message": {"base": ["bad ` + token + `"]}}`, forge.Broken, "[token]"},
		{502, "", strings.Repeat("gateway ", 1000), forge.Unavailable, "…"},
	} {
		f, id, calls := serving(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", c.location)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		})
		_, err := f.Pull(t.Context(), id)
		if !forge.Is(err, c.fault) || !strings.Contains(err.Error(), c.errorContains) || strings.Contains(err.Error(), token) {
			t.Errorf("%d %.40s: got %v", c.status, c.body, err)
		}
		if calls.Load() != 1 && c.status != http.StatusNotFound {
			t.Errorf("%d: %d calls", c.status, calls.Load())
		}
	}
}

func TestNullsInAnswersCauseNoPanicAndAllowNothing(t *testing.T) {
	head := fsm.Commit(strings.Repeat("a", 40))
	for _, body := range []string{"null", "{}", "[null]", "[{}]"} {
		f, id, _ := serving(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		ctx := t.Context()
		writes, _ := f.CanWrite(ctx, id.Repo, "someone", fsm.AccessWrite)
		approved, _ := f.Approved(ctx, id, head)
		mergeable, _ := f.Mergeable(ctx, id)
		teams, _ := f.Teams(ctx, id.Repo, "someone", nil)
		_, posted := f.PostComment(ctx, id, "text")
		_, merged := f.Merge(ctx, id, head, fsm.MergeOptions{})
		if writes || approved || mergeable || teams != nil || posted == nil || merged == nil || f.Examine(ctx, nil)[0].Remedy == "" {
			t.Errorf("%s passes for a yes", body)
		}
	}
}

func TestNamesThatGitLabCannotHaveAreNotSent(t *testing.T) {
	f, id, calls := serving(t, http.NotFound)
	for _, name := range []string{"", "7", "ops/", "/infra", "ops/../x", "ops/a b", "ops/a?b", "-ops/infra", "ops/-/infra", strings.Repeat("a/", 30) + "b"} {
		id.Repo.Name = name
		if _, err := f.Pull(t.Context(), id); !forge.Is(err, forge.Refused) || calls.Load() > 0 {
			t.Errorf("%q: got %v after %d calls", name, err, calls.Load())
		}
	}
}

func TestAnAnswerThatBreaksOffIsInDoubt(t *testing.T) {
	f, id, _ := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, `{"id"`)
	})
	_, err := f.PostComment(t.Context(), id, "text")
	if failure, ok := errors.AsType[*forge.Error](err); !ok || !failure.InDoubt() {
		t.Errorf("got %v", err)
	}
}

func TestMergeStatusBefore15_6(t *testing.T) {
	for _, c := range []struct {
		mr             mergeRequest
		waits, allowed bool
	}{
		{mergeRequest{MergeStatus: "can_be_merged"}, false, true},
		{mergeRequest{MergeStatus: "can_be_merged", ApprovalsBeforeMerge: 1}, false, false},
		{mergeRequest{MergeStatus: "cannot_be_merged"}, false, false},
		{mergeRequest{MergeStatus: "cannot_be_merged_recheck"}, true, false},
	} {
		if mergeStatus := c.mr.mergeStatus(); undecided(mergeStatus) != c.waits || dependsOnlyOnPipeline(mergeStatus) != c.allowed {
			t.Errorf("%s: the merge status is %s", c.mr.MergeStatus, mergeStatus)
		}
	}
}

func TestCacheKeepsTheLatestAndIsBounded(t *testing.T) {
	var m cache[int, int]
	for i := range 5 * cacheSize {
		m.put(i, i)
		if _, ok := m.get(max(i-cacheSize+1, 0)); !ok || len(m.newer)+len(m.older) > 2*cacheSize {
			t.Fatalf("after %d entries it has %d, and a recent one: %v", i+1, len(m.newer)+len(m.older), ok)
		}
	}
}
