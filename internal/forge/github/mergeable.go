package github

import (
	"context"
	"errors"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// mergeabilityTimeout is how long GitHub may take to compute mergeability.
const mergeabilityTimeout = 20 * time.Second

const mergeabilityFields = headFields + "isDraft mergeable mergeStateStatus baseRefName reviewDecision"

// mergeability is what GitHub says about merging a pull request.
type mergeability struct {
	pullHead
	IsDraft                     bool
	Mergeable, MergeStateStatus string
	BaseRefName                 string
	// ReviewDecision is GitHub's own view of the reviews, or empty if it has none.
	ReviewDecision string
}

// settled is false while mergeability is being computed, or refers to an older
// head.
func (v mergeability) settled() bool {
	return !v.open() || v.IsDraft || v.Mergeable != "UNKNOWN" && v.MergeStateStatus != "UNKNOWN" && v.head() == v.HeadRefOid
}

func (c *call) mergeability(ctx context.Context, number int64) (mergeability, error) {
	v, _, err := askPull[mergeability](ctx, c, number, selection{name: "Mergeability", fields: mergeabilityFields}, nil)
	return v, err
}

// Mergeable implements forge.Forge. A failing check that is not required does not count.
func (f *Forge) Mergeable(ctx context.Context, id fsm.PullID) (bool, error) {
	c, err := f.begin(ctx, "ask whether the pull request can be merged", id.Repo)
	if err != nil {
		return false, err
	}
	var v mergeability
	err = forge.Poll(ctx, mergeabilityTimeout, func() (settled bool, err error) {
		v, err = c.mergeability(ctx, id.Number)
		return v.settled(), err
	})
	switch {
	case err != nil:
		return false, err
	case !v.settled():
		return false, &forge.Error{Op: c.op, Fault: forge.Broken, Err: errors.New("GitHub is still computing whether it can be merged")}
	case !v.open() || v.IsDraft || v.Mergeable != "MERGEABLE":
		return false, nil
	case v.MergeStateStatus == "BLOCKED" && f.config.BypassApply:
		return c.blockedOnlyByApply(ctx, id.Number, v)
	}
	return v.MergeStateStatus == "CLEAN" || v.MergeStateStatus == "UNSTABLE" || v.MergeStateStatus == "HAS_HOOKS", nil
}
