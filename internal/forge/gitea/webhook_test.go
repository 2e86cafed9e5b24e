package gitea_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
)

type webhook struct {
	header        http.Header
	body          []byte
	event, action string
}

// inbox collects what Gitea sends.
type inbox struct {
	url string

	mu      sync.Mutex
	waiting []webhook
}

func newInbox(t *testing.T) *inbox {
	t.Helper()
	in := &inbox{}
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var payload struct{ Action string }
		_ = json.Unmarshal(body, &payload)
		in.mu.Lock()
		defer in.mu.Unlock()
		in.waiting = append(in.waiting, webhook{r.Header, body, r.Header.Get("X-Gitea-Event-Type"), payload.Action})
	}))
	t.Cleanup(s.Close)
	in.url = s.URL
	return in
}

func capture(t *testing.T, repo *harness.Repo) *inbox {
	t.Helper()
	in := newInbox(t)
	hook := repo.AddHook(t, in.url, secret)
	t.Cleanup(func() { repo.RemoveHook(t, hook) })
	return in
}

// next waits for a webhook of one kind, and parses it.
func (in *inbox) next(t *testing.T, event, action string) forge.Delivery {
	t.Helper()
	var hook webhook
	harness.Eventually(t, "the webhook "+event+" "+action, func() bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		i := slices.IndexFunc(in.waiting, func(h webhook) bool { return h.event == event && h.action == action })
		if i >= 0 {
			hook = in.waiting[i]
			in.waiting = slices.Delete(in.waiting, i, i+1)
		}
		return i >= 0
	})
	f := as(t, server().Bot)
	equal(t, "sent by Gitea", f.Sent(hook.header), true)
	delivery, err := f.Parse(hook.header, hook.body)
	must(t, err)
	equal(t, "has a reason", delivery.Reason != "", delivery.Kind == forge.Irrelevant)
	return delivery
}

func TestWebhooksThatOnlyGiteaSends(t *testing.T) {
	t.Parallel()
	g := server()
	repo, author := g.NewRepo(t, nil), g.Client(g.Author)
	pull := repo.OpenPull(t, "topic", change)
	hooks := capture(t, repo)

	_, _, err := g.Client(g.Bot).CreatePullReview(repo.Owner, repo.Name, pull.Number, sdk.CreatePullReviewOptions{
		State: sdk.ReviewStateComment, Body: "atoll apply",
	})
	must(t, err)
	equal(t, "a review's text", hooks.next(t, "pull_request_review_comment", "reviewed").Kind, forge.Irrelevant)

	form := newInbox(t)
	_, _, err = author.CreateRepoHook(repo.Owner, repo.Name, sdk.CreateHookOption{
		Type: sdk.HookTypeGitea, Active: true, Events: []string{"pull_request_comment"},
		Config: map[string]string{"url": form.url, "secret": secret, "content_type": "form"},
	})
	must(t, err)
	pull.Comment(t, "a+b & 100%")
	equal(t, "form-encoded comment", form.next(t, "pull_request_comment", "").Comment.Body, "a+b & 100%")

	_, err = author.DeleteIssue(repo.Owner, repo.Name, pull.Number)
	must(t, err)
	equal(t, "deleted", hooks.next(t, "pull_request", "deleted"), forge.Delivery{Kind: forge.Changed, Pull: pullID(pull), Sender: g.Author.Name})
}

const (
	repository = `"repository":{"full_name":"ops/infra","permissions":{"push":true}}`
	opened     = `{"action":"opened","number":1,` + repository + `}`
	commented  = `{"action":"created","is_pull":true,"issue":{"number":1},"sender":{"login":"author"},` +
		`"comment":{"id":2,"user":{"login":"author"}},` + repository + `}`
)

func signed(key, event, body string) http.Header {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(body))
	return http.Header{"X-Gitea-Event-Type": {event}, "X-Gitea-Signature": {hex.EncodeToString(mac.Sum(nil))}}
}

