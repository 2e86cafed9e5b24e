package gitea

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// Pull implements forge.Forge. The head is the branch's tip, which HeadRef
// follows only a moment after a push.
func (f *Forge) Pull(ctx context.Context, id fsm.PullID) (forge.Pull, error) {
	const op = "get the pull request"
	at, err := f.locate(id.Repo)
	if err != nil {
		return forge.Pull{}, forge.Refusal(op, err)
	}
	raw, resp, err := f.api(ctx).GetPullRequest(at.owner, at.name, id.Number)
	if err != nil {
		failure := f.failed(op, resp, err)
		if failure.Status == http.StatusNotFound {
			if err := f.checkVisible(ctx, op, at); err != nil {
				return forge.Pull{}, err
			}
			failure.Fault = forge.Gone
		}
		return forge.Pull{}, failure
	}
	pull, err := toPull(id.Repo, raw, forge.ServerTime(resp.Header))
	if err != nil {
		return forge.Pull{}, forge.BadResponse(op, err)
	}
	if state := pull.State; state.Open && (state.Head == "" || state.Base == "") {
		return forge.Pull{}, forge.BadResponse(op, errors.New("its head or base has no commit"))
	}
	return pull, nil
}

// checkVisible fails if the account may not see the repository or its pull
// requests. Gitea answers 404 for that too, so callers use it to interpret a
// 404.
func (f *Forge) checkVisible(ctx context.Context, op string, at repoPath) error {
	_, resp, err := f.api(ctx).ListRepoPullRequests(at.owner, at.name, sdk.ListPullRequestsOptions{
		ListOptions: sdk.ListOptions{PageSize: 1},
	})
	if gotStatus(resp, http.StatusNotFound) {
		err = fmt.Errorf("%s/%s does not exist, or its pull requests are hidden from the token's account", at.owner, at.name)
	}
	if err != nil {
		return f.failed(op, resp, err)
	}
	return nil
}

// OpenPulls implements forge.Forge. Its heads are those of HeadRef, so they may
// lag behind Pull's; a commit that Gitea cannot find is left empty.
func (f *Forge) OpenPulls(ctx context.Context, repo fsm.Repo) ([]forge.Pull, time.Time, error) {
	const op = "list the open pull requests"
	at, err := f.locate(repo)
	if err != nil {
		return nil, time.Time{}, forge.Refusal(op, err)
	}
	listed, now, err := listAll(f, op,
		func(p *sdk.PullRequest) int64 { return p.Index },
		func(page sdk.ListOptions) ([]*sdk.PullRequest, *sdk.Response, error) {
			return f.api(ctx).ListRepoPullRequests(at.owner, at.name, sdk.ListPullRequestsOptions{
				ListOptions: page, State: sdk.StateOpen, Sort: "oldest",
			})
		})
	if err != nil {
		return nil, time.Time{}, err
	}
	pulls := make([]forge.Pull, len(listed))
	for i, raw := range listed {
		if pulls[i], err = toPull(repo, raw, now); err != nil {
			return nil, time.Time{}, forge.BadResponse(op, err)
		}
	}
	return pulls, now, nil
}

// MergedSince implements forge.Forge. It reads the closed pull requests, the last updated first.
func (f *Forge) MergedSince(ctx context.Context, repo fsm.Repo, since time.Time) (merged []fsm.PullID, _ error) {
	const op = "list the merged pull requests"
	at, err := f.locate(repo)
	if err != nil {
		return nil, forge.Refusal(op, err)
	}
	since = since.Truncate(time.Second)
	for page := 1; ; page++ {
		// Gitea takes long over each one, and few are new.
		listed, resp, err := f.api(ctx).ListRepoPullRequests(at.owner, at.name, sdk.ListPullRequestsOptions{
			ListOptions: sdk.ListOptions{Page: page, PageSize: min(f.config.PageSize, 5)}, State: sdk.StateClosed, Sort: "recentupdate",
		})
		if err != nil {
			return nil, f.failed(op, resp, err)
		}
		for _, p := range listed {
			if p == nil || p.Updated == nil || p.Updated.Before(since) {
				return merged, nil
			} else if p.Merged != nil && !p.Merged.Before(since) {
				merged = append(merged, fsm.PullID{Repo: repo, Number: p.Index})
			}
		}
		if resp.NextPage == 0 {
			return merged, nil
		}
	}
}

