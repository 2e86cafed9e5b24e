package terraform

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/atoll/atoll/internal/providers"
)

// TestMain lets shims call this binary as they would call atoll.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == ShimCommand {
		os.Exit(Shim(os.Args[2:]))
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestShimsChangeNothingElse(t *testing.T) {
	run, bin := providers.Run{Cache: providers.Cache{Dir: t.TempDir(), Limit: 1}, Scratch: filepath.Join(t.TempDir(), "it's *")}, t.TempDir()
	must(t, os.WriteFile(filepath.Join(bin, "tofu1.2.3"), []byte("#!/bin/sh\necho \"${0##*/}|$PATH|$#|$2\"; exit 3\n"), 0o755))
	must(t, os.Symlink("/usr/bin/env", filepath.Join(bin, "terraform")))
	path, err := Intercept(run, bin)
	must(t, err)
	shims, _, _ := strings.Cut(path, ":")
	if names, _ := os.ReadDir(shims); len(names) != 2 {
		t.Errorf("shims for %v", names)
	}
	for _, command := range []string{"init", "plan", "apply", "output"} {
		cmd := exec.Command(filepath.Join(shims, "tofu1.2.3"), command, "a 'b'", "")
		cmd.Dir, cmd.Env = bin, []string{"PATH=" + shims + ":/nowhere:" + path}
		output, _ := cmd.CombinedOutput()
		if want := "tofu1.2.3|/nowhere:" + bin + "|3|a 'b'\n"; string(output) != want || cmd.ProcessState.ExitCode() != 3 {
			t.Errorf("%s: %s, %q, want %q", command, cmd.ProcessState, output, want)
		}
	}
	cmd := exec.Command(filepath.Join(shims, "terraform"))
	cmd.Env = []string{"PATH=" + path, "TF_VAR_my-name=kept"}
	if output, _ := cmd.CombinedOutput(); interpreter() != "/bin/sh" && !strings.Contains(string(output), "TF_VAR_my-name=kept") {
		t.Errorf("a variable is missing from:\n%s", output)
	}
}
