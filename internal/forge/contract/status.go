package contract

import (
	"cmp"
	"context"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

func (s *scene) checkStatuses(ctx context.Context) error {
	status := forge.Status{
		Commit: s.tips[s.topic()], Context: "atoll-doctor/plan: dir/default", URL: "https://atoll.example.com/runs/1",
		Description: strings.Repeat("x", s.forge.Limits().StatusDescription),
	}
	for _, status.State = range []forge.State{forge.Pending, forge.Failure, forge.Success} {
		at, err := s.forge.SetStatus(ctx, s.pull, status)
		if err = cmp.Or(err, recent("the status's time", at)); err != nil {
			return err
		}
	}
	// Any other fault would be retried for ever.
	status.Commit = fsm.Commit(strings.Repeat("1", len(status.Commit)))
	_, err := s.forge.SetStatus(ctx, s.pull, status)
	return fails("a status on an unknown commit", err, forge.Broken, forge.Refused)
}
