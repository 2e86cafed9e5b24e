package terraform

import (
	"bytes"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
)

// ErrRemoteExecution refuses a plan that would not run on the node, where a
// stop could not reach it.
var ErrRemoteExecution = errors.New("this workspace uses remote execution in HCP Terraform (Terraform Cloud) or Terraform Enterprise, " +
	"which Atoll does not support: set its execution mode to local")

// forbidRemoteRun makes a plan with a cloud block fail before it starts a
// remote run. Only Terraform has the credentials to ask for the workspace's
// execution mode. It refuses any parallelism but the default for a remote run,
// and accepts it for a local one.
func (c *call) forbidRemoteRun() {
	const defaultParallelism = 10
	var initialized struct{ Backend struct{ Type string } }
	_ = readJSON(filepath.Join(c.dataDir(), "terraform.tfstate"), &initialized)
	given, _ := lastValue(c.flags, "parallelism")
	if n, err := strconv.Atoi(given); initialized.Backend.Type == "cloud" && (err != nil || n == defaultParallelism) {
		c.cmd.Args = append(c.cmd.Args, "-parallelism="+strconv.Itoa(defaultParallelism-1))
	}
}

// RefusedRemoteRun reports whether a failed plan's output shows that it would
// have been a remote run.
func RefusedRemoteRun(output []byte) bool {
	return bytes.Contains(output, []byte("Custom parallelism values are currently not supported")) ||
		bytes.Contains(output, []byte("Saving a generated plan is currently not supported"))
}

// isRemotePlan recognizes the file that only refers to a remote run.
func isRemotePlan(file string) bool {
	text := ReadText(file)
	return strings.HasPrefix(text, "{") && strings.Contains(text, `"remote_plan_format"`)
}
