package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/tests/harness"
)

func TestStopThatCannotBeExaminedStillStops(t *testing.T) {
	long(t)
	t.Parallel()
	for name, stop := range map[string]func(*testing.T, *harness.Pull){
		"cancel": func(t *testing.T, p *harness.Pull) { p.Comment(t, "atoll cancel") },
		"push":   func(t *testing.T, p *harness.Pull) { p.Push(t, map[string]string{"notes.md": "wait"}) },
		"close":  func(t *testing.T, p *harness.Pull) { p.Close(t) },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, 1, "--automerge")
			pull := r.planned(t, "feature", "a", "b", "c")
			release := r.journal.Hold(t, "a")
			pull.Comment(t, "atoll apply")
			r.journal.Await(t, "begin a 1")

			r.Forge.Fail(harness.FailPull(pull.Number))
			stop(t, pull)
			stopped := time.Now()
			harness.Eventually(t, "the event to be set aside", func() bool { return len(harness.All(t, r.Cluster, (*client.Client).SetAside)) > 0 })
			t.Logf("the job was stopped for good after %s", time.Since(stopped).Round(100*time.Millisecond))
			release()
			r.journal.Await(t, "end a 1")
			r.Forge.Fail(nil)
			r.AwaitIdle(t)
			equal(t, "journal", r.journal.Lines(), []string{"begin a 1", "end a 1"})
			equal(t, "merged", pull.Merged(t), false)
			contains(t, strings.Join(pull.Answers(t), "\n"), "could not check it with the forge")
		})
	}
}

func TestCancelStopsAMergeThatIsAboutToBeAskedFor(t *testing.T) {
	long(t)
	r := start(t, 1, "--automerge")
	pull := r.planned(t, "feature", "db")
	// Once the apply is done, the next call about the pull request is the last check before the merge.
	checking, proceed := make(chan struct{}, 1), make(chan struct{})
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if req.Method == http.MethodGet && strings.HasSuffix(req.URL.Path, fmt.Sprint("/pulls/", pull.Number)) && len(r.journal.Lines()) == 2 {
			select {
			case checking <- struct{}{}:
			default:
			}
			select {
			case <-proceed:
			case <-t.Context().Done():
			}
		}
		next.ServeHTTP(w, req)
	})
	pull.Ask(t, "atoll apply", "| applied |")
	harness.Eventually(t, "the check before the merge", func() bool { return len(checking) > 0 })
	pull.Comment(t, "atoll cancel")
	equal(t, "answer to the webhook", r.Balancer.Await(t, `"body": "atoll cancel"`).Status, http.StatusOK)
	close(proceed)
	r.AwaitIdle(t)
	equal(t, "merged", pull.Merged(t), false)
}
