package gitlab

import (
	"errors"
	"net/http"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const (
	// replicaLag is how far GitLab lets a database replica fall behind.
	replicaLag = time.Minute
	// maxNewMergeRequests is more merge requests than a project gains during
	// replicaLag.
	maxNewMergeRequests = 100
)

// failedOnPull interprets a 404 on some part of a merge request, by checking
// whether the merge request exists.
func (t task) failedOnPull(number int64, err error) error {
	failure, ok := errors.AsType[*forge.Error](err)
	if !ok || failure.Status != http.StatusNotFound {
		return err
	}
	if _, err := t.mergeRequest(number); err != nil {
		return err
	}
	failure.Fault = forge.Broken // it is there now
	return failure
}

// classifyNotFound interprets a 404 on a merge request. The project may be
// hidden, or a database replica may not have the merge request yet. Numbers are
// assigned in order, so the newest one that GitLab knows shows which can be
// new. Those are Unavailable until they have been missing for long enough.
func (t task) classifyNotFound(number int64, failure *forge.Error) error {
	if failure.Status != http.StatusNotFound {
		return failure
	}
	listed, resp, err := t.api.MergeRequests.ListProjectMergeRequests(t.project, &sdk.ListProjectMergeRequestsOptions{
		ListOptions: sdk.ListOptions{PerPage: 1}, State: new("all"), OrderBy: new("created_at"), Sort: new("desc"),
	}, t.withContext)
	if err != nil {
		return t.failed(resp, err)
	}
	var newest int64
	if len(listed) > 0 && listed[0] != nil {
		newest = listed[0].IID
	}
	if number >= newest && number <= newest+maxNewMergeRequests && t.missingFor(number) < t.config.MissingFor {
		failure.Fault, failure.Err = forge.Unavailable, errors.New("GitLab does not show the merge request yet")
	} else {
		failure.Fault, failure.Err = forge.Gone, errors.New("there is no such merge request")
	}
	return failure
}

func (t task) missingFor(number int64) time.Duration {
	id := fsm.PullID{Repo: t.repo, Number: number}
	since, ok := t.missing.get(id)
	if !ok {
		t.missing.put(id, time.Now())
		return 0
	}
	return time.Since(since)
}
