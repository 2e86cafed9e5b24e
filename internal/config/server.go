package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const defaultWorkflowName = "default"

// Server is the server's config: repos.yaml and the flags that affect it. It
// never changes, and is safe for concurrent use.
type Server struct {
	defaults                    Defaults
	autoplanFiles, indexedFiles []pattern

	entries   []entry
	workflows map[string]Workflow
	// placements has each workflow's placement, and limits has the size of each
	// limit under "concurrency".
	placements map[string]*Placement
	limits     map[string]int
	// identities has the identity of each workflow that sets one.
	identities map[string]Identity
	policies   Policies
	authz      TeamAuthz
	// anyWorkflow lets a project name a workflow that is not defined.
	anyWorkflow bool

	warnings, advice []string
}

// entry is an item of "repos". Nil means unset.
type entry struct {
	ID         string
	idRegex    *regexp.Regexp
	Branch     *regexp.Regexp
	ConfigFile string

	Settings                           settings
	AllowedOverrides, AllowedWorkflows []string
	AllowCustomWorkflows, Spread       *bool
	Autodiscover                       *autodiscover
	Placement                          Placement
	Identity                           *Identity `json:",omitempty"`
	ApplyOn                            *string   `json:",omitempty"`
	KeepPlans                          *bool     `json:",omitempty"`
	Drift                              *Drift    `json:",omitempty"`
	Pre, Post                          []hookRule
}

// ParseServer reads the server's config, which is YAML or JSON. In JSON an
// unknown key is a warning. Nil data means that there is no file.
func ParseServer(name string, data []byte, d Defaults) (*Server, error) {
	s := &Server{workflows: map[string]Workflow{defaultWorkflowName: DefaultWorkflow()}}
	if err := s.setDefaults(d); err != nil {
		return nil, err
	}
	if data == nil {
		return s, nil
	}
	root, isJSON, err := readDocument(name, data)
	if err != nil {
		return nil, err
	}
	if isNull(root) {
		return nil, errorAt(name, 0, `the file is empty; write "repos: []" if it is meant to set nothing`)
	}
	dec := &decoder{file: name, lenient: isJSON}
	s.read(dec.top(root))
	if err := dec.err(); err != nil {
		return nil, err
	}
	s.warnings, s.advice = dec.warnings.sorted().lines(), dec.advice.sorted().lines()
	return s, nil
}

// PermissiveServer is used when the server's config is not available. It allows
// every override and accepts every workflow name.
func PermissiveServer() *Server {
	s, _ := ParseServer("", nil, Defaults{}) // the zero Defaults are valid
	s.anyWorkflow = true
	s.entries = []entry{{ID: "//", idRegex: regexp.MustCompile(""), AllowedOverrides: overridable, AllowCustomWorkflows: new(true)}}
	return s
}

var overridable = slices.Sorted(maps.Keys(new(settings).fields()))

func (s *Server) read(v value) {
	var repos, policies, workflows value
	v.object(fields{
		"repos":       keep(&repos),
		"policies":    keep(&policies),
		"workflows":   keep(&workflows),
		"concurrency": to(&s.limits, readLimits),
		"team_authz": func(v value) {
			v.object(fields{"command": to(&s.authz.Command, value.text), "args": to(&s.authz.Args, value.texts)})
			if strings.TrimSpace(s.authz.Command) == "" && (len(s.authz.Args) > 0 || s.authz.Command != "") {
				v.failf(`the key "command" is required`)
			}
		},
		"metrics":         func(v value) { v.warnf("has no effect; Atoll always serves Prometheus metrics at /metrics") },
		"external_stores": func(v value) { v.warnf("has no effect; Atoll keeps plans on its own nodes") },
	})
	if workflows.given() {
		s.placements, s.identities = map[string]*Placement{}, map[string]Identity{}
		maps.Copy(s.workflows, readWorkflows(workflows, false, func(name string) fields {
			s.placements[name] = &Placement{}
			known := s.placements[name].fields(s.limits)
			known["identity"] = func(v value) { s.identities[name] = readIdentity(v) }
			return known
		}))
	}
	if repos.given() {
		s.readEntries(repos)
	}
	if policies.given() {
		s.policies = readPolicies(policies, slices.ContainsFunc(s.entries, func(e entry) bool {
			return orValue(e.Settings.CustomPolicyCheck, false) || slices.Contains(e.AllowedOverrides, "custom_policy_check")
		}))
	}
}

