package terraform

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// The modules that init has downloaded, which no reading of the repository shows.

type installedModule struct{ Source, Version, Dir string }

func installedModules(dataDir string) ([]installedModule, error) {
	var list struct{ Modules []installedModule }
	err := readJSON(filepath.Join(dataDir, "modules", "modules.json"), &list)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return list.Modules, err
}

// fixedRef matches a module's source that names a commit or a version.
var fixedRef = regexp.MustCompile(`[?&]ref=([0-9a-f]{40,}|([\w./-]*[/-])?v?\d+\.\d+\.\d+)(&|$)`)

// CheckModulesAreFixed returns an error if a push to a branch may change what a plan's downloaded modules do.
func (r Run) CheckModulesAreFixed(branch string) error {
	reports, err := r.reports()
	for _, rep := range reports {
		if rep.Plan.DataDir == "" { // it has failed
			continue
		}
		installed, readErr := installedModules(rep.Plan.DataDir)
		err = errors.Join(err, readErr)
		for _, m := range installed {
			if err := m.checkIsFixed(branch); err != nil {
				return err
			}
		}
	}
	return err
}

func (m installedModule) checkIsFixed(branch string) error {
	if isLocal := m.Source == "" || strings.HasPrefix(m.Source, "."); isLocal || m.Version != "" {
		return nil
	}
	if ref := fixedRef.FindStringSubmatch(m.Source); ref == nil || strings.TrimPrefix(ref[1], "refs/heads/") == branch {
		return fmt.Errorf("the source of the module in %s names neither a commit nor a version", m.Dir)
	}
	return nil
}
