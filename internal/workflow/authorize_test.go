package workflow_test

import (
	"context"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workflow"
)

func TestAuthorize(t *testing.T) {
	t.Parallel()
	q := workflow.AuthzRequest{
		Args: []string{"a b"}, Teams: []string{"x; echo pass", "eu/$HOME"}, Checkout: "/checkout", Project: &fsm.Project{Dir: "db", Name: "n"},
		Facts: workflow.Facts{Pull: fsm.PullID{Repo: fsm.Repo{Name: "ops/infra"}}, User: "bob", Verb: fsm.VerbApply},
		Env:   []string{"WANT=[a b][apply][ops/infra][ops/x; echo pass][eu/$HOME][bob apply /checkout db n]"},
	}
	for body, want := range map[string]bool{
		`test "$(printf '[%s]' "$@" "$USER_NAME $COMMAND_NAME $REPO_ROOT $REPO_REL_PATH $PROJECT_NAME")" = "$WANT" && echo pass`: true,

		"yes | head -c 1000000; echo ' PASS'": true,
		"echo pass; echo no":                  false,
		"echo pass; exit 1":                   false,
		"true":                                false,
	} {
		q.Command = "f() { " + body + "; }; f\n"
		if got, err := workflow.Authorize(t.Context(), q); got != want || err != nil {
			t.Errorf("%s: got %v, %v", body, got, err)
		}
	}
	for _, q.Command = range []string{"/no/such/program", "echo pass; sleep 300; true"} {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		if got, err := workflow.Authorize(ctx, q); got || err == nil {
			t.Errorf("%s: got %v, %v", q.Command, got, err)
		}
		cancel()
	}
}
