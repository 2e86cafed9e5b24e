package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// reply is an answer, read whole.
type reply struct {
	status int
	header http.Header
	body   string
}

// request calls a node. The headers come as pairs of name and value.
func request(t *testing.T, n *harness.Node, method, path string, headers ...string) reply {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, n.URL+path, http.NoBody)
	must(t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	must(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(t, err)
	return reply{resp.StatusCode, resp.Header, string(text)}
}

// credential carries a secret in each of the ways that some route takes.
func credential(secret string) []string {
	return []string{"Authorization", "Bearer " + secret, "X-Atlantis-Token", secret}
}

var (
	// unguarded are the only routes that anyone may call.
	unguarded   = regexp.MustCompile(`^/(healthz|readyz|metrics|events|\.well-known/(openid-configuration|jwks\.json)|log(in|out)(/.*)?)$`)
	placeholder = regexp.MustCompile(`\{\w+\}`)
)

func TestEveryRouteIsGuarded(t *testing.T) {
	const fleetLockToken, password = "fl33t-l0ck-t0ken", "w3b-pa55word"
	r := start(t, 1, "--fleetlock-token", fleetLockToken, "--web-password", password)
	node := r.Nodes[0]
	r.planned(t, "feature", "db")
	reader, revoked := strings.TrimSpace(r.cli(t, "tokens", "create", "reader")), strings.TrimSpace(r.cli(t, "tokens", "create", "--role", "admin", "gone"))
	r.cli(t, "tokens", "revoke", "--yes", "gone")
	secrets := []string{r.APISecret, reader, revoked, fleetLockToken, password, r.Gitea.Bot.Token}
	ids := map[string]string{"runs": "2", "locks": r.Locks(t)[0].ID, "workspaces": r.Workspaces(t)[0].ID}

	doc, err := openapi3.NewLoader().LoadFromData([]byte(request(t, node, "GET", "/v1/openapi.json", credential(reader)...).body))
	must(t, err)
	must(t, doc.Validate(t.Context()))
	equal(t, "the document's version", doc.OpenAPI, "3.1.0")
	var guarded, checked int
	for template, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			table, _, _ := strings.Cut(strings.TrimPrefix(template, "/v1/"), "/")
			id, known := ids[table]
			if !known {
				id = "1"
			}
			call := func(headers ...string) reply {
				answer := request(t, node, method, placeholder.ReplaceAllString(template, id), headers...)
				for _, secret := range secrets {
					if strings.Contains(answer.body, secret) {
						t.Errorf("%s %s tells a secret: %s", method, template, answer.body)
					}
				}
				return answer
			}
			if unguarded.MatchString(template) {
				call()
				continue
			}
			guarded++
			for name, headers := range map[string][]string{"no": nil, "a wrong": credential("wrong"), "a revoked": credential(revoked), "a forged": credential(reader + "x")} {
				equal(t, method+" "+template+" with "+name+" credential", call(headers...).status, http.StatusUnauthorized)
			}
			if method != http.MethodGet {
				if status := call(credential(reader)...).status; status != http.StatusForbidden && status != http.StatusUnauthorized {
					t.Errorf("%s %s answered a read-only token with %d", method, template, status)
				}
			} else if answer := call(credential(r.APISecret)...); answer.status == http.StatusOK && conforms(t, op, answer) {
				checked++
			}
		}
	}
	if guarded < 50 || checked < 20 {
		t.Errorf("only %d routes were tried, and %d answers held against the document", guarded, checked)
	}
	for _, path := range []string{"/v1/backup", "/v1/tokens", "/v1/rescued/1/content"} {
		equal(t, path+" with a read-only token", request(t, node, "GET", path, credential(reader)...).status, http.StatusForbidden)
	}
	if log := node.Log(); slices.ContainsFunc(secrets, func(s string) bool { return strings.Contains(log, s) }) {
		t.Errorf("the log holds a secret:\n%s", log)
	}
}

// conforms checks an answer against its schema, and reports whether it has one.
func conforms(t *testing.T, op *openapi3.Operation, answer reply) bool {
	t.Helper()
	described := op.Responses.Status(http.StatusOK)
	if described == nil || described.Value.Content["application/json"] == nil {
		return false
	}
	var value any
	must(t, json.NewDecoder(bytes.NewBufferString(answer.body)).Decode(&value))
	if err := described.Value.Content["application/json"].Schema.Value.VisitJSON(value); err != nil {
		t.Errorf("%s: %v", op.OperationID, err)
	}
	return true
}

func TestRepeatedWriteTakesEffectOnce(t *testing.T) {
	r := start(t, 3)
	first := r.planned(t, "first", "db")
	second := r.open(t, "second", "db")
	second.Answer(t, 1, "number 1 in line")
	path, admin := "/v1/locks/"+r.Locks(t)[0].ID, credential(r.APISecret)
	for _, n := range r.Nodes {
		equal(t, "the release on "+n.Name, request(t, n, "DELETE", path, append(admin, "Idempotency-Key", "once")...).status, http.StatusNoContent)
	}
	equal(t, "a release under another key", request(t, r.Nodes[0], "DELETE", path, append(admin, "Idempotency-Key", "twice")...).status, http.StatusNotFound)
	first.Answer(t, 2, "An operator (`api-secret`) has deleted the lock")
	second.Answer(t, 2, "| planned |")
	equal(t, "holders", r.holders(t), map[string][]int64{"db": {second.Number}})
	trail, err := r.Nodes[1].API.Audit(t.Context(), wire.AuditQuery{Action: "release-lock"})
	must(t, err)
	if len(trail) != 1 || trail[0].Pull != first.Number || trail[0].User != "api-secret" {
		t.Errorf("the audit trail has %+v", trail)
	}

	for query, want := range map[string]string{"stat=failed": "unknown query parameter", "limit=0": "query.limit", "pull=1": "need repo", "cursor=*": "cursor"} {
		answer := request(t, r.Nodes[0], "GET", "/v1/runs?"+query, admin...)
		equal(t, query, []any{answer.status, answer.header.Get("Content-Type")}, []any{400, "application/problem+json"})
		contains(t, answer.body, want)
	}
	r.Nodes[0].Kill()
	r.Nodes[1].Kill()
	answer := request(t, r.Nodes[2], "POST", "/v1/apply-lock", admin...)
	equal(t, "a write without a quorum", []any{answer.status, answer.header.Get("Retry-After")}, []any{503, "1"})
}
