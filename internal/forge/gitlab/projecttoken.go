package gitlab

import (
	"context"
	"regexp"

	"github.com/atoll/atoll/internal/forge"
)

// projectBot matches the name that GitLab gives a project access token's account.
var projectBot = regexp.MustCompile(`^project_\d+_bot`)

// GitLab shows the members of an invited private group only to members of that
// group, or of what it was invited to. A project access token is in no group.
const projectTokenGap = "a project access token cannot see members who come through a private group that is invited to a parent group; " +
	"if there are any, give Atoll a group access token of the top-level group"

// checkSeesAllMembers fails with ErrAccessUnknown if the project may have members
// who are hidden from the token.
func (t task) checkSeesAllMembers(ctx context.Context) error {
	if _, err := t.self(ctx); err != nil || !t.projectToken.Load() {
		return err
	}
	project, err := t.settings()
	if err != nil || project.Namespace != nil && project.Namespace.Kind == "user" {
		return err
	}
	return t.refused("%w: the user is not listed as a Developer, but %s", forge.ErrAccessUnknown, projectTokenGap)
}
