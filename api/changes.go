package api

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/terraform"
)

const (
	// maxPlanReads limits how many requests decode plans at once.
	maxPlanReads   = 2
	maxDifferences = 100
)

// beginPlanRead waits until the request may decode a plan.
func (s *server) beginPlanRead(ctx context.Context) (end func(), _ error) {
	select {
	case s.planReads <- struct{}{}:
		return func() { <-s.planReads }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *server) showChanges(ctx context.Context, in *byID) (out wire.Changes, _ error) {
	run, err := find(ctx, s, in.ID, findRun)
	if err = cmp.Or(err, found(run.Output.Details != "", "list of changes of run", in.ID)); err != nil {
		return out, err
	}
	end, err := s.beginPlanRead(ctx)
	if err != nil {
		return out, err
	}
	defer end()
	details, err := s.Store.Blobs().OpenVerified(ctx, run.Output.Details)
	if err != nil {
		return out, err
	}
	defer func() { _ = details.Close() }()
	if err := json.NewDecoder(details).Decode(&out); err != nil {
		return out, fmt.Errorf("read the details of run %d: %w", run.ID, err)
	}
	return out, nil
}

type differencesQuery struct {
	ID   uint64 `path:"id"`
	From uint64 `query:"from" required:"true" doc:"The run of the plan to compare with."`
}

func (s *server) showDifferences(ctx context.Context, in *differencesQuery) (out wire.Differences, _ error) {
	var plans [2]fsm.Output
	for i, id := range []uint64{in.From, in.ID} {
		run, err := find(ctx, s, id, findRun)
		if plans[i], err = run.Output, cmp.Or(err, found(run.Output.Changes != "", "list of changes of run", id)); err != nil {
			return out, err
		}
	}
	end, err := s.beginPlanRead(ctx)
	if err != nil {
		return out, err
	}
	defer end()
	var lists [2]io.ReadCloser
	for i, plan := range plans {
		if lists[i], err = s.Store.Blobs().OpenVerified(ctx, plan.Changes); err != nil {
			return out, err
		}
		defer func() { _ = lists[i].Close() }()
	}
	differences, err := terraform.Compare(lists[0], lists[1])
	if err != nil {
		return out, fmt.Errorf("compare runs %d and %d: %w", in.From, in.ID, err)
	}
	out = wire.Differences{Total: len(differences), Items: []wire.Difference{}}
	if plans[0].Details == "" || plans[1].Details == "" { // the workflow may have filtered the addresses out of the log
		return out, nil
	}
	destroys := func(d terraform.Difference) bool { return actionOf(d.Is) == "delete" || actionOf(d.Is) == "replace" }
	others := slices.DeleteFunc(slices.Clone(differences), destroys)
	differences = append(slices.DeleteFunc(differences, func(d terraform.Difference) bool { return !destroys(d) }), others...)
	for _, d := range differences[:min(len(differences), maxDifferences)] {
		either := cmp.Or(d.Is, d.Was)
		out.Items = append(out.Items, wire.Difference{Dir: either.Dir, Address: either.Address, Was: actionOf(d.Was), Is: actionOf(d.Is)})
	}
	return out, nil
}

func actionOf(c *terraform.Change) string {
	if c == nil {
		return ""
	}
	return c.Action()
}
