package contract

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/gitea"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/model"
)

func TestGitea(t *testing.T) {
	scope := &harness.Scope{}
	t.Cleanup(scope.Close)
	// It starts beside the other forges' tests, not before them.
	server := sync.OnceValue(func() *harness.Gitea { return harness.StartGitea(scope) })
	runSuite(t, func(*testing.T) driver { return giteaDriver{server()} })
}

type giteaDriver struct{ g *harness.Gitea }

func (giteaDriver) Traits() traits         { return traits{} }
func (d giteaDriver) Author() harness.User { return d.g.Author }
func (d giteaDriver) Bot() harness.User    { return d.g.Bot }

func (d giteaDriver) NewUser(t harness.T, name string) harness.User { return d.g.NewUser(t, name) }

func (d giteaDriver) Connect(t *testing.T, as credential) forge.Forge {
	t.Helper()
	token := map[credential]string{atollsOwn: d.g.Bot.Token, privileged: d.g.Author.Token, invalid: strings.Repeat("0", 40)}[as]
	if as == outsider {
		token = d.g.NewUser(t, "outsider").Token
	}
	f, err := gitea.New(gitea.Config{BaseURL: d.g.URL, User: "anyone", Token: token, WebhookSecret: secret, PageSize: 2})
	must(t, err)
	return f
}

func (d giteaDriver) NewRepo(t *testing.T) repo {
	t.Helper()
	return giteaRepo{d.g.NewOrgRepo(t, nil), d.g}
}

type giteaRepo struct {
	*harness.Repo
	g *harness.Gitea
}

func (r giteaRepo) api() *sdk.Client { return r.g.Client(r.g.Author) }

func (r giteaRepo) ID() fsm.Repo {
	return fsm.Repo{Host: strings.TrimPrefix(r.g.URL, "http://"), Name: r.FullName()}
}

func (r giteaRepo) Grant(t harness.T, user harness.User, right model.Right) {
	r.Repo.Grant(t, user, map[model.Right]sdk.AccessMode{model.Read: sdk.AccessModeRead, model.Write: sdk.AccessModeWrite, model.Admin: sdk.AccessModeAdmin}[right])
}

func (r giteaRepo) AddHook(t harness.T, target, secret string) { r.Repo.AddHook(t, target, secret) }

func (r giteaRepo) Tip(t harness.T, branch string) string {
	t.Helper()
	found, resp, err := r.api().GetRepoBranch(r.Owner, r.Name, branch)
	if resp != nil && resp.StatusCode == http.StatusNotFound {
		return ""
	}
	must(t, err)
	return found.Commit.ID
}

func (r giteaRepo) CommentOnIssue(t harness.T, body string) {
	t.Helper()
	issue, _, err := r.api().CreateIssue(r.Owner, r.Name, sdk.CreateIssueOption{Title: "an issue"})
	must(t, err)
	_, _, err = r.api().CreateIssueComment(r.Owner, r.Name, issue.Index, sdk.CreateIssueCommentOption{Body: body})
	must(t, err)
}

func (r giteaRepo) Rename(t harness.T, name string) {
	t.Helper()
	_, _, err := r.api().EditRepo(r.Owner, r.Name, sdk.EditRepoOption{Name: &name})
	must(t, err)
}

func (r giteaRepo) OpenPull(t harness.T, branch string, files map[string]string) pull {
	return giteaPull{r.Repo.OpenPull(t, branch, files), r}
}

func (r giteaRepo) OpenForkPull(t harness.T, user harness.User, branch string, files map[string]string) pull {
	return giteaPull{r.Repo.OpenForkPull(t, user, branch, files), r}
}

type giteaPull struct {
	*harness.Pull
	r giteaRepo
}

func (p giteaPull) ID() fsm.PullID { return fsm.PullID{Repo: p.r.ID(), Number: p.Number} }
func (p giteaPull) Link() string   { return p.URL }

func (p giteaPull) SetDraft(t harness.T, draft bool) {
	t.Helper()
	now, _, err := p.r.api().GetPullRequest(p.r.Owner, p.r.Name, p.Number)
	must(t, err)
	title := strings.TrimPrefix(now.Title, "WIP: ")
	if draft {
		title = "WIP: " + title
	}
	p.Retitle(t, title)
}

func (p giteaPull) DeleteFork(t harness.T) {
	t.Helper()
	must(t, errorOf(p.r.g.Client(p.r.g.Admin).DeleteRepo(p.Source.Owner, p.Source.Name)))
}

func (p giteaPull) Review(t harness.T, user harness.User, opinion model.Opinion) int64 {
	return p.Pull.Review(t, user, map[model.Opinion]sdk.ReviewStateType{
		model.Approve: sdk.ReviewStateApproved, model.RequestChanges: sdk.ReviewStateRequestChanges, model.Remark: sdk.ReviewStateComment,
	}[opinion])
}

func (p giteaPull) Reactions(t harness.T, id int64) (emoji []string) {
	t.Helper()
	reactions, _, err := p.r.api().GetIssueCommentReactions(p.r.Owner, p.r.Name, id)
	must(t, err)
	for _, reaction := range reactions {
		emoji = append(emoji, reaction.Reaction)
	}
	return emoji
}
