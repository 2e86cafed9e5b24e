package config

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// Defaults are the server's flags that affect configs. The zero value equals
// Atoll's defaults.
type Defaults struct {
	Automerge, SerialPlan, ParallelApply bool
	PolicyChecks, NoLocking              bool
	// Autodiscover is "auto", "enabled" or "disabled". Empty means "auto".
	Autodiscover string
	// AutoplanFiles are the patterns of files that discovery looks at. Nil means the default list.
	AutoplanFiles   []string
	AutoplanModules ModuleAutoplan
	// ModulesFromProjects, if set, is ModulesAlways for the projects of the files that it matches, and ModulesOff for the rest.
	ModulesFromProjects []string

	RestrictFileList, SilenceNoProjects bool
	// Distribution is Terraform if empty.
	Distribution fsm.Distribution
}

// ModuleAutoplan says which projects are selected through their inputs, such as a changed module.
type ModuleAutoplan string

// The settings of --autoplan-modules.
const (
	// ModulesByDefault is the flag left out: every project that does not set when_modified.
	ModulesByDefault ModuleAutoplan = ""
	ModulesAlways    ModuleAutoplan = "always"
	ModulesOff       ModuleAutoplan = "off"
)

// terraformFiles are the files that only Terraform and Terragrunt read.
var terraformFiles, _ = compilePatterns(defaultAutoplanFiles)

var defaultAutoplanFiles = []string{
	"**/*.tf", "**/*.tf.json", "**/*.tfvars", "**/*.tfvars.json", "**/*.tofu", "**/*.tofu.json", "**/terragrunt.hcl", "**/.terraform.lock.hcl",
}

// setDefaults validates d, fills in its unset fields and stores it.
func (s *Server) setDefaults(d Defaults) (err error) {
	d.Autodiscover = cmp.Or(d.Autodiscover, discoverAuto)
	d.Distribution = cmp.Or(d.Distribution, fsm.Terraform)
	d.AutoplanFiles = orList(d.AutoplanFiles, defaultAutoplanFiles)
	if len(d.ModulesFromProjects) > 0 {
		d.AutoplanModules = ModulesAlways
	}
	s.defaults = d
	if !slices.Contains(discoverModes, d.Autodiscover) {
		return fmt.Errorf("--autodiscover-mode: unknown value %s; %s", quote(d.Autodiscover), suggest(d.Autodiscover, discoverModes))
	}
	if name, names := string(d.Distribution), []string{string(fsm.Terraform), string(fsm.OpenTofu)}; !slices.Contains(names, name) {
		return fmt.Errorf("--default-tf-distribution: unknown value %s; %s", quote(name), suggest(name, names))
	}
	if s.autoplanFiles, err = compilePatterns(d.AutoplanFiles); err != nil {
		return fmt.Errorf("--autoplan-file-list: %w", err)
	}
	if s.indexedFiles, err = compilePatterns(d.ModulesFromProjects); err != nil {
		return fmt.Errorf("--autoplan-modules-from-projects: %w", err)
	}
	return nil
}
