package githubsite

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// route is an operation of the REST API.
type route struct {
	// pattern is as in GitHub's description, and as http.ServeMux takes it.
	pattern string
	// needs is a permission such as "contents=read", or needsJWT, or empty.
	needs string
	serve func(*hub, *request) reply
}

const (
	needsJWT = "JWT"
	inRepo   = " /repos/{owner}/{repo}"
)

var routes = []route{
	{"GET /app", needsJWT, (*hub).getApp},
	{"GET /app/installations", needsJWT, (*hub).listInstallations},
	{"POST /app/installations/{installation_id}/access_tokens", needsJWT, (*hub).createToken},
	{"GET" + inRepo + "/installation", needsJWT, (*hub).getInstallation},
	{"GET /rate_limit", "", (*hub).getRateLimit},
	{"GET" + inRepo + "/branches/{branch}", "contents=read", (*hub).getBranch},
	{"PUT" + inRepo + "/pulls/{pull_number}/merge-async", "contents=write", (*hub).mergeAsync},
	{"GET" + inRepo + "/pulls/{pull_number}/merge-async/{uuid}", "contents=read", (*hub).getAsyncResult},
	{"GET" + inRepo + "/activity", "contents=read", (*hub).listActivity},
	{"GET" + inRepo + "/collaborators/{username}/permission", "", (*hub).getPermission},
	{"DELETE" + inRepo + "/git/refs/{ref...}", "contents=write", (*hub).deleteRef},
	{"GET" + inRepo + "/issues", "issues=read", (*hub).listIssues},
	{"POST" + inRepo + "/issues", "issues=write", (*hub).createIssue},
	{"PATCH" + inRepo + "/issues/{issue_number}", "issues=write", (*hub).updateIssue},
	{"GET" + inRepo + "/issues/comments", "pull_requests=read", (*hub).listComments},
	{"GET" + inRepo + "/issues/comments/{comment_id}", "pull_requests=read", (*hub).getComment},
	{"DELETE" + inRepo + "/issues/comments/{comment_id}", "pull_requests=write", (*hub).deleteComment},
	{"POST" + inRepo + "/issues/comments/{comment_id}/reactions", "issues=write", (*hub).react},
	{"POST" + inRepo + "/issues/{issue_number}/comments", "pull_requests=write", (*hub).createComment},
	{"PUT" + inRepo + "/pulls/{pull_number}/merge", "contents=write", (*hub).merge},
	{"POST" + inRepo + "/statuses/{sha}", "statuses=write", (*hub).createStatus},
	openPullRoute, closePullRoute,
}

// Patterns lists the REST operations that a Site serves below RESTPrefix, in
// the form of http.ServeMux.
func Patterns() (patterns []string) {
	for _, route := range routes {
		patterns = append(patterns, route.pattern)
	}
	return patterns
}

// request is an authenticated one.
type request struct {
	*http.Request
	*caller
	// repo is set if the path names one.
	repo *model.Repo
	// header is the reply's.
	header http.Header
}

func (r *request) number(name string) int64 {
	n, _ := strconv.ParseInt(r.PathValue(name), 10, 64) // nothing has the number 0
	return n
}

func (r *request) decode(body any) bool { return json.NewDecoder(r.Body).Decode(body) == nil }

type reply struct {
	status int
	body   any
}

const docs = "https://docs.github.com/rest"

var (
	notFound = refusal(http.StatusNotFound, "Not Found")
	notJSON  = refusal(http.StatusBadRequest, "Problems parsing JSON")
)

func refusal(status int, message string) reply {
	return reply{status, object{"message": message, "documentation_url": docs, "status": strconv.Itoa(status)}}
}

func invalid(resource, field, message string) reply {
	r := refusal(http.StatusUnprocessableEntity, "Validation Failed")
	r.body.(object)["errors"] = []object{{"resource": resource, "code": "custom", "field": field, "message": message}}
	return r
}

func (h *hub) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.Handle(strings.Replace(route.pattern, " ", " "+RESTPrefix, 1), h.authenticated(func(r *request) reply { return h.serveREST(route, r) }))
	}
	mux.Handle("POST "+GraphQLPath, h.authenticated(h.serveGraphQL))
	mux.Handle("/", h.authenticated(func(*request) reply { return notFound }))
	return mux
}

