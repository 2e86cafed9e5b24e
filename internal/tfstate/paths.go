package tfstate

import (
	"path"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// OutOfCache returns the file in a Terragrunt unit's own directory that a state file in its cache stands for.
// It returns any other path as it is.
func OutOfCache(file string) string {
	unit, inCache, ok := strings.Cut("/"+file, "/.terragrunt-cache/")
	if !ok {
		return file
	} else if _, workspace, ok := strings.Cut(inCache, "/"+fsm.DefaultWorkspaceDir+"/"); ok {
		return path.Join(".", unit, fsm.DefaultWorkspaceDir, workspace)
	}
	return path.Join(".", unit, path.Base(file))
}
