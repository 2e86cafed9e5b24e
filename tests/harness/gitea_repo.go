package harness

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"os"
	"os/exec"

	sdk "code.gitea.io/sdk/gitea"
)

// MainBranch is every repository's default branch.
const MainBranch = "main"

// Deleted is the content by which a push deletes a file.
const Deleted = "\x00deleted"

// Repo is a private repository on Gitea.
type Repo struct {
	Owner, Name string
	// URL is its page; with ".git" appended, it is what git clones.
	URL string

	gitea *Gitea
	admin User // pushes, and changes settings
}

// NewRepo makes a repository of Author's, with files (path to content) on
// MainBranch. Bot may write to it, but not administer it.
func (g *Gitea) NewRepo(t T, files map[string]string) *Repo {
	t.Helper()
	made, _, err := g.Client(g.Author).CreateRepo(g.repoOptions())
	check(t, err, "create a repository")
	return g.repo(made, g.Author).fill(t, files)
}

// NewOrgRepo is NewRepo in a new organisation that Author owns.
func (g *Gitea) NewOrgRepo(t T, files map[string]string) *Repo {
	t.Helper()
	client, org := g.Client(g.Author), g.unique("ops")
	_, _, err := client.CreateOrg(sdk.CreateOrgOption{Name: org})
	check(t, err, "create the organisation %s", org)
	made, _, err := client.CreateOrgRepo(org, g.repoOptions())
	check(t, err, "create a repository in %s", org)
	return g.repo(made, g.Author).fill(t, files)
}

func (g *Gitea) repoOptions() sdk.CreateRepoOption {
	return sdk.CreateRepoOption{Name: g.unique("infra"), Private: true, DefaultBranch: MainBranch}
}

func (g *Gitea) repo(made *sdk.Repository, admin User) *Repo {
	return &Repo{Owner: made.Owner.UserName, Name: made.Name, URL: made.HTMLURL, gitea: g, admin: admin}
}

func (r *Repo) fill(t T, files map[string]string) *Repo {
	t.Helper()
	if len(files) == 0 {
		files = map[string]string{"README.md": "# " + r.Name + "\n"}
	}
	r.commit(t, sdk.ChangeFilesOptions{Branch: MainBranch}, files)
	r.Grant(t, r.gitea.Bot, sdk.AccessModeWrite)
	return r
}

// FullName returns "owner/name".
func (r *Repo) FullName() string { return r.Owner + "/" + r.Name }

func (r *Repo) client() *sdk.Client { return r.gitea.Client(r.admin) }

// Rename adds a suffix to the repository's name.
func (r *Repo) Rename(t T, suffix string) {
	t.Helper()
	renamed, _, err := r.client().EditRepo(r.Owner, r.Name, sdk.EditRepoOption{Name: new(r.Name + suffix)})
	check(t, err, "rename %s", r.FullName())
	r.Name, r.URL = renamed.Name, renamed.HTMLURL
}

// Grant makes user a collaborator, or changes what they may do.
func (r *Repo) Grant(t T, user User, mode sdk.AccessMode) {
	t.Helper()
	_, err := r.client().AddCollaborator(r.Owner, r.Name, user.Name, sdk.AddCollaboratorOption{Permission: &mode})
	check(t, err, "give %s %s access to %s", user.Name, mode, r.FullName())
}

// AddToTeam adds users to a team of the repository's organisation. A team that
// is new may write to all its repositories.
func (r *Repo) AddToTeam(t T, name string, users ...User) {
	t.Helper()
	teams, _, err := r.client().SearchOrgTeams(r.Owner, &sdk.SearchTeamsOptions{Query: name})
	check(t, err, "look for the team %s", name)
	if len(teams) == 0 {
		team, _, err := r.client().CreateTeam(r.Owner, sdk.CreateTeamOption{
			Name: name, Permission: sdk.AccessModeWrite, IncludesAllRepositories: true,
			Units: []sdk.RepoUnitType{sdk.RepoUnitCode, sdk.RepoUnitPulls, sdk.RepoUnitIssues},
		})
		check(t, err, "make the team %s", name)
		teams = append(teams, team)
	}
	for _, user := range users {
		_, err := r.client().AddTeamMember(teams[0].ID, user.Name)
		check(t, err, "add %s to %s", user.Name, name)
	}
}