func (h *hub) authenticated(serve func(*request) reply) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		c, complaint := h.identify(token)
		answer := refusal(http.StatusUnauthorized, complaint)
		if c != nil {
			if c.Permissions == nil && c.app == nil {
				w.Header().Set("X-OAuth-Scopes", strings.Join(c.Scopes, ", "))
			}
			answer = serve(&request{Request: r, caller: c, header: w.Header()})
		}
		if answer.body == nil {
			w.WriteHeader(answer.status)
			return
		}
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
		w.WriteHeader(answer.status)
		_ = json.NewEncoder(w).Encode(answer.body)
	}
}

var notifies = regexp.MustCompile(`^(POST|PUT) .*/(issues|pulls|comments|merge|merge-async)$`)

// getRateLimit answers as an Enterprise Server does by default.
func (*hub) getRateLimit(*request) reply {
	return refusal(http.StatusNotFound, "Rate limiting is not enabled.")
}

func (h *hub) serveREST(route route, r *request) reply {
	cost := standin.Read
	if notifies.MatchString(route.pattern) {
		cost = standin.Notify
	} else if r.Method != http.MethodGet && r.app == nil {
		cost = standin.Write
	}
	if allowance := h.spend(r, "core", cost); allowance.Exhausted {
		return refusal(http.StatusForbidden, "API rate limit exceeded for "+r.name()+".")
	} else if allowance.Wait > 0 {
		return tooFast
	}
	if (route.needs == needsJWT) != (r.app != nil) {
		return refusal(http.StatusUnauthorized, "Bad credentials")
	}
	if owner := r.PathValue("owner"); owner != "" {
		name := owner + "/" + r.PathValue("repo")
		r.repo = cmp.Or(h.world.Repo(name), h.world.Moved(name))
		switch {
		case r.repo == nil, r.app == nil && r.right(r.repo) < model.Read:
			return notFound
		case h.world.Repo(name) == nil:
			return h.redirect(r, name)
		}
	}
	if r.app == nil && !r.has(route.needs) {
		r.header.Set("X-Accepted-GitHub-Permissions", route.needs)
		return refusal(http.StatusForbidden, r.inaccessible())
	}
	return route.serve(h, r)
}

func (h *hub) redirect(r *request, name string) reply {
	_, rest, _ := strings.Cut(r.URL.Path, name)
	r.header.Set("Location", fmt.Sprintf("%s%s/repositories/%d%s", h.site.URL, RESTPrefix, r.repo.ID, rest))
	if r.Method == http.MethodGet {
		return refusal(http.StatusMovedPermanently, "Moved Permanently")
	}
	return refusal(http.StatusTemporaryRedirect, "Moved Permanently")
}

var tooFast = refusal(http.StatusForbidden, "You have exceeded a secondary rate limit. Please wait a few minutes before you try again.")

// spend counts a request, and describes the limits in the reply's headers.
func (h *hub) spend(r *request, resource string, cost standin.Cost) standin.Allowance {
	a := h.site.Spend(resource+" "+r.name(), cost)
	if a.Limit > 0 {
		r.header.Set("X-RateLimit-Resource", resource)
		r.header.Set("X-RateLimit-Limit", strconv.Itoa(a.Limit))
		r.header.Set("X-RateLimit-Remaining", strconv.Itoa(a.Remaining))
		r.header.Set("X-RateLimit-Reset", strconv.FormatInt(a.Reset.Unix(), 10))
	}
	if a.Wait > 0 {
		r.header.Set("Retry-After", strconv.Itoa(int(math.Ceil(a.Wait.Seconds()))))
	}
	return a
}

const maxPageSize = 100

// page answers with the page of items that was asked for, and links to others.
func page[T any](r *request, items []T, render func(T) object) reply {
	query := r.URL.Query()
	number, _ := strconv.Atoi(query.Get("page"))
	size, _ := strconv.Atoi(query.Get("per_page"))
	number, size = max(number, 1), min(cmp.Or(max(size, 0), 30), maxPageSize)
	if last := (len(items) + size - 1) / size; number < last {
		link := func(page int, relation string) string {
			query.Set("page", strconv.Itoa(page))
			return fmt.Sprintf(`<http://%s%s?%s>; rel=%q`, r.Host, r.URL.Path, query.Encode(), relation)
		}
		r.header.Set("Link", link(number+1, "next")+", "+link(last, "last"))
	}
	rendered := []object{}
	for _, item := range items[min((number-1)*size, len(items)):min(number*size, len(items))] {
		rendered = append(rendered, render(item))
	}
	return reply{http.StatusOK, rendered}
}
