package gitea

import (
	"context"
	"fmt"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

var states = map[forge.State]sdk.StatusState{
	forge.Pending: sdk.StatusPending,
	forge.Success: sdk.StatusSuccess,
	forge.Failure: sdk.StatusFailure,
}

// SetStatus implements forge.Forge. Gitea answers 500 for a commit that it
// does not have, so that is Broken.
func (f *Forge) SetStatus(ctx context.Context, id fsm.PullID, status forge.Status) (time.Time, error) {
	const op = "set a commit status"
	at, err := f.locate(id.Repo)
	if err != nil {
		return time.Time{}, forge.Refusal(op, err)
	}
	if err := forge.CheckCommit(string(status.Commit)); err != nil {
		return time.Time{}, forge.Refusal(op, err)
	}
	state, ok := states[status.State]
	if !ok {
		return time.Time{}, forge.Refusal(op, fmt.Errorf("unknown state %q", status.State))
	}
	_, resp, err := f.api(ctx).CreateStatus(at.owner, at.name, string(status.Commit), sdk.CreateStatusOption{
		Context:     status.Context,
		State:       state,
		Description: status.Description,
		TargetURL:   status.URL,
	})
	if err != nil {
		return time.Time{}, f.failed(op, resp, err)
	}
	return forge.ServerTime(resp.Header), nil
}