// AddHook sends pushes, and all events of pull requests and comments, to
// target. It returns the hook's id.
func (r *Repo) AddHook(t T, target, secret string) int64 {
	t.Helper()
	hook, _, err := r.client().CreateRepoHook(r.Owner, r.Name, sdk.CreateHookOption{
		Type:   sdk.HookTypeGitea,
		Config: map[string]string{"url": target, "secret": secret, "content_type": "json"},
		Events: []string{"push", "pull_request", "issue_comment"},
		Active: true,
	})
	check(t, err, "add a webhook to %s", r.FullName())
	return hook.ID
}

// RemoveHook deletes a webhook.
func (r *Repo) RemoveHook(t T, id int64) {
	t.Helper()
	_, err := r.client().DeleteRepoHook(r.Owner, r.Name, id)
	check(t, err, "remove a webhook from %s", r.FullName())
}

// Push commits files to branch, which starts from MainBranch if it is new, and
// returns the commit's id. Pushes to one branch must not overlap.
func (r *Repo) Push(t T, branch string, files map[string]string) string {
	t.Helper()
	options := sdk.ChangeFilesOptions{Branch: branch}
	if _, resp, err := r.client().GetRepoBranch(r.Owner, r.Name, branch); notFound(resp) {
		options = sdk.ChangeFilesOptions{Branch: MainBranch, NewBranch: branch}
	} else {
		check(t, err, "look for %s in %s", branch, r.FullName())
	}
	return r.commit(t, options, files)
}

func (r *Repo) commit(t T, options sdk.ChangeFilesOptions, files map[string]string) string {
	t.Helper()
	// Statuses belong to commits, so equal changes must not make equal commits.
	options.Message = r.gitea.unique("change")
	for path, content := range files {
		change := &sdk.ChangeFileOperation{Operation: "delete", Path: path}
		if content != Deleted {
			change.Operation, change.Content = "upload", base64.StdEncoding.EncodeToString([]byte(content))
		}
		options.Files = append(options.Files, change)
	}
	result, _, err := r.client().ChangeFiles(r.Owner, r.Name, options)
	check(t, err, "commit to %s", r.FullName())
	return result.Commit.SHA
}

// Checkout is a clone, for what Push cannot do: modes, links, forced pushes,
// thousands of files.
type Checkout struct {
	Dir  string
	user User
}

// Clone clones the repository as user.
func (r *Repo) Clone(t T, user User) *Checkout {
	t.Helper()
	remote, err := url.Parse(r.URL + ".git")
	check(t, err, "read the URL of %s", r.FullName())
	remote.User = url.UserPassword(user.Name, user.Token)
	c := &Checkout{Dir: t.TempDir(), user: user}
	c.Git(t, "clone", "--quiet", remote.String(), ".")
	return c
}

// Git runs git in the checkout, without the machine's settings, and returns its output.
func (c *Checkout) Git(t T, args ...string) string {
	t.Helper()
	identity := []string{"-c", "user.name=" + c.user.Name, "-c", "user.email=" + c.user.email()}
	cmd := exec.Command("git", append(identity, args...)...)
	cmd.Dir = c.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0"}
	return run(t, cmd)
}

// OpenTitles lists the titles of the first page of open issues and pull requests.
func (r *Repo) OpenTitles(t T) (titles []string) {
	t.Helper()
	open, _, err := r.client().ListRepoIssues(r.Owner, r.Name, sdk.ListIssueOption{State: sdk.StateOpen})
	check(t, err, "list what is open in %s", r.FullName())
	for _, issue := range open {
		titles = append(titles, issue.Title)
	}
	return titles
}

func notFound(resp *sdk.Response) bool { return resp != nil && resp.StatusCode == http.StatusNotFound }
