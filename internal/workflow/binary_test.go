package workflow_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/tests/harness"
)

func TestFind(t *testing.T) {
	tofu, dir := harness.Tool(t, "tofu"), t.TempDir()
	t.Setenv("PATH", dir)
	if err := os.Symlink(tofu, filepath.Join(dir, "tofu")); err != nil {
		t.Fatal(err)
	}
	install := func(name, script string) {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path+".new", []byte("#!/bin/sh\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.Rename(path+".new", path); err != nil {
			t.Fatal(err)
		}
	}
	var b workflow.Binaries
	expect := func(d fsm.Distribution, version, want string) {
		t.Helper()
		found, err := b.Find(t.Context(), fsm.Tool{Distribution: d, Version: version})
		got := filepath.Base(found.Path) + " is " + found.Tool.Version
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s %s: got %q, want %q", d, version, got, want)
		}
	}
	expect(fsm.OpenTofu, "", "tofu is 1.")
	expect(fsm.Terraform, "", "terraform is not on the PATH")
	expect(fsm.Terraform, "", "--default-tf-distribution=opentofu")
	expect(fsm.OpenTofu, "0.1.2", "install it as tofu0.1.2")

	calls := filepath.Join(dir, "calls")
	install("tofu0.1.2", `echo >> '`+calls+`'; echo '{"terraform_version": "0.1.2"}'`)
	expect(fsm.OpenTofu, "0.1.2", "tofu0.1.2 is 0.1.2")
	expect(fsm.OpenTofu, "0.1.2", "tofu0.1.2 is 0.1.2")
	if got, _ := os.ReadFile(calls); len(got) != 1 {
		t.Errorf("it was asked %d times", len(got))
	}
	install("tofu", `echo '{"terraform_version": "7.0.0"}'`)
	expect(fsm.OpenTofu, "", "tofu is 7.0.0")
	install("terraform", "echo no version is selected >&2; exit 1")
	expect(fsm.Terraform, "", "no version is selected")
	install("terraform", "echo Terraform v0.12.31")
	expect(fsm.Terraform, "v0.12.31", "terraform is 0.12.31")
	expect(fsm.Terraform, "../../1", "is not a version")
	install("terraform", "echo {}")
	expect(fsm.Terraform, "", "names no version")
}
