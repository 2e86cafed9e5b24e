package terraform

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// Plan is what is known of one call of plan. It is kept for the apply, so its
// JSON is a stored format.
type Plan struct {
	// Dir is the root module, as an absolute path.
	Dir       string `json:"dir"`
	Workspace string `json:"workspace"`
	// State is the file in the repository that holds its state. It is empty for any other backend.
	State string `json:"state,omitempty"`
	// Saved is set if the workflow asked for a plan file. Hash is that file's.
	Saved bool   `json:"saved,omitempty"`
	Hash  string `json:"hash,omitempty"`
	// Destroy is set on a plan that the comment "destroy" asked for.
	Destroy bool `json:"destroy,omitempty"`

	Summary   fsm.Summary     `json:"summary"`
	Destroyed []fsm.Destroyed `json:"destroyed,omitempty"`
	// Changes is the hash of its list of changes, if the plan could be read.
	Changes string `json:"changes,omitempty"`
	// HasResources is set if any resource exists before the apply, and KeepsResources if any remains after it.
	HasResources   bool `json:"has_resources,omitempty"`
	KeepsResources bool `json:"keeps_resources,omitempty"`

	// Variables, and the variables among Inputs, are kept only if the plan file
	// is not enough for the apply. Inputs are NAME=VALUE, from the environment.
	Variables []Variable `json:"variables,omitempty"`
	Inputs    []string   `json:"inputs,omitempty"`
	DataDir   string     `json:"data_dir,omitempty"`

	// Files are those outside the checkout, and Locks the directories to lock
	// while they are in use.
	Files []OutsideFile `json:"files,omitempty"`
	Locks []string      `json:"locks,omitempty"`
}

// Env returns env with the flags that the run's calls must have. They travel in
// the environment, so that they also reach a Terraform that is called by its
// full path. The call's own flags override them.
func (r Run) Env(env []string) []string {
	add := func(command, flags string) {
		name := "TF_CLI_ARGS_" + command
		if given := getenv(env, name); !strings.HasPrefix(given, flags) {
			env = append(slices.Clip(env), name+"="+strings.TrimSpace(flags+" "+given))
		}
	}
	// A plan that is killed would leave its state lock behind. It needs none: it
	// writes no state, and its apply fails if the state has changed since.
	switch {
	case r.Kind == fsm.RunPlan && r.Destroy:
		add("plan", "-lock=false -destroy")
	case r.Kind == fsm.RunPlan:
		add("plan", "-lock=false")
	case r.Kind == fsm.RunApply:
		add("apply", needsPlanFile)
	case r.Kind == fsm.RunForceUnlock:
		for _, command := range []string{"plan", "apply", "destroy", "import", "refresh"} {
			add(command, "-not-during-force-unlock") // Terraform refuses a flag that it does not know
		}
	}
	return env
}

// Plan executes cmd, which is a plan, and reads the plan that it made. In a
// force-unlock it releases the state lock instead.
func (r Run) Plan(p Process, cmd *exec.Cmd) error {
	cmd.Env = r.Env(cmd.Environ())
	c := parse(cmd)
	switch {
	case r.Kind == fsm.RunForceUnlock:
		return r.unlock(p, c)
	case r.Kind != fsm.RunPlan, isOn(c.flags, "help"), isOn(c.flags, "h"):
		return p.Execute(cmd)
	}
	rep := r.newReport()
	out, _ := lastValue(c.flags, "out")
	rep.Plan = Plan{Dir: c.dir, Workspace: c.workspace(), Saved: out != "", Summary: fsm.Summary{Unknown: true}, Locks: c.outputDirs()}
	if out == "" {
		out = rep.path + ".tfplan"
		c.addFlags("-out=" + out)
		defer func() { _ = os.Remove(out) }()
	}
	c.forbidRemoteRun()
	unlock, err := lockDirs(p, rep.Plan.Locks)
	if err != nil {
		return err
	}
	defer unlock()
	// If the plan fails and a script ignores that, its changes are unknown.
	if err := rep.save(); err != nil {
		return err
	}
	variables := c.variablesIn(c.flags)
	rep.HasValues = r.logsPlan(c)
	planErr := p.Execute(cmd)
	if exit, ok := errors.AsType[*exec.ExitError](planErr); planErr != nil && (!ok || exit.ExitCode() != 2 || !isOn(c.flags, "detailed-exitcode")) {
		return planErr
	}
	if err := r.examine(p, c, c.path(out), variables, rep); err != nil {
		return err
	}
	return planErr
}

// examine completes and saves the report on a plan file that the call has made.
func (r Run) examine(p Process, c *call, file string, variables []Variable, rep *report) error {
	if isRemotePlan(file) {
		return rep.refuse(ErrRemoteExecution)
	}
	plan := &rep.Plan
	plan.Hash, plan.Workspace, plan.DataDir, plan.Destroy = hashFile(file), cmp.Or(workspaceOf(file), plan.Workspace), c.dataDir(), r.Destroy
	plan.State, plan.Inputs = r.stateFile(c, file, plan.Workspace), r.ownInputs(c)
	if err := r.checkStateWasRead(c, file, *plan); err != nil {
		return rep.refuse(err)
	}
	if n := c.needs(); n.ephemeral || n.early {
		plan.Variables = variables
	} else {
		plan.Inputs = slices.DeleteFunc(plan.Inputs, func(entry string) bool { return strings.HasPrefix(entry, "TF_VAR_") })
	}
	early, err := r.earlyFlags(c, variables)
	if err != nil {
		return err
	}
	written := map[string]bool{}
	reader := &planReader{visitString: func(value string) {
		for _, path := range append(tempPath.FindAllString(value, -1), value) {
			if r.isNewTempFile(path) {
				written[path] = true
			}
		}
	}}
	if err := r.describe(p, c, file, early, reader, rep); err != nil {
		return err
	}
	plan.Summary.Partial = plan.Summary.Partial || isPartial(c.flags)
	if isOn(c.flags, "refresh-only") && reader.drifted {
		plan.Summary.NoChanges = false
	}
	if plan.Saved {
		written[file] = true
	}
	if plan.Files, err = r.keepFiles(c.dir, reader.archives, written); err != nil {
		return rep.refuse(err)
	}
	if r.ProbeLock {
		rep.StateLock = lockIn(r.probe(p, c, early))
	}
	return rep.save()
}

// IsPartial reports whether a plan with these arguments leaves changes out.
func IsPartial(args []string) bool {
	flags, _ := parseArgs(args)
	return isPartial(flags)
}

func isPartial(flags []flag) bool {
	return isOn(flags, "refresh-only") || slices.ContainsFunc(flags, func(f flag) bool {
		return slices.Contains([]string{"target", "target-file", "exclude", "exclude-file", "invoke"}, f.name)
	})
}

// unit returns a root module's directory in the repository. Terragrunt plans a
// copy of it, in a cache below that directory.
func (r Run) unit(dir string) string {
	dir, _, _ = strings.Cut(dir, terragruntCache)
	if rel, err := filepath.Rel(realPath(r.Checkout), dir); err == nil {
		return filepath.ToSlash(rel)
	}
	return dir
}
