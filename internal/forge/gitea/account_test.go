package gitea_test

import (
	"fmt"
	"strings"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/gitea"
	"github.com/atoll/atoll/tests/harness"
)

// Forgejo's tokens for specific repositories cannot have read:user.
func TestTokenWithoutReadUser(t *testing.T) {
	t.Parallel()
	g := server()
	repo, other := g.NewRepo(t, nil), g.NewUser(t, "other")
	repo.Grant(t, other, sdk.AccessModeWrite)
	pull, repos := repo.OpenPull(t, "topic", change), []fsm.Repo{repoID(repo)}
	pull.CommentAs(t, other, "somebody else's")
	narrow := func(owner harness.User, named string) *gitea.Forge {
		t.Helper()
		token := g.NewToken(t, owner, "write:issue", "write:repository")
		f, err := gitea.New(gitea.Config{BaseURL: g.URL, User: named, Token: token, WebhookSecret: secret})
		must(t, err)
		must(t, f.Ping(t.Context()))
		return f
	}
	remedies := func(f *gitea.Forge) (all string) {
		for _, finding := range f.Examine(t.Context(), repos) {
			all += finding.Remedy
		}
		return all
	}

	f := narrow(g.Bot, strings.ToUpper(g.Bot.Name))
	equal(t, "remedies", remedies(f), "")
	posted, err := as(t, g.Bot).PostComment(t.Context(), pullID(pull), "a former leader's")
	must(t, err)
	if own, err := f.OwnComments(t.Context(), pullID(pull)); err != nil || len(own) != 1 || own[0].ID != posted {
		t.Errorf("own comments: %+v, %v", own, err)
	}
	number, err := f.OpenIssue(t.Context(), repos[0], "title", "text")
	must(t, err)
	issues, err := f.OwnIssues(t.Context(), repos[0])
	must(t, err)
	equal(t, "own issues", issues, []forge.Issue{{Number: number, Title: "title", Body: "text"}})

	for name, f := range map[string]*gitea.Forge{
		"somebody else's name":       narrow(g.Bot, other.Name),
		"nobody's name":              narrow(g.Bot, "nobody-at-all"),
		"no name":                    narrow(g.Bot, ""),
		"the repository's admin":     narrow(g.Author, other.Name),
		"an admin of the whole site": narrow(g.Admin, other.Name),
	} {
		own, err := f.OwnComments(t.Context(), pullID(pull))
		if len(own) > 0 || !forge.Denied(err) || !strings.Contains(fmt.Sprint(err), "read:user") {
			t.Errorf("%s: got %+v and %v, want a denial that names the scope", name, own, err)
		}
		if got := remedies(f); !strings.Contains(got, "--gitea-user") {
			t.Errorf("%s: the remedy is %q", name, got)
		}
	}
}
