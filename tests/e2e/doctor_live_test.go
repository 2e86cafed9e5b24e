package e2e

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/githubsite"
	"github.com/atoll/atoll/tests/standin/gitlabsite"
	"github.com/atoll/atoll/tests/standin/model"
)

// scratch is a repository for `atoll doctor --live`.
type scratch struct {
	name string
	env  []string
	// traces lists its branches with their tips, and its open pull requests and issues.
	traces func() []string
}

func (s scratch) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(binary(), append([]string{"doctor", "--repo-allowlist", "127.0.0.1/*", "--live", s.name}, args...)...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir()}, s.env...)
	return cmd
}

// check runs the command, which must leave nothing behind and print no secret.
func (s scratch) check(t *testing.T, cmd *exec.Cmd, meanwhile func(), wantCode int, texts ...string) {
	t.Helper()
	before := s.traces()
	var printed bytes.Buffer
	cmd.Stdout, cmd.Stderr = &printed, &printed
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill() })
	if meanwhile != nil {
		meanwhile()
	}
	_ = cmd.Wait()
	t.Log(printed.String())
	equal(t, "exit code", cmd.ProcessState.ExitCode(), wantCode)
	contains(t, regexp.MustCompile(` +`).ReplaceAllString(printed.String(), " "), texts...)
	equal(t, "the repository afterwards", s.traces(), before)
	for _, setting := range cmd.Env {
		switch name, value, _ := strings.Cut(setting, "="); {
		case name == "TMPDIR":
			left, _ := os.ReadDir(value)
			equal(t, "temporary files", len(left), 0)
		case regexp.MustCompile(`TOKEN|KEY|SECRET`).MatchString(name) && strings.Contains(printed.String(), value):
			t.Errorf("it printed %s", name)
		}
	}
}

func (h hosted) scratch() scratch {
	return scratch{h.Host + "/" + h.repo.FullName(), h.env, func() (traces []string) {
		h.Do(func() {
			r := h.repo.Model
			for _, branch := range slices.Sorted(maps.Keys(r.Branches)) {
				traces = append(traces, branch+" "+r.Branches[branch])
			}
			for _, p := range r.Pulls {
				if p.Open {
					traces = append(traces, p.Title)
				}
			}
			for _, i := range r.OpenIssues() {
				traces = append(traces, i.Title)
			}
		})
		return traces
	}}
}

func giteaScratch(t *testing.T, token string) scratch {
	g := gitea()
	repo := g.NewRepo(t, nil)
	clone := repo.Clone(t, g.Author)
	env := []string{"ATOLL_GITEA_BASE_URL=" + g.URL, "ATOLL_GITEA_TOKEN=" + token, "ATOLL_GITEA_USER=" + g.Bot.Name, "ATOLL_GITEA_WEBHOOK_SECRET=" + hookSecret}
	return scratch{"127.0.0.1/" + repo.FullName(), env, func() []string {
		return append(repo.OpenTitles(t), clone.Git(t, "ls-remote", "--heads", "origin"))
	}}
}

func TestDoctorLivePasses(t *testing.T) {
	t.Parallel()
	forges := map[string]func(*testing.T) scratch{
		"Gitea": func(t *testing.T) scratch { return giteaScratch(t, gitea().Bot.Token) },
		"Gitea without read:user": func(t *testing.T) scratch {
			long(t)
			return giteaScratch(t, gitea().NewToken(t, gitea().Bot, "write:issue", "write:repository"))
		},
	}
	for name, open := range standIns {
		forges[name] = func(t *testing.T) scratch {
			site := open(t)
			site.SetDelays(model.Delays{Unseen: 300 * time.Millisecond, Head: 200 * time.Millisecond, Verdict: 100 * time.Millisecond})
			return site.scratch()
		}
	}
	for name, open := range forges {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			s.check(t, s.command(t, "--confirm", s.name), nil, 0,
				"live check of "+strings.ToLower(strings.Fields(name)[0]), "ok Mergeable, Merge", "ok clean-up", "not tried, because an approval", " 0 failed")
		})
	}
}

