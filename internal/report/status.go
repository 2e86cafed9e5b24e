package report

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// sendStatuses sends the statuses that are due. It returns how long to wait before the
// next one is, or 0 if none is left. It stops for a new answer, unless answers are held back.
func (r *reporter) sendStatuses(ctx context.Context, f forge.Forge, id fsm.PullID, held bool) (next time.Duration, err error) {
	var statuses []fsm.Status
	if err := r.store.View(func(v *fsm.View) { statuses = v.DueStatuses(id) }); err != nil {
		return 0, err
	}
	countFailure := r.failureCounter(id)
	sending, cancel := withGracePeriod(ctx)
	defer cancel()
	var broken error
	rateLimited := false
	retryIn := func(wait time.Duration) {
		if next == 0 || wait < next {
			next = wait
		}
	}
	for _, s := range statuses {
		status := r.renderStatus(s, f.Limits())
		if wait := s.NotBefore.Sub(r.store.Now()); wait > 0 {
			retryIn(wait)
			continue
		} else if status.Minor && rateLimited {
			continue
		}
		// Check again before each status, so that a long list neither delays an answer
		// nor sends a value that has been replaced.
		var answerWaits, replaced bool
		err := r.store.View(func(v *fsm.View) {
			_, answerWaits = v.NextMessage(s.Pull)
			newest, _ := v.Status(s.StatusRef)
			replaced = newest.Revision != s.Revision
		})
		if err != nil || answerWaits && !held || ctx.Err() != nil {
			return 0, err
		}
		if replaced {
			continue
		}
		sent := fsm.StatusSent{StatusRef: s.StatusRef, Revision: s.Revision}
		switch sent.At, err = f.SetStatus(sending, s.Pull, status); {
		case err == nil:
		case status.Minor && forge.Is(err, forge.RateLimited):
			// This does not count as a failure, because the backoff after a failure
			// would delay answers too.
			rateLimited = true
			retryIn(max(forge.RetryAfter(err), time.Second))
			continue
		case shouldGiveUp(ctx, f, err, countFailure):
			r.Log.Error("status set aside", "pull", s.Pull.String(), "error", err)
			sent.Error = err.Error()
		case forge.Is(err, forge.Broken):
			broken = err // the error may be specific to this status, so try the others
			continue
		default:
			return 0, err
		}
		if err := ignoreAlreadyDone(r.record(ctx, sent)); err != nil {
			return 0, err
		}
	}
	return next, broken
}

// maxContext is the longest status name that forges store.
const maxContext = 255

func (c Config) renderStatus(s fsm.Status, limits forge.Limits) forge.Status {
	name := c.StatusName + "/" + string(s.Stage)
	if s.Project != (fsm.Project{}) {
		name += ": " + s.Project.String()
	} else if s.Hook != "" {
		name += ": " + s.Hook
	}
	if runes := []rune(name); len(runes) > maxContext {
		suffix := fmt.Sprintf("-%.6x", sha256.Sum256([]byte(name)))
		name = string(runes[:maxContext-len(suffix)]) + suffix
	}
	status := forge.Status{Commit: s.Commit, Context: name, State: forge.State(s.State), Description: shorten(describeStatus(s), limits.StatusDescription)}
	status.Minor = s.Project != (fsm.Project{}) || s.Hook != ""
	if status.URL = c.pullURL(s.Pull); s.Run != 0 && status.Minor {
		status.URL = c.logURL(s.Run)
	}
	return status
}

func (c Config) logURL(run fsm.RunID) string {
	if c.BaseURL == "" {
		return ""
	}
	return fmt.Sprintf("%s/ui/runs/%d", c.BaseURL, run)
}

func (c Config) pullURL(pull fsm.PullID) string {
	if c.BaseURL == "" {
		return ""
	}
	page := url.URL{Path: fmt.Sprintf("/ui/pulls/%s/%s/%d", pull.Repo.Host, pull.Repo.Name, pull.Number)}
	return c.BaseURL + page.EscapedPath()
}

var stageWords = map[fsm.Stage]struct{ noun, done string }{
	fsm.StagePlan:        {"Plan", "planned"},
	fsm.StageApply:       {"Apply", "applied"},
	fsm.StagePolicyCheck: {"Policy check", "policies checked"},
	fsm.StagePreHook:     {"Hook", ""},
	fsm.StagePostHook:    {"Hook", ""},
}

func describeStatus(s fsm.Status) string {
	words := stageWords[s.Stage]
	switch {
	case s.Counts != nil:
		return fmt.Sprintf("%d/%d projects %s successfully.", s.Counts.Done, s.Counts.Total, words.done)
	case s.Text != "":
		return strings.Join(strings.Fields(s.Text), " ")
	case s.State == fsm.StatusSuccess && s.Stage != fsm.StagePlan && s.Stage != fsm.StageApply:
		return words.noun + " succeeded."
	case s.Hook != "":
		return "Hook failed."
	case s.Reason.Cause == fsm.CauseLocked && s.Reason.Place > 0:
		return fmt.Sprintf("Waiting for the lock, which %s holds.", s.Reason.Pull.Short())
	case s.Reason.Cause == fsm.CauseError:
		return words.noun + " failed: " + strings.Join(strings.Fields(s.Reason.Text), " ")
	case s.Reason.IsSet():
		return words.noun + ": " + brief(s.Reason) + "."
	case s.State == fsm.StatusPending:
		return words.noun + " in progress..."
	case s.Summary.Unknown && s.Stage == fsm.StageApply:
		return "Applied: the changes are unknown."
	case s.Summary.Unknown:
		return "Plan: the changes are unknown. Read its output."
	case s.Stage == fsm.StageApply:
		return fmt.Sprintf("Applied: %d added, %d changed, %d destroyed%s.", s.Summary.Add, s.Summary.Change, s.Summary.Destroy, otherResults(s.Summary))
	case s.Summary.NoChanges:
		return "No changes. Your infrastructure matches the configuration."
	}
	imports := ""
	if s.Summary.Import > 0 {
		imports = fmt.Sprintf("%d to import, ", s.Summary.Import)
	}
	return fmt.Sprintf("Plan: %s%d to add, %d to change, %d to destroy%s.", imports, s.Summary.Add, s.Summary.Change, s.Summary.Destroy, otherChanges(s.Summary))
}
