package bench

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/atoll/atoll/api"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/transport"
)

var listedRepo = fsm.Repo{Host: "forge.example", Name: "ops/infra"}

// BenchmarkLists has the real routes on a real store of one node, in this process.
func BenchmarkLists(b *testing.B) {
	begin(b)
	runs := sized(100_000, 2000)
	s := openFilled(b, loneNode(b), runs)
	defer s.Close()
	server := httptest.NewServer(api.NewHandler(api.Config{Store: s, Secret: "secret", Log: slog.New(slog.DiscardHandler), Closing: b.Context()}))
	defer server.Close()
	settle()

	const repo = "host=forge.example&repo=ops/infra"
	var slowest figure
	for _, path := range []string{
		"/", "/v1/status", "/v1/runs", "/v1/runs?order=desc", "/v1/runs?order=desc&limit=1000", "/v1/runs?order=desc&" + repo, "/v1/runs?pull=77&" + repo,
		"/v1/runs?state=open", "/v1/runs?state=failed", "/v1/runs/1000", "/v1/jobs?order=desc", "/v1/pulls?state=open", "/v1/locks", "/v1/workspaces",
		"/v1/outbox", "/v1/audit?order=desc", "/v1/why?pull=77&" + repo, "/metrics",
	} {
		var times samples
		for range rounds(9) {
			times = append(times, timed(func() { fetch(b, server.URL+path) }))
		}
		note("%-62s median %v, slowest %v", path, times.median(), slices.Max(times))
		if ms := times.median().Seconds() * 1000; ms > slowest.value {
			slowest = figure{ms, "%.1f ms"}
		}
	}
	limit(fmt.Sprintf("the slowest list or page, with %d runs", runs), slowest, under(100))
}

func loneNode(b *testing.B) store.Config {
	return store.Config{Dir: b.TempDir(), Log: slog.New(slog.DiscardHandler), Transport: transport.Config{
		Keys: transport.Keyring{transport.GenerateKey()}, ListenAddr: "127.0.0.1", Meta: transport.Meta{Name: "node"},
	}}
}

// openFilled opens a store, and fills it with at least so many runs.
func openFilled(b *testing.B, cfg store.Config, runs int) *store.Store {
	s, err := store.Open(cfg)
	must(b, err)
	filling, filled := context.WithCancel(b.Context())
	s.Lead(filling, func(ctx context.Context, l *store.Leader) {
		defer filled()
		err = fillWithRuns(ctx, l, runs/(perPull+1)+1)
	})
	must(b, err)
	return s
}

func fetch(b *testing.B, url string) {
	req, err := http.NewRequestWithContext(b.Context(), http.MethodGet, url, nil)
	must(b, err)
	req.Header.Set("Authorization", "Bearer secret")
	resp, err := web.Do(req)
	must(b, err)
	defer resp.Body.Close()
	if body, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		b.Fatalf("%s: %s: %v: %.200s", url, resp.Status, err, body)
	}
}

// fillWithRuns has so many pull requests planned, as a leader and a runner would.
func fillWithRuns(ctx context.Context, l *store.Leader, pulls int) error {
	s := l.Store()
	blob, err := s.Blobs().Put(ctx, strings.NewReader("output"))
	if err != nil {
		return err
	}
	if _, err := l.Propose(ctx, fsm.Register{Node: fsm.Node{ID: s.ID(), Name: "node"}}); err != nil {
		return err
	}
	planned := fsm.Outcome{State: fsm.RunSucceeded, Output: fsm.Output{Summary: fsm.Summary{Add: 1}, Shown: blob, Log: blob}, Artifact: fsm.Artifact{Bundle: fsm.Bundle{Manifest: blob}}}
	var work errgroup.Group
	work.SetLimit(128)
	for number := range pulls {
		work.Go(func() (err error) {
			id := fsm.PullID{Repo: listedRepo, Number: int64(number + 1)}
			do := func(command func(*fsm.View) fsm.Op) {
				var op fsm.Op
				if err == nil {
					err = s.View(func(v *fsm.View) { op = command(v) })
				}
				if err == nil {
					_, err = l.Propose(ctx, op)
				}
			}
			do(func(*fsm.View) fsm.Op {
				return fsm.Enqueue{Events: []fsm.Event{{Kind: fsm.EventPullChanged, Pull: id}}}
			})
			do(func(v *fsm.View) fsm.Op {
				return fsm.Admit{Pull: id, Event: v.Admissible(id, 1)[0].ID, State: fsm.PullState{Open: true, Head: "head", Base: "base", BaseBranch: "main"}}
			})
			for i := range perPull + 1 {
				run := func(v *fsm.View) fsm.Run {
					pull, _ := v.Pull(id)
					return v.RunsOf(pull.Job)[i]
				}
				do(func(v *fsm.View) fsm.Op {
					return fsm.Assign{Placements: []fsm.Placement{{Run: run(v).ID, Node: s.ID()}}}
				})
				do(func(v *fsm.View) fsm.Op { return fsm.Start{Assignment: run(v).Assignment()} })
				do(func(v *fsm.View) fsm.Op {
					if i == 0 {
						return resolved(v, id)
					}
					return fsm.Finish{Assignment: run(v).Assignment(), Outcome: planned}
				})
			}
			return err
		})
	}
	return work.Wait()
}
