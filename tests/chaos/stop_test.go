package chaos

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// stop is a cancel, a push or a close that the cluster has acknowledged.
type stop struct {
	Pull int64
	// Jobs are those of the pull request just afterwards, and Started those of their runs that had started by then.
	Jobs, Started []string
}

// recordStop waits a moment for the webhook that has all the texts, and records what it must hold back.
// The author gives no command meanwhile, so every apply that is listed was asked for before it.
func (w *world) recordStop(ctx context.Context, p *pullRecord, texts ...string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	acknowledged := func(h harness.Webhook) bool {
		return h.Status == http.StatusOK && !slices.ContainsFunc(texts, func(s string) bool { return !bytes.Contains(h.Body, []byte(s)) })
	}
	for seen := w.Balancer.Seen(); !slices.ContainsFunc(seen[max(0, len(seen)-20):], acknowledged); seen = w.Balancer.Seen() {
		if !pause(ctx, 20*time.Millisecond) {
			return
		}
	}
	runs, err := w.Nodes[int(p.Number)%len(w.Nodes)].API.Runs(ctx, wire.RunQuery{Query: wire.Query{Scope: wire.Scope{Repo: w.repo.FullName(), Pull: p.Number}}})
	if err != nil {
		return
	}
	s := stop{Pull: p.Number}
	for _, r := range runs {
		if s.Jobs = append(s.Jobs, r.Job); r.Attempt > 0 {
			s.Started = append(s.Started, r.ID)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stops = append(w.stops, s)
}

func checkNoStopIsOvertaken(e evidence) (v violations) {
	for _, s := range e.Stops {
		late := func(r wire.Run) bool {
			return r.Kind == "apply" && r.Attempt > 0 && slices.Contains(s.Jobs, r.Job) && !slices.Contains(s.Started, r.ID)
		}
		if i := slices.IndexFunc(e.Runs, late); i >= 0 {
			v.add("A stop is never overtaken", "#%d: apply %s started after a stop had been acknowledged", s.Pull, e.Runs[i].ID)
		}
	}
	return v
}
