package github

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

const maxDescription = 140

// SetStatus implements forge.Forge. A commit that GitHub does not have is
// Broken, since one that was just pushed to a fork may be on its way.
func (f *Forge) SetStatus(ctx context.Context, id fsm.PullID, status forge.Status) (at time.Time, err error) {
	const op = "set a commit status"
	if err := forge.CheckCommit(string(status.Commit)); err != nil {
		return at, forge.Refusal(op, err)
	}
	if !slices.Contains([]forge.State{forge.Pending, forge.Success, forge.Failure}, status.State) {
		return at, forge.Refusal(op, fmt.Errorf("unknown state %q", status.State))
	}
	c, err := f.begin(ctx, op, id.Repo)
	if err != nil {
		return at, err
	}
	raw := sdk.RepoStatus{State: new(string(status.State)), Context: new(replaceWideRunes(status.Context)), Description: new(truncateDescription(replaceWideRunes(status.Description)))}
	if status.URL != "" {
		raw.TargetURL = &status.URL
	}
	class := major
	if status.Minor {
		class = minor
	}
	err = c.write(class, func() error {
		made, resp, err := c.api.Repositories.CreateStatus(ctx, c.owner, c.name, string(status.Commit), raw)
		if err != nil && strings.Contains(errorMessage(err), "No commit found") {
			return retryable(c.failed(resp, err))
		} else if err != nil {
			return c.failed(resp, err)
		}
		if at = made.GetCreatedAt().Time; at.IsZero() {
			at = forge.ServerTime(resp.Header)
		}
		return nil
	})
	return at, err
}

// replaceWideRunes replaces the characters that take four bytes, which GitHub refuses in a status.
func replaceWideRunes(text string) string {
	return strings.Map(func(r rune) rune {
		if r > 0xFFFF {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

func truncateDescription(description string) string {
	if runes := []rune(description); len(runes) > maxDescription {
		return string(runes[:maxDescription-1]) + "…"
	}
	return description
}
