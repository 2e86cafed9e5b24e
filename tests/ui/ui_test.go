// Package ui tests the web UI in a real browser, against three real nodes.
package ui

import (
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

const (
	password      = "hunter2"
	hostileTitle  = `<img src=x onerror=alert(1)> & "friends"`
	hostileBranch = `<svg/onload=alert(2)>`
	hostileLine   = `<script>alert(3)</script>`
	longLog       = 80000
)

const repoConfig = `repos: [{id: /.*/, allowed_overrides: [apply_requirements]}]
workflows:
  default:
    apply:
      steps: [apply, run: sh %s]
`

// talk goes on from one part of its output to the next when the test lets it.
const talk = `printf '\033[31m%%s\033[0m\033[2J\033]8;;javascript:alert(4)\007 is text\033]8;;\007\n' '` + hostileLine + `'
while [ -e %[1]s-second ]; do sleep 0.05; done
echo 'after the leader – ☠'
while [ -e %[1]s-third ]; do sleep 0.05; done
seq -f 'line %%g of a long log, padded so that it comes to megabytes' %[2]d
echo the end
`

// site is a cluster behind a proxy that sends all to one node, and strips the path of --atoll-url.
type site struct {
	browser
	*harness.Cluster
	journal *harness.Journal
	proxy   *httptest.Server
	behind  atomic.Pointer[harness.Node]
	// pages is the URL of the overview.
	pages string

	holder, waiter *harness.Pull
}

func startSite(t *testing.T, args ...string) *site {
	t.Parallel()
	s := &site{browser: startBrowser(t), journal: harness.NewJournal(t, t.TempDir())}
	s.proxy = httptest.NewServer(http.StripPrefix("/atoll", &httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			node, _ := url.Parse(s.behind.Load().URL)
			r.SetURL(node)
		},
	}))
	t.Cleanup(s.proxy.Close)
	s.pages = s.proxy.URL + "/atoll/ui/"
	must(t, os.WriteFile(s.journal.Path("talk"), fmt.Appendf(nil, talk, s.journal.Path("hold"), longLog), 0o644))
	must(t, os.WriteFile(s.journal.Path("repos.yaml"), fmt.Appendf(nil, repoConfig, s.journal.Path("talk")), 0o644))
	s.Cluster = harness.StartCluster(t, harness.ClusterConfig{Binary: harness.BuildAtoll(t), Gitea: harness.StartGitea(t), Size: 3, Args: append(args,
		"--atoll-url", s.proxy.URL+"/atoll", "--web-username", "ada", "--web-password", password, "--repo-config", s.journal.Path("repos.yaml"),
	)})
	s.behind.Store(s.Nodes[0])
	return s
}

// The steps build on one another.
func TestUI(t *testing.T) {
	s := startSite(t)
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"a deep link survives the login", s.logIn},
		{"empty pages say so", s.emptyPages},
		{"a status leads to its pull request, whose text stays text", s.pullRequest},
		{"a live log outlasts the leader", s.liveLog},
		{"pages keep their data without a quorum", s.noQuorum},
		{"a read-only token has no buttons, and its session ends with it", s.readOnly},
		{"a lock is released from the keyboard", s.releaseLock},
		{"a node takes the prefix that a proxy leaves", s.unstripped},
	} {
		if !t.Run(step.name, step.run) {
			break
		}
	}
}

func (s *site) logIn(t *testing.T) {
	s.open(t, s.pages+"runs?state=failed")
	s.fill(t, "[name=user]", "ada"+kb.Tab+"guess"+kb.Enter)
	s.see(t, ".failure", "The name or the password is wrong.")
	s.survey(t, "login")
	s.fill(t, "[name=password]", password+kb.Enter)
	s.see(t, "main", "No run matches.")
	s.expect(t, `document.cookie === ''`)
}

func (s *site) visit(t *testing.T, page, look string, texts ...string) {
	t.Helper()
	s.click(t, fmt.Sprintf(`nav a[href="/atoll/ui/%s"]`, page))
	s.see(t, "main", texts...)
	s.survey(t, strings.TrimPrefix(page+"-"+look, "-"))
}