func TestParseChecksTheSignatureFirst(t *testing.T) {
	f := connect(t, "https://gitea.example.com", fakeToken)
	const body = "not JSON"
	good := signed(secret, "push", body).Get("X-Gitea-Signature")
	for name, header := range map[string]http.Header{
		"none":         {},
		"other secret": signed("other", "push", body),
		"other body":   signed(secret, "pull_request", opened),
		"cut short":    {"X-Gitea-Signature": {good[:32]}},
		"with a tail":  {"X-Gitea-Signature": {good + "zz"}},
	} {
		if _, err := f.Parse(header, []byte(body)); !errors.Is(err, forge.ErrSignature) {
			t.Errorf("%s: got %v, want ErrSignature", name, err)
		}
	}
	equal(t, "GitHub's passes for Gitea's", f.Sent(http.Header{"X-Github-Event": {"push"}}), false)
}

var malformed = []struct{ event, body string }{
	{"", opened},
	{"pull_request", ""},
	{"pull_request", "null"},
	{"pull_request", `{"action":"opened","number":1,"repository":null,"sender":null,"changes":null}`},
	{"pull_request", strings.Replace(opened, `"number":1`, `"number":-1`, 1)},
	{"pull_request", strings.Replace(opened, "ops/infra", "ops/../infra", 1)},
	{"pull_request_comment", `{"action":"created","is_pull":true,"issue":null,"comment":null}`},
	{"pull_request_comment", strings.Replace(commented, `"user":{"login":"author"}`, `"user":null`, 1)},
}

func TestParseMalformed(t *testing.T) {
	f := connect(t, "https://gitea.example.com", fakeToken)
	for _, test := range malformed {
		if _, err := f.Parse(signed(secret, test.event, test.body), []byte(test.body)); !errors.Is(err, forge.ErrMalformed) {
			t.Errorf("%s %s: got %v, want ErrMalformed", test.event, test.body, err)
		}
	}
}

func TestParseGivesTheSendersAccessOnlyToTheSender(t *testing.T) {
	body := strings.Replace(commented, `"user":{"login":"author"}`, `"user":{"login":"reader"}`, 1)
	got, err := connect(t, "https://gitea.example.com", fakeToken).Parse(signed(secret, "pull_request_comment", body), []byte(body))
	must(t, err)
	equal(t, "sender", got.Sender, "reader")
	equal(t, "access", got.Access, unknown)
}

func TestParseSaysWhenABodyIsNotJSON(t *testing.T) {
	for _, body := range []string{"<html>", "", `{"action":`} {
		_, err := connect(t, "https://gitea.example.com", fakeToken).Parse(signed(secret, "pull_request", body), []byte(body))
		if !errors.Is(err, forge.ErrMalformed) || !strings.Contains(err.Error(), "not JSON") {
			t.Errorf("%q: got %v", body, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("pull_request", opened)
	f.Add("pull_request", `{"action":"edited","changes":{"ref":{"from":"main"}},"number":1,`+repository+`}`)
	f.Add("pull_request_comment", commented)
	for _, seed := range malformed {
		f.Add(seed.event, seed.body)
	}
	adapter := connect(f, "https://gitea.example.com", fakeToken)
	f.Fuzz(func(t *testing.T, event, body string) {
		got, err := adapter.Parse(signed(secret, event, body), []byte(body))
		switch {
		case err != nil:
			equal(t, "is ErrMalformed", errors.Is(err, forge.ErrMalformed), true)
		case got.Kind == forge.Irrelevant:
			equal(t, "has a reason", got.Reason != "", true)
		default:
			_, err := adapter.Remote(t.Context(), got.Pull.Repo)
			must(t, err)
			equal(t, "names a pull request", got.Pull.Number > 0, true)
			equal(t, "names a comment", got.Comment.ID > 0, got.Kind == forge.Commented)
		}
	})
}
