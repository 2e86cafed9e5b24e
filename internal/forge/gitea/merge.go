package gitea

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// conflictCheckTimeout is how long a conflict check may take. Gitea shows a
// check that is still running in the same way as a conflict.
const conflictCheckTimeout = 4 * time.Second

// Mergeable implements forge.Forge. It means that there is no conflict, and
// that the pull request is no draft.
func (f *Forge) Mergeable(ctx context.Context, id fsm.PullID) (mergeable bool, err error) {
	const op = "ask whether the pull request can be merged"
	at, err := f.locate(id.Repo)
	if err != nil {
		return false, forge.Refusal(op, err)
	}
	err = forge.Poll(ctx, conflictCheckTimeout, func() (bool, error) {
		raw, resp, err := f.api(ctx).GetPullRequest(at.owner, at.name, id.Number)
		if err != nil {
			return false, f.failed(op, resp, err)
		}
		mergeable = raw.Mergeable
		return mergeable || raw.Draft, nil
	})
	return mergeable, err
}

// Below implements forge.Forge. Gitea merges one pull request at a time.
func (*Forge) Below(context.Context, fsm.PullID) ([]fsm.PullID, error) { return nil, nil }

// Merge implements forge.Forge. Gitea has no merge queue.
func (f *Forge) Merge(ctx context.Context, id fsm.PullID, head fsm.Commit, options fsm.MergeOptions) (bool, error) {
	return false, f.merge(ctx, id, head, options)
}

func (f *Forge) merge(ctx context.Context, id fsm.PullID, head fsm.Commit, options fsm.MergeOptions) error {
	const op = "merge the pull request"
	at, err := f.locate(id.Repo)
	if err = cmp.Or(err, forge.CheckCommit(string(head))); err != nil {
		return forge.Refusal(op, err)
	}
	style := sdk.MergeStyle(options.Method)
	if style == "" {
		repo, resp, err := f.api(ctx).GetRepo(at.owner, at.name)
		if err != nil {
			return f.failed(op, resp, err)
		}
		style = cmp.Or(repo.DefaultMergeStyle, sdk.MergeStyleMerge)
	}
	failure := f.postMerge(ctx, op, at, id.Number, mergeOption{style, head, options.DeleteBranch})
	if failure == nil {
		return nil
	}
	if failure.Fault == forge.Refused {
		if pull, err := f.Pull(ctx, id); err != nil || pull.State.Merged {
			return err
		}
		if strings.Contains(failure.Err.Error(), "try again later") {
			failure.Fault = forge.Broken
		}
	}
	return failure
}

type mergeOption struct {
	Style sdk.MergeStyle `json:"Do"`
	Head  fsm.Commit     `json:"head_commit_id"`
	// DeleteBranch is left out unless it is set, since false would override the repository's default.
	DeleteBranch bool `json:"delete_branch_after_merge,omitempty"`
}

// postMerge bypasses the SDK, which drops Gitea's reason for refusing.
func (f *Forge) postMerge(ctx context.Context, op string, at repoPath, number int64, option mergeOption) *forge.Error {
	body, _ := json.Marshal(option) // plain data
	url := f.base.JoinPath("api/v1/repos", at.owner, at.name, "pulls", strconv.FormatInt(number, 10), "merge")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), bytes.NewReader(body))
	if err != nil {
		return forge.Refusal(op, err)
	}
	req.Header = http.Header{"Authorization": {"token " + f.config.Token}, "Content-Type": {"application/json"}, "User-Agent": {"atoll"}}
	resp, err := f.http.Do(req)
	if err != nil {
		return forge.NewError(op, nil, err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	var reply struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(resp.Body, 64<<10)).Decode(&reply)
	return forge.NewError(op, resp, errors.New(f.sanitize(cmp.Or(reply.Message, "it has a conflict, or cannot be merged for another reason"))))
}