// ChangedSince implements forge.Forge. Leaving draft counts too, since that
// starts the autoplan.
func (f *Forge) ChangedSince(ctx context.Context, id fsm.PullID, since time.Time) (bool, error) {
	const op = "read the pull request's timeline"
	at, err := f.locate(id.Repo)
	if err != nil {
		return false, forge.Refusal(op, err)
	}
	// The timeline has no Link header, and a page is short where entries are hidden.
	for page := 1; ; page++ {
		entries, resp, err := f.api(ctx).ListIssueTimeline(at.owner, at.name, id.Number, sdk.ListIssueCommentOptions{
			ListOptions: sdk.ListOptions{Page: page, PageSize: f.config.PageSize}, Since: since,
		})
		// The SDK has the wrong type for an entry's label, and decodes the rest.
		if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); err != nil && (!ok || mistyped.Field != "label") {
			return false, f.failed(op, resp, err)
		}
		changed := slices.ContainsFunc(entries, func(e *sdk.TimelineComment) bool {
			return e != nil && !e.Created.Before(since) &&
				(slices.Contains([]string{"pull_push", "change_target_branch", "reopen"}, e.Type) || e.Type == "change_title" && endsDraft(e.OldTitle, e.NewTitle))
		})
		if changed || len(entries) == 0 {
			return changed, nil
		}
	}
}

func toPull(repo fsm.Repo, raw *sdk.PullRequest, now time.Time) (forge.Pull, error) {
	if raw.Index <= 0 || raw.Head == nil || raw.Base == nil || raw.Created == nil || raw.Updated == nil {
		return forge.Pull{}, errors.New("the answer describes no pull request")
	}
	for _, commit := range []string{raw.Head.Sha, raw.Base.Sha} {
		if err := forge.CheckCommit(commit); commit != "" && err != nil {
			return forge.Pull{}, err
		}
	}
	// Anyone who may read can make an AGit pull request, by pushing to
	// refs/for/<base>. Its head is in the base repository, but has no label.
	headBranch, agit := raw.Head.Name, raw.Head.Name == ""
	if agit {
		headBranch = raw.Head.Ref
	}
	var labels []string
	for _, l := range raw.Labels {
		if l != nil {
			labels = append(labels, l.Name)
		}
	}
	headRepo := ""
	if raw.Head.Repository != nil && raw.Head.RepoID != raw.Base.RepoID {
		headRepo = raw.Head.Repository.FullName
	}
	var merge forge.Merged
	if raw.HasMerged && raw.Merged != nil && raw.MergedCommitID != nil {
		merge = forge.Merged{Commit: fsm.Commit(*raw.MergedCommitID), Base: fsm.Commit(raw.MergeBase), By: login(raw.MergedBy), At: *raw.Merged}
	}
	return forge.Pull{
		Draft:  raw.Draft,
		Labels: labels,
		Merge:  merge,
		ID:     fsm.PullID{Repo: repo, Number: raw.Index},
		State: fsm.PullState{
			Open:       raw.State == sdk.StateOpen,
			Merged:     raw.HasMerged,
			Fork:       agit || raw.Head.RepoID <= 0 || raw.Head.RepoID != raw.Base.RepoID,
			Head:       fsm.Commit(raw.Head.Sha),
			HeadBranch: headBranch,
			HeadRepo:   headRepo,
			Base:       fsm.Commit(raw.Base.Sha),
			BaseBranch: raw.Base.Ref,
			Author:     login(raw.Poster),
			URL:        raw.HTMLURL,
			Title:      forge.Title(raw.Title),
		},
		Created: *raw.Created,
		Updated: *raw.Updated,
		Now:     now,
	}, merge.Check()
}

func login(user *sdk.User) string {
	if user == nil {
		return ""
	}
	return user.UserName
}
