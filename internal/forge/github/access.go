package github

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// CanWrite implements forge.Forge. GitHub's answer covers teams, the
// organisation's base rights and custom roles.
func (f *Forge) CanWrite(ctx context.Context, repo fsm.Repo, user string, hint fsm.Access) (bool, error) {
	c, err := f.begin(ctx, "check write access", repo)
	if err != nil || !accountPattern().MatchString(strings.TrimSuffix(user, botSuffix)) {
		return false, err
	}
	level, resp, err := c.api.Repositories.GetPermissionLevel(ctx, c.owner, c.name, url.PathEscape(user))
	if err == nil {
		return level.GetPermission() == "write" || level.GetPermission() == "admin", nil
	}
	switch failure := c.failed(resp, err); {
	case failure.Status == http.StatusNotFound: // no such user, or no such repository
		return false, c.checkVisible(ctx)
	case failure.Status != http.StatusForbidden || failure.Fault != forge.Refused:
		return false, failure
	case hint != fsm.AccessUnknown:
		return hint == fsm.AccessWrite, nil
	default:
		return false, forge.Refusal(c.op, fmt.Errorf("%w: %w", forge.ErrAccessUnknown, failure.Err))
	}
}
