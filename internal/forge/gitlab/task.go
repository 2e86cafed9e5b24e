package gitlab

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// task holds what the API calls of one method share. op names the operation in
// errors.
type task struct {
	*Forge
	op string
	// withContext ties a call to the method's context.
	withContext sdk.RequestOptionFunc
	repo        fsm.Repo
	// project is repo's validated path.
	project string
}

func (f *Forge) task(ctx context.Context, op string) task {
	return task{Forge: f, op: op, withContext: sdk.WithContext(ctx)}
}

// begin starts a task on repo, if that could be on this forge.
func (f *Forge) begin(ctx context.Context, op string, repo fsm.Repo) (task, error) {
	t := f.task(ctx, op)
	switch {
	case repo.Host != f.Host():
		return t, t.refused("%.200q is not on %s", repo, f.Host())
	case !isProjectPath(repo.Name):
		return t, t.refused("%.200q is not the path of a GitLab project", repo.Name)
	}
	t.repo, t.project = repo, repo.Name
	return t, nil
}

// movedPattern matches where GitLab sends a read of a project's former path.
var movedPattern = regexp.MustCompile(`/api/v4/projects/\d+(/|$)`)

// failed classifies an error of the client.
func (t task) failed(resp *sdk.Response, err error) *forge.Error {
	if resp == nil {
		return forge.NewError(t.op, nil, err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		if forge.IsDecodeError(err) || errors.Is(err, io.EOF) {
			return forge.NewError(t.op, resp.Response, fmt.Errorf("the answer is not GitLab's: %s", t.sanitize(err.Error())))
		}
		return forge.NewError(t.op, nil, err) // the answer broke off
	}
	text := t.sanitize(cmp.Or(errorMessage(err), http.StatusText(resp.StatusCode)))
	switch to, _ := resp.Location(); {
	case to != nil && movedPattern.MatchString(to.Path), errorContains(err, "moved projects"):
		return forge.Renamed(t.op, resp.StatusCode)
	case to != nil:
		text = t.sanitize(fmt.Sprintf("it redirects to %s://%s%s; check --gitlab-hostname", to.Scheme, to.Host, to.Path))
	case resp.StatusCode == http.StatusUnauthorized:
		text += " (the token is wrong, revoked or expired)"
	case resp.StatusCode == http.StatusForbidden:
		text += " (the token needs the scope api, and its account at least the role Developer)"
	case errorContains(err, "Project Not Found"):
		text = t.project + " does not exist, or is hidden from the token's account"
	}
	return forge.NewError(t.op, resp.Response, errors.New(text))
}

// failedPermission is like failed, for the endpoints where GitLab answers 401
// for a missing permission. That would otherwise count as an outage, and be
// retried forever.
func (t task) failedPermission(ctx context.Context, resp *sdk.Response, err error, reason string) *forge.Error {
	failure := t.failed(resp, err)
	if failure.Status == http.StatusUnauthorized && t.Ping(ctx) == nil {
		failure.Fault, failure.Err = forge.Refused, errors.New(reason)
	}
	return failure
}

// errorMessage returns the message of GitLab's error response.
func errorMessage(err error) string {
	refusal, ok := errors.AsType[*sdk.ErrorResponse](err)
	if !ok {
		return ""
	}
	var plain struct {
		Message     string `json:"message"`
		Error       string `json:"error"`
		Description string `json:"error_description"`
	}
	_ = json.Unmarshal(refusal.Body, &plain) // any other shape is quoted whole
	return cmp.Or(plain.Message, plain.Description, plain.Error, string(refusal.Body))
}

func errorContains(err error, words string) bool { return strings.Contains(errorMessage(err), words) }

func gotStatus(resp *sdk.Response, status int) bool { return resp != nil && resp.StatusCode == status }

func (t task) sanitize(text string) string { return forge.SanitizeText(text, t.config.Token) }

// refused returns the error for a request that cannot succeed as it is.
func (t task) refused(format string, args ...any) *forge.Error {
	return forge.Refusal(t.op, fmt.Errorf(format, args...))
}

// broken returns the error for a response that is invalid, or not ready yet.
func (t task) broken(format string, args ...any) *forge.Error {
	return forge.BadResponse(t.op, fmt.Errorf(format, args...))
}

// statusOf is the HTTP status of a failed call, or 0.
func statusOf(err error) int {
	if failure, ok := errors.AsType[*forge.Error](err); ok {
		return failure.Status
	}
	return 0
}