func (s *site) emptyPages(t *testing.T) {
	s.behind.Store(s.Nodes[1]) // which has not seen the login
	s.visit(t, "", "overview-empty", "As node2 sees it", "3 of 3 voters up", "Nothing is running.", "No run has finished yet.")
	s.visit(t, "pulls", "empty", "no open pull request")
	s.visit(t, "runs", "empty", "Nothing has run yet.")
	s.visit(t, "locks", "empty", "No project is locked.", "applies may start")
	s.visit(t, "queue", "empty", "No event is waiting.", "Nothing is waiting to be sent.", "Nothing has been set aside.")
	s.visit(t, "maintenance", "empty", "No machine has asked")
	s.visit(t, "audit", "empty", "Nobody has done anything yet.")
	s.open(t, s.pages+"runs/999")
	s.see(t, "main", "There is no run 999.")
}

func (s *site) pullRequest(t *testing.T) {
	repo, files := s.NewRepo(t, nil), s.journal.Project("database", "1")
	maps.Copy(files, s.journal.Project("network", "1"))
	s.holder = repo.OpenPull(t, "add-database", files)
	s.holder.Answer(t, 1, "| planned |", "[Runs and logs]("+s.pages+"pulls/")
	s.waiter = repo.OpenPull(t, hostileBranch, s.journal.Project("network", "2"))
	s.waiter.Answer(t, 1)
	s.waiter.Retitle(t, hostileTitle)
	s.waiter.Ask(t, "atoll plan")

	head := s.waiter.Head(t)
	s.waiter.AwaitStatus(t, head, "atlantis/plan", "pending")
	s.open(t, s.waiter.Statuses(t, head)["atlantis/plan"].URL)
	s.see(t, "main", hostileTitle, hostileBranch, "waiting", "Find projects")
	s.expect(t, `!document.querySelector('main img, main svg')`)
	s.survey(t, "pull-waiting")
	s.visit(t, "pulls", "full", hostileTitle, hostileBranch, "2 planned")
	s.expect(t, `!document.querySelector('main img, main svg')`)

	head = s.holder.Head(t)
	s.holder.AwaitStatus(t, head, "atlantis/plan: database/default", "success")
	s.open(t, s.holder.Statuses(t, head)["atlantis/plan: database/default"].URL)
	s.see(t, "main", "Plan database", "1 to add", "complete", "will be created")
	s.survey(t, "run-plan")
}

func (s *site) liveLog(t *testing.T) {
	second, third := s.journal.Hold(t, "second"), s.journal.Hold(t, "third")
	s.holder.Comment(t, "atoll apply -d database")
	s.journal.Await(t, "end database 1")
	runs := s.Runs(t)
	apply := runs[slices.IndexFunc(runs, func(r wire.Run) bool { return r.Kind == "apply" })]
	others := s.Others(s.Node(t, apply.Node))
	viewer, leader := others[0], others[1]
	if s.Leader(t) != leader {
		must(t, viewer.API.TransferLeader(t.Context(), leader.Name))
		harness.Eventually(t, "the leadership to move", func() bool { return s.LeaderNow() == leader })
	}
	s.behind.Store(viewer)
	s.visit(t, "", "overview-full", "As "+viewer.Name+" sees it", "Apply database", "Plan network")

	s.click(t, `a[href$="/runs/`+apply.ID+`"]`)
	s.see(t, ".log", hostileLine+" is text")
	s.see(t, ".log-status", "live")
	s.expect(t, `!document.querySelector('.log script, .log a') && !/\x1b|javascript|\[2J/.test(document.querySelector('.log').textContent)`)
	s.expect(t, `[...document.querySelectorAll('.log span')].some((el) => el.textContent.startsWith('<script>') && getComputedStyle(el).color === 'rgb(255, 123, 114)')`)
	s.survey(t, "run-live")

	leader.Kill()
	second()
	s.see(t, ".log", "after the leader – ☠")
	s.behind.Store(&harness.Node{}) // with no address, the proxy answers 502
	s.proxy.CloseClientConnections()
	s.see(t, ".log-status", "reconnecting")
	s.see(t, "#notice", "This node does not answer.")
	s.behind.Store(viewer)
	s.see(t, ".log-status", "live")
	s.expect(t, `document.querySelector('.log').textContent.split('after the leader').length === 2`)
	third()
	s.see(t, ".log", "the end")
	s.see(t, ".log-status", "complete")
	s.see(t, "#summary", "1 added")
	s.expect(t, `document.querySelectorAll('.line').length < 2000`)

	s.press(t, "/")
	s.expect(t, `document.activeElement.type === 'search'`)
	s.press(t, "padd")
	s.see(t, "#matches", "1 of "+strconv.Itoa(longLog))
	s.press(t, kb.Enter)
	s.see(t, ".current", "line 2 of")
	s.press(t, kb.Backspace+kb.Tab)
	s.expect(t, `document.querySelector('[type=search]').value === 'pad' && document.activeElement.ariaLabel === 'Previous match'`)
	s.fill(t, "[type=search]", "40000")
	s.see(t, ".current mark", "40000")
	s.await(t, `(({top}, pane) => top > pane.top && top < pane.bottom)(...['.current', '.log'].map((s) => document.querySelector(s).getBoundingClientRect()))`)
	s.survey(t, "run-search")

	s.click(t, ".heading a")
	s.see(t, "main", "applied", "Apply database", apply.Node)
	s.survey(t, "pull-full")
	s.visit(t, "runs", "full", "Apply database", "Plan network")
}

