package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

func down(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	http.Error(w, "down for maintenance", http.StatusServiceUnavailable)
}

func postsComment(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/comments")
}

// failing applies a fault to the requests that match, until it has had so many.
func (r *rig) failing(t *testing.T, times int64, match func(*http.Request) bool, fault harness.Fault) (await func()) {
	t.Helper()
	var count atomic.Int64
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if match(req) && count.Add(1) <= times {
			fault(w, req, next)
		} else {
			next.ServeHTTP(w, req)
		}
	})
	return func() {
		t.Helper()
		harness.Eventually(t, "the fault to be met", func() bool { return count.Load() >= times })
	}
}

func TestAlwaysAnAnswerWhileTheForgeFails(t *testing.T) {
	r := start(t, 1)
	isGit := func(req *http.Request) bool { return strings.Contains(req.URL.Path, ".git/") }
	met := r.failing(t, 3, isGit, down)
	pull := r.planned(t, "feature", "db")
	met()

	met = r.failing(t, 4, func(*http.Request) bool { return true }, down)
	pull.Ask(t, "atoll help", "`atoll plan")
	met()

	// The forge takes the comment, and its reply is lost.
	met = r.failing(t, 1, postsComment, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), req)
		w.WriteHeader(http.StatusBadGateway)
	})
	pull.Ask(t, "atoll plan", "| planned |")
	met()
	pull.Ask(t, "atoll apply", "| applied |")
	r.AwaitIdle(t)

	var mu sync.Mutex
	var quietUntil time.Time
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		if quietUntil.IsZero() {
			quietUntil = time.Now().Add(2 * time.Second)
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		if time.Now().Before(quietUntil) {
			t.Errorf("%s was called in spite of Retry-After", req.URL.Path)
		}
		next.ServeHTTP(w, req)
	})
	pull.Ask(t, "atoll unlock", "Locks and plans are deleted")
	r.expectClean(t, pull)
	equal(t, "answers", len(pull.Answers(t)), 5)
}

func TestLeaderDiesBetweenPostingAndRecording(t *testing.T) {
	r := start(t, 3)
	met := r.failing(t, 1, postsComment, func(_ http.ResponseWriter, req *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), req)
		r.Leader(t).Kill()
	})
	pull := r.planned(t, "feature", "db")
	met()
	harness.Eventually(t, "a node to die", func() bool { return len(r.Up()) == 2 })
	// The successor has found the comment, so the plan counts as shown.
	pull.Ask(t, "atoll apply", "| applied |")
	r.AwaitIdle(t)
	equal(t, "answers", len(pull.Answers(t)), 2)
}

func TestFrozenLeadersLateWritesAreUndone(t *testing.T) {
	long(t)
	r := start(t, 3)
	pull := r.planned(t, "feature", "db")
	r.AwaitIdle(t)
	// freeze stops the leader with a write on its way, which arrives after its successor's.
	freeze := func(match func(*http.Request) bool, command string, settled func()) {
		leader, land, landed := r.Leader(t), make(chan struct{}), make(chan struct{})
		met := r.failing(t, 1, match, func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			defer close(landed)
			leader.Pause()
			select {
			case <-land:
				next.ServeHTTP(w, req)
			case <-t.Context().Done():
			}
		})
		pull.Comment(t, command)
		met()
		settled()
		close(land)
		<-landed
		leader.Resume()
	}

	freeze(postsComment, "atoll help", func() { pull.Answer(t, 2, "`atoll plan"); r.AwaitIdle(t) })
	harness.Eventually(t, "the second copy to be deleted", func() bool { return len(pull.Answers(t)) == 2 })

	release := r.journal.Hold(t, "db")
	setsStatus := func(req *http.Request) bool { return strings.Contains(req.URL.Path, "/statuses/") }
	if n := r.Leader(t); n == r.runner(t, "plan") { // the frozen node must not be the one that applies
		n.Stop(t)
		harness.Start(t, n)
	}
	freeze(setsStatus, "atoll apply", func() {
		release()
		pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "success")
		r.AwaitIdle(t)
	})
	pull.AwaitStatus(t, pull.Head(t), "atlantis/apply", "success")
	history := ""
	for _, s := range pull.StatusHistory(t, pull.Head(t)) {
		if s.Context == "atlantis/apply" {
			history += " " + s.State
		}
	}
	contains(t, history, "success pending success")
}

func TestHopelessWorkIsSetAsideAndBlocksNothing(t *testing.T) {
	long(t)
	r := start(t, 1)
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		switch path := req.URL.Path; {
		case strings.HasSuffix(path, "/pulls/1"):
			http.Error(w, `{"message": "this pull request breaks the forge"}`, http.StatusInternalServerError)
		case postsComment(req) && strings.Contains(path, "/issues/2/"):
			http.Error(w, `{"message": "the text is not acceptable"}`, http.StatusUnprocessableEntity)
		default:
			next.ServeHTTP(w, req)
		}
	})
	poison, muted := r.open(t, "poison", "a"), r.open(t, "muted", "b")
	r.planned(t, "sound", "c").Ask(t, "atoll apply", "| applied |")
	muted.AwaitStatus(t, muted.Head(t), "atlantis/plan", "success")
	poison.Answer(t, 1, "set it aside", "this pull request breaks the forge")
	equal(t, "queue", r.Queue(t), nil)
	r.awaitStatus(t, "statuses or notices (2): atoll set-aside list")
	contains(t, r.cli(t, "set-aside", "list"), "event", "breaks the forge", "comment", "the text is not acceptable")

	r.Forge.Fail(nil)
	muted.Ask(t, "atoll apply", "Nothing was applied") // its plan was never shown
	poison.Ask(t, "atoll plan", "| planned |")
}

func TestRevokedTokenAndMissingPermissionLoseNothing(t *testing.T) {
	long(t)
	r := start(t, 3)
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		req.Header.Set("Authorization", "token "+strings.Repeat("0", 40))
		next.ServeHTTP(w, req)
	})
	pull := r.open(t, "feature", "db")
	r.awaitStatus(t, "HTTP 401")

	readOnly := r.Gitea.NewToken(t, r.Gitea.Bot, "read:user", "read:issue", "read:repository")
	r.Forge.Fail(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		req.Header.Set("Authorization", "token "+readOnly)
		next.ServeHTTP(w, req)
	})
	r.awaitStatus(t, "post a comment: HTTP 403")
	// The status can tell of an error before it is logged, and the leader may have changed.
	harness.Eventually(t, "both errors to be logged", func() bool {
		logs := r.Nodes[0].Log() + r.Nodes[1].Log() + r.Nodes[2].Log()
		return strings.Contains(logs, "HTTP 401") && strings.Contains(logs, "write:issue")
	})

	r.Forge.Fail(nil)
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	harness.Eventually(t, "the warnings to go", func() bool { return !strings.Contains(r.cli(t, "status"), "Warning") })
}
