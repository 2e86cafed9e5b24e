package contract

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/github"
	"github.com/atoll/atoll/tests/standin/githubsite"
	"github.com/atoll/atoll/tests/standin/model"
)

func password(t *testing.T, f forge.Forge, r repo) string {
	t.Helper()
	remote, err := f.Remote(t.Context(), r.ID())
	must(t, err)
	return remote.Password
}

func TestGitHubTokenFileIsReadAtEachUse(t *testing.T) {
	t.Parallel()
	d, file := startGitHub(t, githubsite.Start), filepath.Join(t.TempDir(), "token")
	f := d.connect(t, func(c *github.Config) { c.Token, c.TokenFile = "", file })
	wantFault(t, f.Ping(t.Context()), forge.Unavailable)
	wantFindings(t, f, nil, "nothing else")

	must(t, os.WriteFile(file, []byte(d.Bot().Token+"\n"), 0o600))
	must(t, f.Ping(t.Context()))
	d.hub.Revoke(d.Bot())
	wantText(t, f.Ping(t.Context()), "revoked")
	must(t, os.WriteFile(file, []byte(d.Author().Token), 0o600))
	must(t, f.Ping(t.Context()))

	// It may hold an installation's token, which some other program renews.
	r, app := d.newRepo(t), d.hub.NewApp(t, "helper")
	app.Install(r.Repo)
	token := password(t, d.connect(t, func(c *github.Config) { c.Token, c.AppID, c.AppKey = "", app.ID, app.Key }), r)
	must(t, os.WriteFile(file, []byte(token), 0o600))
	wantFindings(t, f, r)
}

func TestGitHubAppRenewsTokensInTime(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.StartWithApp)
	f, r := d.connect(t), d.newRepo(t)
	down := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}

	d.hub.App.SetTokenLife(4 * time.Minute)
	password(t, f, r)
	d.hub.Fail(down)
	wantFault(t, errorOf(f.Remote(t.Context(), r.ID())), forge.Unavailable)

	d.hub.Fail(nil)
	d.hub.App.SetTokenLife(8 * time.Minute)
	aging := password(t, f, r)
	d.hub.Fail(down)
	equal(t, "an aging token serves while GitHub is down", password(t, f, r), aging)

	d.hub.Fail(nil)
	d.hub.App.SetTokenLife(time.Hour)
	equal(t, "renewals by callers side by side", len(d.hub.CallsDuring(func() {
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				if remote, err := f.Remote(t.Context(), r.ID()); err != nil || remote.Password == aging {
					t.Errorf("the token was not renewed: %v", err)
				}
			})
		}
		callers.Wait()
	})), 1)

	d.hub.App.RevokeTokens()
	d.hub.App.SetTokenLife(0)
	p := r.OpenPull(t, "topic", change)
	for range 2 { // revoked, and then expired
		wantFault(t, errorOf(f.Pull(t.Context(), p.ID())), forge.Unavailable)
	}
	d.hub.App.SetTokenLife(time.Hour)
	get(t, f, p)
}

func TestGitHubAppFollowsItsInstallations(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.StartWithApp)
	app, f, r, other := d.hub.App, d.connect(t), d.newRepo(t), d.newRepo(t)
	p := r.OpenPull(t, "topic", change)
	equal(t, "two installations share a token", password(t, f, r) == password(t, f, other), false)

	app.Uninstall(r.Repo)
	app.Install(r.Repo)
	wantFault(t, errorOf(f.Pull(t.Context(), p.ID())), forge.Unavailable)
	get(t, f, p)

	pinned := d.connect(t, func(c *github.Config) { c.InstallationID = app.Install(other.Repo) })
	wantFault(t, errorOf(pinned.Pull(t.Context(), p.ID())), forge.Refused)
	wantFindings(t, pinned, other)
	wantFindings(t, pinned, r, "belongs to installation")

	app.Uninstall(r.Repo)
	wantFault(t, errorOf(f.Pull(t.Context(), p.ID())), forge.Unavailable)
	wantText(t, errorOf(f.Pull(t.Context(), p.ID())), "not installed")
}