func (s *Server) readEntries(v value) {
	var positions []value
	var spreadEverywhere bool
	for v := range v.items {
		e := s.readEntry(v)
		s.entries, positions = append(s.entries, e), append(positions, v)
		if e.matchesAll() {
			spreadEverywhere = orValue(e.Spread, spreadEverywhere)
		}
	}
	for i, e := range s.entries {
		if len(e.Pre)+len(e.Post) > 0 && e.Spread == nil && !spreadEverywhere {
			positions[i].advisef(`hooks keep each job on one node; add "spread: true" if they pass files only through the checkout`)
		}
	}
}

// unmatchable finds a scheme or a port in an id.
var unmatchable = regexp.MustCompile(`^[^/]*:(//|\d+/)`)

func (s *Server) readEntry(v value) entry {
	var e entry
	known := e.Settings.fields()
	maps.Copy(known, e.Placement.fields(s.limits))
	workflowName := func(v value) string {
		name, ok := v.scalar()
		if _, defined := s.workflows[name]; ok && !defined {
			v.failf("no workflow %s is defined in this file; %s", quote(name), suggest(name, slices.Sorted(maps.Keys(s.workflows))))
		}
		return name
	}
	maps.Copy(known, fields{
		"id": func(v value) {
			if e.ID = v.nonBlank(); isSlashed(e.ID) {
				e.idRegex = v.slashRegex()
			} else if unmatchable.MatchString(e.ID) || strings.Contains(e.ID, "*") {
				v.warnf("%s matches no repository; write host/owner/name without a scheme or a port, or a /regex/", quote(e.ID))
			}
		},
		"branch": to(&e.Branch, value.slashRegex),
		"repo_config_file": func(v value) {
			if name := v.text(); filepath.IsLocal(name) {
				e.ConfigFile = path.Clean(name)
			} else if name != "" {
				v.failf(`the file must lie within the repository; give its path without a leading "/" or ".."`)
			}
		},
		"workflow":               toOptional(&e.Settings.Workflow, workflowName),
		"allowed_workflows":      to(&e.AllowedWorkflows, listOf(workflowName)),
		"allowed_overrides":      to(&e.AllowedOverrides, listOf(oneOf(overridable...))),
		"allow_custom_workflows": toOptional(&e.AllowCustomWorkflows, value.boolean),
		"spread":                 toOptional(&e.Spread, value.boolean),
		"autodiscover":           toOptional(&e.Autodiscover, readAutodiscover),
		"identity":               toOptional(&e.Identity, readIdentity),
		"apply_on":               toOptional(&e.ApplyOn, oneOf(applyOnComment, applyOnMerge)),
		"keep_plans":             toOptional(&e.KeepPlans, value.boolean),
		"drift":                  toOptional(&e.Drift, readDrift),
		"pre_workflow_hooks":     to(&e.Pre, listOf(readHook)),
		"post_workflow_hooks":    to(&e.Post, listOf(readHook)),
	})
	v.object(known, "id")
	return e
}

// Warnings lists what was accepted but has no effect, for the start-up log.
func (s *Server) Warnings() []string {
	warnings := slices.Clone(s.warnings)
	wanted := len(s.policies.Sets) > 0 || slices.ContainsFunc(s.entries, func(e entry) bool { return orValue(e.Settings.PolicyCheck, false) })
	switch {
	case wanted && !s.defaults.PolicyChecks:
		warnings = append(warnings, "policies and policy_check have no effect without --enable-policy-checks")
	case s.defaults.PolicyChecks && len(s.policies.Sets) == 0:
		warnings = append(warnings, "--enable-policy-checks is set, but the server's config has no policy_sets")
	}
	return warnings
}

// Advice lists the warnings that do not depend on flags, then what works but may surprise.
func (s *Server) Advice() []string { return slices.Concat(s.warnings, s.advice) }

// Digest is a short hash of the settings in the file and the flags. Comments,
// layout and the order of keys do not change it.
func (s *Server) Digest() string {
	parts := []any{s.defaults, s.entries, s.workflows, s.placements, s.limits, s.policies, s.authz}
	if len(s.identities) > 0 {
		parts = append(parts, s.identities)
	}
	encoded, _ := json.Marshal(parts) // plain data
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:6])
}

// Policies returns the policy sets, whether or not checks are enabled.
func (s *Server) Policies() Policies { return s.policies }

// TeamAuthz returns the program that authorises commands, if there is one.
func (s *Server) TeamAuthz() (TeamAuthz, bool) { return s.authz, s.authz.Command != "" }
