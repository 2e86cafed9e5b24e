package terraform

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/atoll/atoll/fsm"
)

// Workspace returns what `terraform workspace show` would print in the place of
// cmd, without running it.
func Workspace(cmd *exec.Cmd) string { return parse(cmd).workspace() }

func (c *call) workspace() string {
	return cmp.Or(c.getenv("TF_WORKSPACE"), ReadText(filepath.Join(c.dataDir(), "environment")), fsm.DefaultWorkspace)
}

// workspaceSuffix names the file beside an encrypted plan in which the first
// release looks for the plan's workspace.
const workspaceSuffix = ".workspace"

// leaveSelected selects the workspace of the plan in $PLANFILE for all the
// steps of its apply, including those that use no shim.
func (r Run) leaveSelected(plan Plan) error {
	if workspaceOf(r.PlanFile) == "" {
		if err := renameio.WriteFile(r.PlanFile+workspaceSuffix, []byte(plan.Workspace), 0o600); err != nil {
			return err
		}
	}
	file := filepath.Join(plan.DataDir, "environment")
	if cmp.Or(ReadText(file), fsm.DefaultWorkspace) == plan.Workspace || !isBelow(realPath(r.Checkout), plan.DataDir) {
		return nil
	}
	return errors.Join(os.MkdirAll(plan.DataDir, 0o755), renameio.WriteFile(file, []byte(plan.Workspace), 0o644))
}
