package inputs

import (
	"path"
	"slices"

	"github.com/atoll/atoll/fsm"
)

// LocalState returns the file in which a project's own files say that its state lies. It
// returns "" if they name another backend, or a path outside the repository.
func (m *Model) LocalState(root Root) string {
	settings := m.backend(root.Dir, root.Distribution)
	if _, isLocal := settings["backend.local"]; settings != nil && !isLocal {
		return ""
	}
	setting := func(name, otherwise string) string {
		if value := settings["backend.local."+name]; value.kind == literal {
			return value.text
		}
		return otherwise
	}
	file := setting("path", fsm.DefaultStateFile)
	if root.Workspace != fsm.DefaultWorkspace {
		file = path.Join(setting("workspace_dir", fsm.DefaultWorkspaceDir), root.Workspace, fsm.DefaultStateFile)
	}
	if name, inRepo := resolve(file, root.Dir); inRepo {
		return name
	}
	return ""
}

// Dependencies lists the directories that a Terragrunt unit's dependency and dependencies blocks name.
func (m *Model) Dependencies(dir string) []string {
	if !m.isFile(path.Join(dir, terragruntFile)) {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(m.unit(dir).dependencies)))
}

// addDependencies adds those that one of the unit's files names.
func (s *scope) addDependencies(f *file) {
	u := s.terragrunt.unit
	for _, e := range f.dependencies {
		for _, text := range s.eval(e) {
			if dir, inRepo := resolve(text, s.dir); inRepo && len(s.model.code[dir]) > 0 {
				u.dependencies = append(u.dependencies, dir)
			}
		}
	}
}