func (s *site) noQuorum(t *testing.T) {
	s.visit(t, "locks", "full", "database", "network", "#2")
	s.fill(t, "[name=search]", "ops/")
	other := slices.DeleteFunc(s.Up(), func(n *harness.Node) bool { return n == s.behind.Load() })[0]
	other.Pause()
	s.see(t, "#notice", "no leader")
	s.see(t, "main", "database", "network")
	s.survey(t, "locks-no-leader")
	other.Resume()
	s.await(t, `!document.querySelector('#notice').textContent`)
	s.expect(t, `document.activeElement.value === 'ops/'`)
}

func (s *site) readOnly(t *testing.T) {
	api := s.behind.Load().API
	token, err := api.CreateToken(t.Context(), wire.NewToken{Name: "wall", Role: wire.RoleReader})
	must(t, err)
	s.click(t, "#logout")
	s.fill(t, "[name=token]", token.Secret+kb.Enter)
	s.see(t, "body", "token:wall (read-only)", "network", "applies may start")
	s.expect(t, `!document.querySelector('main .card button')`)

	must(t, api.RevokeToken(t.Context(), "wall"))
	s.fill(t, "[name=token]", s.APISecret+kb.Enter)
	s.see(t, "main", "Release")
}

func (s *site) releaseLock(t *testing.T) {
	s.await(t, `document.querySelector('[aria-label="Release: network"]').focus() ?? true`)
	s.press(t, kb.Enter)
	s.see(t, "dialog", "#1 loses the lock", "The first waiter gets the lock.")
	s.survey(t, "locks-release")
	s.press(t, kb.Tab+kb.Enter)
	s.see(t, "tbody tr:last-child", s.waiter.Repo.FullName()+"#2")
	s.waiter.Answer(t, 3, "| planned |")
	s.visit(t, "audit", "full", "web:api-secret", "release-lock")

	// Something for the pages that are still empty.
	api := s.behind.Load().API
	_, err := api.BeginMaintenance(t.Context(), wire.BeginMaintenance{Machine: s.behind.Load().Name})
	must(t, err)
	s.visit(t, "maintenance", "full", "waiting", "Abort")
	s.visit(t, "", "overview-trouble", "Needs attention", "is down", "2 of 3 voters up")
	s.Forge.Fail(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	s.waiter.Comment(t, "atoll plan")
	s.visit(t, "queue", "full", "plan by", "Retry", "Recent errors from the forge", "503")
}

func (s *site) unstripped(t *testing.T) {
	s.open(t, s.behind.Load().URL+"/atoll")
	s.see(t, "main", "Failure tolerance")
	s.open(t, s.behind.Load().URL+"/ui/locks")
	s.see(t, "main", "database")
	s.expect(t, `location.pathname === '/atoll/ui/locks'`)
}
