package terraform

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/atoll/atoll/fsm"
)

// The server puts the states that the cluster keeps into the checkout, as ordinary local state files.

const terragruntCache = "/.terragrunt-cache/"

// localState returns the path of a call's state as its backend gives it, or "" if the backend is not local.
func (c *call) localState(planFile, workspace string) string {
	var initialized struct {
		Backend struct {
			Type   string
			Config struct {
				Path         string
				WorkspaceDir string `json:"workspace_dir"`
			}
		}
	}
	_ = readJSON(filepath.Join(c.dataDir(), "terraform.tfstate"), &initialized)
	backend := initialized.Backend
	if cmp.Or(backendOf(planFile), backend.Type, "local") != "local" {
		return ""
	}
	file := cmp.Or(backend.Config.Path, fsm.DefaultStateFile)
	if given, _ := lastValue(c.flags, "state"); given != "" {
		file = given
	} else if workspace != fsm.DefaultWorkspace {
		file = filepath.Join(cmp.Or(backend.Config.WorkspaceDir, fsm.DefaultWorkspaceDir), workspace, fsm.DefaultStateFile)
	}
	return file
}

// stateFile returns the file in the repository that holds a plan's state, or "" if the state is elsewhere.
func (r Run) stateFile(c *call, planFile, workspace string) string {
	file := c.localState(planFile, workspace)
	unit, _, _ := strings.Cut(c.dir, terragruntCache)
	for _, root := range []string{realPath(r.Checkout), r.Checkout} {
		if name, err := filepath.Rel(root, pathFrom(unit, file)); err == nil && file != "" && filepath.IsLocal(name) {
			return filepath.ToSlash(name)
		}
	}
	return ""
}

// beginState gives OpenTofu's first apply an empty state. Without one, each snapshot that
// OpenTofu 1.11 writes during the apply has only the resource that was created last.
func (r Run) beginState(c *call, planFile, workspace string) error {
	if !r.KeepsState || !c.isTofu() || c.getenv("TF_ENCRYPTION") != "" || r.stateFile(c, planFile, workspace) == "" {
		return nil
	}
	file := c.path(c.localState(planFile, workspace))
	if ReadText(file) != "" || c.needs().early { // an encrypted state cannot begin as plain text
		return nil
	}
	empty := map[string]any{"version": 4, "serial": 0, "lineage": uuid.NewString()}
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), writeJSON(file, empty))
}

// Init executes cmd, which is an init, through execute.
//
// When Terraform first initializes a backend, it wants to migrate any state in the default files to it.
// Those that the cluster keeps must stay where they are, so they are hidden from that init. A second
// init then installs any provider that only the state needs.
func (r Run) Init(cmd *exec.Cmd, execute func(*exec.Cmd) error) error {
	c := parse(cmd)
	if r.Kind == fsm.RunApply {
		c.useProvidersOfPlan()
	}
	if !r.KeepsState {
		return execute(cmd)
	}
	if err := c.keepStateOutOfCache(); err != nil {
		return err
	}
	var hidden []string
	if kind, _ := c.backend(); r.HasState && kind != "" && !isFile(filepath.Join(c.dataDir(), "terraform.tfstate")) {
		hidden = slices.DeleteFunc([]string{c.path(fsm.DefaultStateFile), c.path(fsm.DefaultWorkspaceDir)}, func(path string) bool {
			return os.Rename(path, path+".hidden") != nil
		})
	}
	again := &exec.Cmd{Path: cmd.Path, Args: cmd.Args, Dir: cmd.Dir, Env: slices.Clone(cmd.Env), Stdout: cmd.Stdout, Stderr: cmd.Stderr}
	err := execute(cmd)
	for _, path := range hidden {
		err = cmp.Or(err, errors.Join(os.RemoveAll(path), os.Rename(path+".hidden", path)))
	}
	if err != nil || len(hidden) == 0 {
		return err
	}
	return execute(again)
}

// keepStateOutOfCache makes an init of Terragrunt's take the paths of local state from the unit's own directory.
// Terragrunt copies that directory into its cache for each command, over whatever the last command wrote there.
func (c *call) keepStateOutOfCache() error {
	unit, _, inCache := strings.Cut(c.dir, terragruntCache)
	if !inCache {
		return nil
	}
	kind, settings := c.backend()
	if kind != "" && kind != "local" {
		return nil
	}
	for _, f := range c.flags {
		if name, value, isSetting := strings.Cut(f.value, "="); f.name == "backend-config" && !isSetting {
			return nil // a file of settings
		} else if f.name == "backend-config" {
			settings[name] = value
		}
	}
	c.cmd.Args = append(c.cmd.Args,
		"-backend-config=path="+pathFrom(unit, cmp.Or(settings["path"], fsm.DefaultStateFile)),
		"-backend-config=workspace_dir="+pathFrom(unit, cmp.Or(settings["workspace_dir"], fsm.DefaultWorkspaceDir)))
	if kind != "" {
		return nil
	}
	return os.WriteFile(c.path("atoll_override.tf"), []byte("terraform {\n  backend \"local\" {}\n}\n"), 0o644)
}

// checkStateWasRead fails if a plan has looked for its state elsewhere than where the cluster has put it.
func (r Run) checkStateWasRead(c *call, planFile string, plan Plan) error {
	if r.HasState && plan.State != "" && isFile(filepath.Join(r.Checkout, plan.State)) && !isFile(c.path(c.localState(planFile, plan.Workspace))) {
		return fmt.Errorf("the plan has looked for its state in Terragrunt's cache, and not in %s: give the backend an absolute path, as with get_terragrunt_dir()", plan.State)
	}
	return nil
}

// StateFiles lists the files in the repository that hold the states of a plan stage's plans, and
// reports whether any of those plans has found resources in its state, wherever that is.
func (r Run) StateFiles() (files []string, hasResources bool, _ error) {
	reports, err := r.reports()
	if err != nil {
		return nil, false, fmt.Errorf("find the plan's state: %w", err)
	}
	for _, rep := range reports {
		if hasResources = hasResources || rep.Plan.HasResources; rep.Plan.State != "" {
			files = append(files, rep.Plan.State)
		}
	}
	slices.Sort(files)
	return slices.Compact(files), hasResources, nil
}
