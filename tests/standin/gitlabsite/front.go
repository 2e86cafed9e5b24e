package gitlabsite

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// front has what GitLab knows beyond the model.
type front struct {
	site    *standin.Site
	world   *model.World
	options Options
	mux     *http.ServeMux

	lags       Lags
	collisions int
	projects   map[*model.Repo]Project
	boxes      map[*model.Pull]checkBoxes
	members    []membership
	invited    []invitation
	tokens     map[*model.Account]Token
	pipelines  map[*model.Repo][]*pipeline
	heads      map[*model.Pull]*pipeline
	// placed has the ids of the model's statuses that have joined a pipeline.
	placed map[int64]bool
}

func newFront(site *standin.Site, options Options) *front {
	f := &front{
		site: site, world: site.World, options: options, mux: http.NewServeMux(),
		projects: map[*model.Repo]Project{}, boxes: map[*model.Pull]checkBoxes{}, tokens: map[*model.Account]Token{},
		pipelines: map[*model.Repo][]*pipeline{}, heads: map[*model.Pull]*pipeline{}, placed: map[int64]bool{},
	}
	const (
		project = " /api/v4/projects/{project}"
		pull    = project + "/merge_requests/{iid}"
	)
	for pattern, serve := range map[string]func(*call){
		"/":                func(c *call) { c.reply(http.StatusNotFound, object{"error": "404 Not Found"}) },
		"GET /api/v4/user": (*call).getUser,
		"GET /api/v4/personal_access_tokens/self":      (*call).getToken,
		"GET /api/v4/groups/{group}/members/all":       (*call).listGroupMembers,
		"GET /api/v4/groups/{group}/descendant_groups": (*call).listDescendants,
		"POST /api/graphql":                            (*call).graphQL,

		"GET" + project:                                        (*call).getProject,
		"GET" + project + "/members/all":                       (*call).listProjectMembers,
		"GET" + project + "/repository/branches/{branch}":      (*call).getBranch,
		"GET" + project + "/repository/commits/{sha}":          (*call).getCommit,
		"GET" + project + "/repository/commits/{sha}/statuses": (*call).listStatuses,
		"POST" + project + "/statuses/{sha}":                   (*call).postStatus,
		"GET" + project + "/issues":                            (*call).listIssues,
		"POST" + project + "/issues":                           (*call).postIssue,
		"PUT" + project + "/issues/{issue}":                    (*call).editIssue,
		"GET" + project + "/merge_requests":                    (*call).listPulls,
		"POST" + project + "/merge_requests":                   (*call).openPull,

		"GET" + pull:                                (*call).getPull,
		"PUT" + pull:                                (*call).editPull,
		"GET" + pull + "/versions":                  (*call).listVersions,
		"GET" + pull + "/pipelines":                 (*call).listPipelines,
		"GET" + pull + "/resource_state_events":     (*call).listStateEvents,
		"GET" + pull + "/approvals":                 (*call).getApprovals,
		"GET" + pull + "/reviewers":                 (*call).listReviewers,
		"PUT" + pull + "/reset_approvals":           (*call).resetApprovals,
		"PUT" + pull + "/merge":                     (*call).merge,
		"GET" + pull + "/notes":                     (*call).listNotes,
		"POST" + pull + "/notes":                    (*call).postNote,
		"PUT" + pull + "/notes/{note}":              (*call).editNote,
		"DELETE" + pull + "/notes/{note}":           (*call).deleteNote,
		"POST" + pull + "/notes/{note}/award_emoji": (*call).awardEmoji,
	} {
		f.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if c := (&call{front: f, w: w, r: r}); c.authenticate() && c.ration() && c.resolve() {
				serve(c)
			}
		})
	}
	return f
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) { f.mux.ServeHTTP(w, r) }

func (*front) HeadRef(number int64) string { return fmt.Sprintf("refs/merge-requests/%d/head", number) }

func (f *front) PullURL(p *model.Pull) string {
	return fmt.Sprintf("%s/-/merge_requests/%d", f.projectURL(p.Repo), p.Number)
}

func (f *front) projectURL(r *model.Repo) string { return f.site.URL + "/" + r.FullName() }

func (f *front) GitAccess(repo *model.Repo, user, password string) (*model.Account, model.Right) {
	who := f.bearer(password)
	if user == "" || who == nil {
		return nil, model.None
	}
	switch role := f.projectRole(repo, who); {
	case role >= Developer:
		return who, model.Write
	case role >= Reporter:
		return who, model.Read
	}
	return who, model.None
}

func (f *front) token(a *model.Account) Token {
	if token, ok := f.tokens[a]; ok {
		return token
	}
	return Token{Scopes: []string{"api"}}
}

func (f *front) bearer(token string) *model.Account {
	who := f.world.Bearer(token)
	if end := f.token(who).Expires; !end.IsZero() && time.Now().After(end) {
		return nil
	}
	return who
}

func (c *call) authenticate() bool {
	if c.who = c.bearer(c.r.Header.Get("Private-Token")); c.who == nil {
		return c.fail(http.StatusUnauthorized, "401 Unauthorized")
	}
	scopes := c.token(c.who).Scopes
	reads := c.r.Method == http.MethodGet || c.r.URL.Path == "/api/graphql"
	if slices.Contains(scopes, "api") || reads && slices.Contains(scopes, "read_api") || strings.HasSuffix(c.r.URL.Path, "_tokens/self") {
		return true
	}
	c.reply(http.StatusForbidden, object{
		"error": "insufficient_scope", "scope": "api",
		"error_description": "The request requires higher privileges than provided by the access token.",
	})
	return false
}

func (c *call) ration() bool {
	cost := standin.Read
	if c.r.Method == http.MethodPost && strings.HasSuffix(c.r.URL.Path, "/notes") {
		cost = standin.Write
	}
	a, h := c.site.Spend(c.who.Name, cost), c.w.Header()
	if a.Limit > 0 {
		h.Set("RateLimit-Limit", strconv.Itoa(a.Limit))
		h.Set("RateLimit-Remaining", strconv.Itoa(a.Remaining))
		h.Set("RateLimit-Reset", strconv.FormatInt(a.Reset.Unix(), 10))
	}
	wait := a.Wait
	if a.Exhausted {
		wait = max(time.Until(a.Reset), time.Millisecond)
	}
	if wait > 0 {
		h.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
		http.Error(c.w, "Retry later", http.StatusTooManyRequests)
	}
	return wait <= 0
}
