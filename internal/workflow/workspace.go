package workflow

import (
	"archive/zip"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/atoll/atoll/fsm"
)

// selectedWorkspace returns what `terraform workspace show` would print,
// without running it.
func (x *execution) selectedWorkspace() string {
	env := x.builtInEnv()
	data := cmp.Or(env.get("TF_DATA_DIR"), ".terraform")
	if !filepath.IsAbs(data) {
		data = filepath.Join(x.dir(), data)
	}
	return cmp.Or(env.get("TF_WORKSPACE"), readText(filepath.Join(data, "environment")), fsm.DefaultWorkspace)
}

func (x *execution) selectWorkspace() error {
	if x.selectedWorkspace() == x.Project.Workspace || x.runUnshown("workspace", "select", x.Project.Workspace) == nil {
		return nil
	}
	return x.terraform(call{command: []string{"workspace", "new", x.Project.Workspace}, modes: hidden})
}

// checkWorkspace fails unless the selected workspace is the plan's, because
// OpenTofu would apply a plan to any workspace. The plan's workspace may differ
// from the project's, since steps may select another.
func (x *execution) checkWorkspace() error {
	planned := cmp.Or(workspaceOf(x.planFile()), readText(x.workspaceFile()))
	if got := x.selectedWorkspace(); planned != "" && got != planned {
		return fmt.Errorf("workspace %q is selected on this node, and the plan is for %q", got, planned)
	}
	return nil
}

func (s Stage) workspaceFile() string { return s.planFile() + ".workspace" }

// recordWorkspace saves the workspace of a plan whose file does not show it,
// such as an encrypted plan.
func (x *execution) recordWorkspace() error {
	if !isFile(x.planFile()) || workspaceOf(x.planFile()) != "" {
		return nil
	}
	return writeFile(x.workspaceFile(), []byte(x.selectedWorkspace()))
}

// workspaceOf returns the workspace that a plan file names, or "". The file is
// a zip archive around a protocol buffer, in both distributions.
func workspaceOf(planFile string) string {
	const planBackend, backendWorkspace = 13, 3
	archive, err := zip.OpenReader(planFile)
	if err != nil {
		return ""
	}
	defer func() { _ = archive.Close() }()
	member, err := archive.Open("tfplan")
	if err != nil {
		return ""
	}
	plan, err := io.ReadAll(io.LimitReader(member, 256<<20))
	if err != nil {
		return ""
	}
	return string(field(field(plan, planBackend), backendWorkspace))
}

// field returns a string or message within a protocol buffer, or nil.
func field(message []byte, want protowire.Number) []byte {
	for {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil
		}
		if number == want && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tag:])
			return value
		}
		message = message[length:]
	}
}

// readText returns the start of a regular file, trimmed, or "".
func readText(path string) string {
	if !isFile(path) {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	text, _ := io.ReadAll(io.LimitReader(f, 4<<10))
	return strings.TrimSpace(string(text))
}