func TestDoctorLiveNamesAMissingPermission(t *testing.T) {
	t.Parallel()
	without := func(name string) githubsite.Permissions {
		p := githubsite.Permissions{"metadata": "read", "contents": "write", "issues": "write", "pull_requests": "write", "statuses": "write"}
		p[name] = "read"
		return p
	}
	token := func(t *testing.T, name string) scratch {
		site := githubsite.Start(t)
		site.SetToken(site.Bot, githubsite.Token{Permissions: without(name)})
		return withToken(t, site).scratch()
	}
	app := func(t *testing.T, name string) scratch {
		site := githubsite.StartWithApp(t)
		site.App.SetPermissions(without(name))
		return asApp(t, site).scratch()
	}
	for name, test := range map[string]struct {
		open func(*testing.T) scratch
		want []string
	}{
		"Gitea": {func(t *testing.T) scratch {
			return giteaScratch(t, gitea().NewToken(t, gitea().Bot, "read:user", "read:issue", "write:repository"))
		}, []string{"FAIL PostComment", "required=[write:issue]", "ok SetStatus"}},
		"GitHub": {
			func(t *testing.T) scratch { return token(t, "statuses") },
			[]string{"FAIL SetStatus", "lacks the permission statuses=write", "ok Mergeable, Merge"},
		},
		"GitHub, no push": {
			func(t *testing.T) scratch { return token(t, "contents") },
			[]string{"FAIL Remote", "Contents: write", "not tried, because it builds on Remote"},
		},
		"GitHub App": {
			func(t *testing.T) scratch { return app(t, "issues") },
			[]string{"FAIL React", "lacks the permission issues=write", "ok SetStatus"},
		},
		"GitLab": {func(t *testing.T) scratch {
			site := gitlabsite.Start(t, gitlabsite.Options{})
			h := inGroup(t, site, "ops")
			site.Configure(h.repo, gitlabsite.Project{OnlyMaintainersMerge: true})
			return h.scratch()
		}, []string{"FAIL Mergeable, Merge", "may not merge into the target branch", "ok SetStatus"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := test.open(t)
			s.check(t, s.command(t, "--confirm", s.name), nil, 1, append(test.want, "ok clean-up")...)
		})
	}
}

func TestDoctorLiveNeedsTheNameAgain(t *testing.T) {
	t.Parallel()
	site := onGitHub(t)
	s := site.scratch()
	for _, answer := range []string{"", "y\n"} {
		cmd := s.command(t)
		cmd.Stdin = strings.NewReader(answer)
		s.check(t, cmd, nil, 1, "not confirmed")
	}
	s.check(t, s.command(t, "--confirm", s.name+"2"), nil, 1, "not confirmed")
	equal(t, "calls", len(site.Calls()), 0)
}

func TestDoctorLiveLeavesAnEmptyRepositoryEmpty(t *testing.T) {
	t.Parallel()
	site := onGitLab(t, "ops")
	site.repo.DeleteBranch(t, model.MainBranch)
	s := site.scratch()
	s.check(t, s.command(t, "--confirm", s.name), nil, 1, "give it a first commit")
}

func TestDoctorLiveCleansUpAfterCtrlC(t *testing.T) {
	t.Parallel()
	site := onGitHub(t)
	site.SetDelays(model.Delays{Unseen: time.Hour}) // the check waits here
	s := site.scratch()
	cmd := s.command(t)
	cmd.Stdin = strings.NewReader(s.name + "\n")
	s.check(t, cmd, func() {
		harness.Eventually(t, "two branches and a pull request", func() bool { return len(s.traces()) == 4 })
		if err := cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		site.SetDelays(model.Delays{Unseen: time.Second})
	}, 1, "not tried, because the check was interrupted", "ok clean-up")
}
