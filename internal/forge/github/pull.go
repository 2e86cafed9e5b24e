package github

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// ref is a branch. It stays zero if that is deleted, or hidden from the credential.
type ref struct{ Target struct{ OID fsm.Commit } }

const headFields = ` state isCrossRepository headRefName headRefOid headRef { target { oid } } `

// pullHead is what GitHub says of a pull request's head.
type pullHead struct {
	State             string
	IsCrossRepository bool
	HeadRefName       string
	// HeadRefOid follows HeadRef some seconds after a push, while it is open.
	HeadRefOid fsm.Commit
	HeadRef    ref
}

func (h pullHead) open() bool   { return h.State == "OPEN" }
func (h pullHead) merged() bool { return h.State == "MERGED" }

func (h pullHead) head() fsm.Commit {
	if h.open() {
		return cmp.Or(h.HeadRef.Target.OID, h.HeadRefOid)
	}
	return h.HeadRefOid
}

// GitHub allows a pull request a hundred labels.
const pullFields = headFields + `number url title isDraft createdAt updatedAt author { __typename login }
	headRepository { nameWithOwner } baseRefName baseRefOid baseRef { target { oid } }
	mergedAt mergeCommit { oid } mergedBy { __typename login } mergeQueueEntry { headCommit { oid } }
	labels(first: 100) { nodes { name } }`

type rawPull struct {
	pullHead
	Number               int64
	URL, Title           string
	IsDraft              bool
	CreatedAt, UpdatedAt time.Time
	Author               actor
	HeadRepository       struct{ NameWithOwner string }
	BaseRefName          string
	// BaseRefOid is where the base once was; only BaseRef has its tip.
	BaseRefOid  fsm.Commit
	BaseRef     ref
	MergedAt    time.Time
	MergeCommit struct{ OID fsm.Commit }
	MergedBy    actor
	Labels      connection[struct{ Name string }]

	MergeQueueEntry *queueEntry
	Removals        connection[removal]
}

// Pull implements forge.Forge. The head is the branch's tip, which HeadRef
// follows only a moment after a push.
func (f *Forge) Pull(ctx context.Context, id fsm.PullID) (forge.Pull, error) {
	c, err := f.begin(ctx, "get the pull request", id.Repo)
	if err != nil {
		return forge.Pull{}, err
	}
	raw, now, err := askPull[rawPull](ctx, c, id.Number, selection{name: "Pull", fields: pullFields + removalFields}, nil)
	if err != nil {
		return forge.Pull{}, err
	}
	pull, err := raw.toPull(id.Repo, now)
	if err == nil && pull.State.Open && pull.State.Base == "" {
		err = fmt.Errorf("its base branch %.200q has been deleted", raw.BaseRefName)
	}
	if err != nil {
		return forge.Pull{}, forge.BadResponse(c.op, err)
	}
	if pull.Queue != nil && pull.Queue.Group != "" {
		pull.Queue, err = c.queuePlace(ctx, id.Number)
	}
	for _, r := range raw.Removals.items() {
		r.addTo(&pull)
	}
	return pull, err
}

// OpenPulls implements forge.Forge.
func (f *Forge) OpenPulls(ctx context.Context, repo fsm.Repo) (pulls []forge.Pull, first time.Time, err error) {
	c, err := f.begin(ctx, "list the open pull requests", repo)
	if err != nil {
		return nil, time.Time{}, err
	}
	open := selection{"OpenPulls", pageParams, `pullRequests(states: OPEN, orderBy: {field: CREATED_AT, direction: ASC}, ` + pageArgs + `) {` + pageInfo + `nodes {` + pullFields + `} }`}
	listed, err := readAll(c, func(page variables) (connection[rawPull], error) {
		data, now, err := askRepo[struct{ PullRequests connection[rawPull] }](ctx, c, open, page)
		if first.IsZero() {
			first = now
		}
		return data.PullRequests, err
	})
	if err != nil {
		return nil, time.Time{}, err
	}
	pulls = make([]forge.Pull, len(listed))
	for i, raw := range listed {
		if pulls[i], err = raw.toPull(repo, first); err != nil {
			return nil, time.Time{}, forge.BadResponse(c.op, err)
		}
	}
	return pulls, first, nil
}

// MergedSince implements forge.Forge. It reads the merged pull requests, the last updated first.
func (f *Forge) MergedSince(ctx context.Context, repo fsm.Repo, since time.Time) (merged []fsm.PullID, _ error) {
	c, err := f.begin(ctx, "list the merged pull requests", repo)
	if err != nil {
		return nil, err
	}
	since = since.Truncate(time.Second)
	recent := selection{"MergedPulls", pageParams, `pullRequests(states: MERGED, orderBy: {field: UPDATED_AT, direction: DESC}, ` + pageArgs + `) {` + pageInfo + `nodes { number updatedAt mergedAt } }`}
	listed, err := readAll(c, func(vars variables) (connection[rawPull], error) {
		data, _, err := askRepo[struct{ PullRequests connection[rawPull] }](ctx, c, recent, vars)
		page := data.PullRequests
		if slices.ContainsFunc(page.items(), func(p rawPull) bool { return p.UpdatedAt.Before(since) }) {
			page.PageInfo.HasNextPage = false
		}
		return page, err
	})
	for _, p := range listed {
		if !p.MergedAt.Before(since) {
			merged = append(merged, fsm.PullID{Repo: repo, Number: p.Number})
		}
	}
	return merged, err
}

func (p rawPull) toPull(repo fsm.Repo, now time.Time) (forge.Pull, error) {
	if p.Number <= 0 || p.State == "" {
		return forge.Pull{}, errors.New("the answer describes no pull request")
	}
	state := fsm.PullState{
		Open: p.open(), Merged: p.merged(), Fork: p.IsCrossRepository,
		Head: p.head(), HeadBranch: p.HeadRefName,
		Base: p.BaseRef.Target.OID, BaseBranch: p.BaseRefName,
		Author: p.Author.name(), URL: p.URL, Title: forge.Title(p.Title),
	}
	if state.Fork {
		state.HeadRepo = p.HeadRepository.NameWithOwner
	}
	if !state.Open {
		state.Base = cmp.Or(state.Base, p.BaseRefOid)
	}
	if err := cmp.Or(forge.CheckCommit(string(state.Head)), forge.CheckCommit(string(cmp.Or(state.Base, state.Head)))); err != nil {
		return forge.Pull{}, err
	}
	pull := forge.Pull{
		ID: fsm.PullID{Repo: repo, Number: p.Number}, State: state, Draft: p.IsDraft,
		Created: p.CreatedAt, Updated: p.UpdatedAt, Now: now,
	}
	for _, label := range p.Labels.items() {
		pull.Labels = append(pull.Labels, label.Name)
	}
	if p.MergeQueueEntry != nil {
		pull.Queue = &fsm.QueuePlace{Group: p.MergeQueueEntry.HeadCommit.OID}
	}
	if state.Merged {
		pull.Merge = forge.Merged{Commit: p.MergeCommit.OID, Base: p.BaseRefOid, By: p.MergedBy.name(), At: p.MergedAt}
	}
	return pull, pull.Merge.Check()
}
