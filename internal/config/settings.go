package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// Requirement is a condition that a pull request must meet before a command runs.
type Requirement string

// The requirements.
const (
	Approved   Requirement = "approved"
	Mergeable  Requirement = "mergeable"
	Undiverged Requirement = "undiverged"
)

// settings are what the server sets for a repository's projects, and may let
// the repository override. Nil means unset. Here and in entry, fields are
// exported so that Server.Digest sees them.
type settings struct {
	Workflow                                                *string
	PlanRequirements, ApplyRequirements, ImportRequirements []Requirement
	Locking                                                 *fsm.Locking
	RepoLocking                                             *bool
	DeleteBranch, PolicyCheck, CustomPolicyCheck            *bool
	Silence                                                 []fsm.Verb
}

var (
	readRequirements = listOf(oneOf(Approved, Mergeable, Undiverged))
	readSilence      = listOf(oneOf(fsm.VerbPlan, fsm.VerbApply))
	readLockMode     = oneOf("on_plan", fsm.LockOnApply, fsm.LockNever)
)

// fields has the keys that "allowed_overrides" may name.
func (s *settings) fields() fields {
	return fields{
		"workflow":                      toOptional(&s.Workflow, value.nonBlank),
		"plan_requirements":             to(&s.PlanRequirements, readRequirements),
		"apply_requirements":            to(&s.ApplyRequirements, readRequirements),
		"import_requirements":           to(&s.ImportRequirements, readRequirements),
		"repo_locking":                  toOptional(&s.RepoLocking, value.boolean),
		"delete_source_branch_on_merge": toOptional(&s.DeleteBranch, value.boolean),
		"policy_check":                  toOptional(&s.PolicyCheck, value.boolean),
		"custom_policy_check":           toOptional(&s.CustomPolicyCheck, value.boolean),
		"silence_pr_comments":           to(&s.Silence, readSilence),
		"repo_locks": func(v value) {
			v.object(fields{"mode": func(v value) {
				if s.Locking = new(readLockMode(v)); *s.Locking == "on_plan" {
					*s.Locking = fsm.LockOnPlan
				}
			}})
		},
	}
}

// withDefaults fills in what s leaves unset from base.
func (s settings) withDefaults(base settings) settings {
	return settings{
		Workflow:           cmp.Or(s.Workflow, base.Workflow),
		PlanRequirements:   orList(s.PlanRequirements, base.PlanRequirements),
		ApplyRequirements:  orList(s.ApplyRequirements, base.ApplyRequirements),
		ImportRequirements: orList(s.ImportRequirements, base.ImportRequirements),
		Locking:            cmp.Or(s.Locking, base.Locking),
		RepoLocking:        cmp.Or(s.RepoLocking, base.RepoLocking),
		DeleteBranch:       cmp.Or(s.DeleteBranch, base.DeleteBranch),
		PolicyCheck:        cmp.Or(s.PolicyCheck, base.PolicyCheck),
		CustomPolicyCheck:  cmp.Or(s.CustomPolicyCheck, base.CustomPolicyCheck),
		Silence:            orList(s.Silence, base.Silence),
	}
}

// locking returns the lock mode of these settings, given the mode that they
// inherit.
func (s settings) locking(inherited fsm.Locking) fsm.Locking {
	switch {
	case !orValue(s.RepoLocking, true):
		return fsm.LockNever
	case s.Locking != nil:
		return *s.Locking
	case s.RepoLocking != nil && inherited == fsm.LockNever:
		return fsm.LockOnPlan
	}
	return inherited
}

func orList[T any](list, fallback []T) []T {
	if list != nil {
		return list
	}
	return fallback
}

func orValue[T any](p *T, fallback T) T {
	if p != nil {
		return *p
	}
	return fallback
}

// The modes of discovery.
const (
	discoverAuto     = "auto"
	discoverEnabled  = "enabled"
	discoverDisabled = "disabled"
)

var discoverModes = []string{discoverAuto, discoverEnabled, discoverDisabled}

// autodiscover is the block of that name in the server's or the repository's
// config.
type autodiscover struct {
	Mode   string
	Ignore []string
}

func readAutodiscover(v value) autodiscover {
	var a autodiscover
	v.object(fields{"mode": to(&a.Mode, oneOf(discoverModes...)), "ignore_paths": to(&a.Ignore, listOf(readIgnorePath))})
	return a
}

func readIgnorePath(v value) string {
	glob := strings.TrimSpace(v.nonBlank())
	if strings.HasPrefix(glob, "/") {
		v.failf("the path is relative to the repository; did you mean %s?", quote(strings.TrimLeft(glob, "/")))
	} else if err := checkGlob(glob); err != nil {
		v.failf("%s is not a glob: %v", quote(glob), err)
	}
	return cleanDir(glob)
}

func (a autodiscover) ignores(dir string) bool {
	return slices.ContainsFunc(a.Ignore, func(glob string) bool { return matchGlob(glob, dir) })
}