// wantFindings expects as many faults as texts, each of which holds its text.
func wantFindings(t *testing.T, f forge.Forge, r repo, texts ...string) {
	t.Helper()
	var repos []fsm.Repo
	if r != nil {
		repos = append(repos, r.ID())
	}
	got := faulty(f.Examine(t.Context(), repos))
	if !slices.EqualFunc(got, texts, func(f forge.Finding, text string) bool { return strings.Contains(f.Seen+f.Remedy, text) }) {
		t.Errorf("got the faults %+v, want %q", got, texts)
	}
}

func TestGitHubNamesWhatATokenLacks(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.Start)
	f, r := d.connect(t), d.newRepo(t)
	p := r.OpenPull(t, "topic", change)

	d.hub.SetToken(d.Bot(), githubsite.Token{Scopes: []string{"gist"}})
	wantFindings(t, f, r, "the scope repo", "hidden from the credential")

	least := githubsite.Permissions{"contents": "read", "pull_requests": "write", "statuses": "write"}
	for name := range least {
		fewer := githubsite.Permissions{"contents": "read", "pull_requests": "write", "statuses": "write", name: ""}
		d.hub.SetToken(d.Bot(), githubsite.Token{Permissions: fewer})
		wantFindings(t, f, r, "lacks the permission")
	}
	d.hub.SetToken(d.Bot(), githubsite.Token{Permissions: least})
	wantFindings(t, f, r)
	get(t, f, p)
	err := errorOf(f.Merge(t.Context(), p.ID(), fsm.Commit(p.Head(t)), fsm.MergeOptions{}))
	wantFault(t, err, forge.Refused)
	wantText(t, err, "contents=write")

	r.Grant(t, d.Bot(), model.Read)
	wantFindings(t, f, r, "may only read")
	if _, err := f.CanWrite(t.Context(), r.ID(), d.Author().Name, fsm.AccessUnknown); !errors.Is(err, forge.ErrAccessUnknown) {
		t.Errorf("a reader knows who may write: %v", err)
	}
	r.Delete(t)
	wantText(t, errorOf(f.Pull(t.Context(), p.ID())), r.FullName()+" does not exist")
}

func TestGitHubNamesWhatAnAppLacks(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.StartWithApp)
	wantFindings(t, d.connect(t), nil, "there is none")
	r := d.newRepo(t)
	wantFindings(t, d.connect(t, func(c *github.Config) { c.AppSlug = "typo" }), r, "--gh-app-slug to atoll")
	wantFindings(t, d.connect(t, func(c *github.Config) { c.InstallationID = 5 }), nil, "none has the id 5")
	d.hub.App.SetPermissions(githubsite.Permissions{"contents": "read", "issues": "read", "pull_requests": "write"})
	wantFindings(t, d.connect(t), r, "Commit statuses (write)", "statuses=write")
	d.hub.App.Suspend(r.Repo)
	wantFindings(t, d.connect(t), r, "suspended", "suspended")
}

func TestGitHubTeamsIncludeParents(t *testing.T) {
	t.Parallel()
	d := startGitHub(t, githubsite.StartWithApp)
	r, user := d.newRepo(t), d.NewUser(t, "member")
	for _, name := range []string{"On Call", "dba", "net"} {
		r.AddToTeam(t, name, user)
	}
	r.NestTeam(t, "On Call", "sre")
	r.NestTeam(t, "sre", "engineering")
	r.NestTeam(t, "interns", "dba")
	r.NestTeam(t, "dev", "engineering")
	teams, err := d.Connect(t, atollsOwn).Teams(t.Context(), r.ID(), user.Name, nil)
	must(t, err)
	equal(t, "teams", fmt.Sprint(teams), "[dba engineering net on-call sre]")

	d.hub.App.SetPermissions(githubsite.Permissions{"contents": "read"})
	if _, err := d.connect(t).Teams(t.Context(), r.ID(), user.Name, nil); !errors.Is(err, forge.ErrAccessUnknown) {
		t.Errorf("without the permission: %v", err)
	}
}
