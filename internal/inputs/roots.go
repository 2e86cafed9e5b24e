package inputs

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// Roots returns the directories that can be planned on their own. A directory
// of Terraform files is one unless it serves others: as a module without a backend
// that another directory calls or that lies below "modules", or as a Terragrunt
// file that others include.
func (m *Model) Roots(d fsm.Distribution) map[string]bool {
	called, included, units := map[string]bool{}, map[string]bool{}, map[string]*unit{}
	for dir := range m.code {
		modules := m.module(dir, d).modules
		if m.has(path.Join(dir, terragruntFile)) {
			units[dir] = m.unit(dir)
			modules = slices.Concat(modules, units[dir].modules)
			for _, name := range units[dir].included {
				included[name] = true
			}
		}
		for _, module := range modules {
			called[module] = called[module] || module != dir
		}
	}
	roots := map[string]bool{}
	for dir, files := range m.code {
		isRoot := !called[dir] && !strings.Contains("/"+dir+"/", "/modules/") || m.backend(dir, d) != nil
		if u := units[dir]; u != nil {
			isRoot = !included[path.Join(dir, terragruntFile)] && (u.hasCode || len(files) > 1)
		}
		if isRoot {
			roots[dir] = true
		}
	}
	return roots
}

// backend returns the settings of a module's backend or cloud block, or nil. An override file's block wins.
func (m *Model) backend(dir string, d fsm.Distribution) (settings map[string]expr) {
	for _, name := range m.moduleFiles(dir, d) {
		stem, _, _ := strings.Cut(path.Base(name), ".")
		if b := m.read(name, nativeSyntax).backend; b != nil && (settings == nil || strings.HasSuffix("_"+stem, "_override")) {
			settings = b
		}
	}
	return settings
}

// CloudWorkspace returns the workspace that a module's cloud block names, or "".
func (m *Model) CloudWorkspace(dir string, d fsm.Distribution) string {
	if name := m.backend(dir, d)["cloud.workspaces.name"]; name.kind == literal {
		return name.text
	}
	return ""
}

// namesState matches the backend settings that tell one state from another.
var namesState = regexp.MustCompile(`\.(key|prefix|path|address|name|schema_name|secret_suffix)$`)

// StateAddress returns a text that is the same for two directories only if they
// have the same state, or "" if the files do not show which state it is.
func (m *Model) StateAddress(dir string, d fsm.Distribution) string {
	if m.has(path.Join(dir, terragruntFile)) {
		return ""
	}
	var address []string
	settings := m.backend(dir, d)
	if settings == nil { // any state lies among the files, and moves with them
		for _, name := range m.moduleFiles(dir, d) {
			address = append(address, fmt.Sprintf("%x", m.read(name, nativeSyntax).digest))
		}
		return strings.Join(address, "\n")
	}
	named := false
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value := settings[key]
		if value.kind == unknown && !namesState.MatchString(key) {
			continue // such as encrypt = true
		} else if value.kind != literal {
			return ""
		}
		if key == "backend.local.path" && !path.IsAbs(value.text) {
			value.text = path.Join(dir, value.text)
		}
		address, named = append(address, key+"="+value.text), named || namesState.MatchString(key)
	}
	if !named {
		return ""
	}
	return strings.Join(address, "\n")
}
