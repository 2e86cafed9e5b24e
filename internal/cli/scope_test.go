package cli

import (
	"strings"
	"testing"

	"github.com/atoll/atoll/api/wire"
)

func TestPagesOfPullRequests(t *testing.T) {
	known := []wire.Pull{
		{Subject: wire.Subject{Host: "lab.test", Repo: "dev/app"}, URL: "https://lab.test/gitlab/dev/app/-/merge_requests/1"},
		{Subject: wire.Subject{Host: "gitea:3000", Repo: "dev/app"}, URL: "https://public.test/git/dev/app/pulls/1"},
	}
	for address, want := range map[string]string{
		"https://GitHub.com/ops/infra/pull/12":                                "github.com ops/infra#12",
		"https://github.com/ops/infra/pull/12/files?w=1#diff-3":               "github.com ops/infra#12",
		"https://github.com/ops/infra/pull/12#issuecomment-5":                 "github.com ops/infra#12",
		"http://a.test:3000/below/ops/infra/pulls/12/files":                   "a.test:3000 ops/infra#12",
		"https://a.test/ops/ui/pulls/12/files":                                "a.test ops/ui#12",
		"https://public.test/git/ops/infra/pulls/12":                          "gitea:3000 ops/infra#12",
		"https://gitlab.com/ops/eu/infra/-/merge_requests/12/diffs":           "gitlab.com ops/eu/infra#12",
		"https://lab.test/gitlab/ops/eu/infra/-/merge_requests/12#n":          "lab.test ops/eu/infra#12",
		"https://atoll.test/atoll/ui/pulls/a.test%3A3000/ops/eu/infra/12#top": "a.test:3000 ops/eu/infra#12",
		"https://atoll.test/ui/pulls/a.test/ops/infra/-3":                     "a.test ops/infra#-3",
		"https://github.com/ops/infra":                                        "",
		"https://github.com/ops/infra/issues/12":                              "",
		"https://github.com/ops/infra/pull/0":                                 "",
		"https://github.com/ops/infra/pull/12x":                               "",
		"https://github.com/ops/infra/pull/99999999999999999999":              "",
	} {
		scope, ok := parseAtollPage(address)
		if !ok {
			scope, _ = parseForgePage(address)
			scope = translatePage(scope, known)
		}
		if got := strings.TrimSpace(scope.Host + " " + pullName(wire.Subject{Repo: scope.Repo, Pull: scope.Pull})); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func TestARepositorysNameAlone(t *testing.T) {
	known := []wire.Scope{{Host: "a.test", Repo: "ops/eu/infra"}, {Host: "a.test", Repo: "ops/app"}, {Host: "b.test", Repo: "ops/app"}}
	if got, err := completeName(wire.Scope{Repo: "Infra", Pull: 1}, known); err != nil || got != (wire.Scope{Host: "a.test", Repo: "ops/eu/infra", Pull: 1}) {
		t.Errorf("got %+v and %v", got, err)
	}
	for name, want := range map[string]string{"app": "one of: a.test/ops/app, b.test/ops/app", "fra": "there are: a.test/ops/app, a.test/ops/eu/infra"} {
		if _, err := completeName(wire.Scope{Repo: name}, known); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
