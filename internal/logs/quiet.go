package logs

import (
	"context"
	"log/slog"
	"sync"
	"time"
)

// A warning or error is logged at most quietBurst times in each quietPeriod.
const (
	quietPeriod = 30 * time.Second
	quietBurst  = 3
)

// Quiet returns a logger that drops repeated warnings and errors. It is meant
// for loops that may fail for hours.
func Quiet(to *slog.Logger) *slog.Logger {
	return slog.New(quiet{to.Handler(), &repeats{}})
}

type quiet struct {
	slog.Handler
	repeats *repeats
}

func (q quiet) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelWarn && !q.repeats.allow(r) {
		return nil
	}
	return q.Handler.Handle(ctx, r)
}

func (q quiet) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quiet{q.Handler.WithAttrs(attrs), q.repeats}
}

func (q quiet) WithGroup(name string) slog.Handler {
	return quiet{q.Handler.WithGroup(name), q.repeats}
}

type repeats struct {
	mu     sync.Mutex
	since  time.Time
	counts map[string]int
}

func (s *repeats) allow(r slog.Record) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil || r.Time.Sub(s.since) >= quietPeriod {
		s.since, s.counts = r.Time, map[string]int{}
	}
	s.counts[r.Message]++
	return s.counts[r.Message] <= quietBurst
}
