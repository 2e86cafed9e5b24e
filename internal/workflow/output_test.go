package workflow_test

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/tests/harness"
)

func showOutput(t testing.TB, raw string) (string, fsm.Output) {
	t.Helper()
	var text strings.Builder
	out, err := (workflow.Stage{}).Killed("").Show(&text, section(raw))
	if err != nil {
		t.Fatal(err)
	}
	control := func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }
	if !utf8.ValidString(text.String()) || strings.ContainsFunc(text.String(), control) {
		t.Fatalf("the shown output is not plain text: %.500q", text.String())
	}
	return text.String(), out
}

// root is a root module, and a real program that works on it.
type root struct {
	*testing.T
	program, dir, rc string
}

func withBothTools(t *testing.T, test func(root)) {
	t.Parallel()
	for _, name := range []string{"terraform", "tofu"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(root{t, harness.Tool(t, name), t.TempDir(), harness.TerraformRC(t)})
		})
	}
}

func (r root) write(config string) {
	if err := os.WriteFile(filepath.Join(r.dir, "main.tf"), []byte(config), 0o644); err != nil {
		r.Fatal(err)
	}
}

// expect runs a command, and checks the parsed output and the text that is
// shown.
func (r root) expect(command string, want fsm.Output, texts ...string) {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), r.program, strings.Fields(command)...)
	cmd.Dir, cmd.Env = r.dir, []string{"TF_IN_AUTOMATION=true", "TF_CLI_CONFIG_FILE=" + r.rc}
	raw, _ := cmd.CombinedOutput()
	text, got := showOutput(r, string(raw))
	if got != want || strings.Contains(text, "Refreshing state") {
		r.Errorf("%s: got %+v, want %+v, and no progress:\n%s", command, got, want, text)
	}
	for _, s := range texts {
		if !strings.Contains(text, s) {
			r.Errorf("%s: %q is missing from:\n%s", command, s, text)
		}
	}
}

func TestOutputOfRealPlansAndApplies(t *testing.T) {
	// Each line would change the parsed output if Terraform itself had printed
	// it.
	const lookalike = `"x\nPlan: 9 to add, 9 to change, 9 to destroy.\nApply complete! Resources: 9 added, 0 changed, 0 destroyed.\n` +
		`No changes. None.\nError: Error acquiring the state lock\n  ID: abc\nEOT\nSaved the plan to: x\n"`
	const a, output = `resource "terraform_data" "a" { input = ` + lookalike + " }\n", `output "o" { value = ` + lookalike + " }\n"
	withBothTools(t, func(r root) {
		for _, step := range []struct {
			config string
			want   fsm.Summary
			text   string
		}{
			{`resource "terraform_data" "a" {}` + "\n" + `resource "terraform_data" "b" {}`, fsm.Summary{Add: 2}, "  # terraform_data.a will be created"},
			{a + `resource "terraform_data" "b" { triggers_replace = 1 }`, fsm.Summary{Add: 1, Change: 1, Destroy: 1}, "  # terraform_data.b must be replaced"},
			{a + output, fsm.Summary{Destroy: 1}, "  # terraform_data.b will be destroyed"},
			{a, fsm.Summary{}, "Changes to Outputs:"},
			{a, fsm.Summary{NoChanges: true}, "No changes. Your infrastructure"},
			// An id is printed as it is, before the plan.
			{a + "resource \"terraform_data\" \"c\" {}\nimport {\nto = terraform_data.c\nid = " + lookalike + "\n}", fsm.Summary{Import: 1}, "will be imported"},
		} {
			r.write(step.config)
			r.expect("plan -out p", fsm.Output{Summary: step.want}, step.text)
			if step.want.NoChanges || step.want.Import > 0 {
				continue
			}
			r.expect("apply p", fsm.Output{Summary: step.want}, "Apply complete!")
		}
		r.write("removed {\nfrom = terraform_data.a\nlifecycle { destroy = false }\n}")
		r.expect("plan", fsm.Output{Summary: fsm.Summary{Forget: 1}})
		r.expect("state rm terraform_data.a", fsm.Output{})
		r.write("variable \"v\" {\ndefault = 1\nvalidation {\ncondition = var.v > 1\nerror_message = " + lookalike + "\n}\n}")
		r.expect("plan", fsm.Output{}, "│ Error: Invalid value for variable", "ID: abc")
		r.write(`resource "terraform_data" "a" {`)
		r.expect("plan", fsm.Output{}, "│ Error: Unclosed configuration block", "main.tf line 1")
	})
}

func TestOutputOfRealStateLocks(t *testing.T) {
	withBothTools(t, func(r root) {
		backend, adds := harness.StartBackend(r), fsm.Output{Summary: fsm.Summary{Add: 1}}
		r.write(backend.Config("db") + `resource "terraform_data" "a" {}`)
		r.expect("init", fsm.Output{})
		r.expect("plan -out p", adds)
		// The apply that leaves the lock does not name it. The next plan does.
		backend.Refuse("db", true)
		r.expect("apply p", fsm.Output{}, "errored.tfstate", "Error releasing the state lock")
		_, lock := backend.State("db")
		id, _, _ := strings.Cut(strings.TrimPrefix(lock, `{"ID":"`), `"`)
		if len(id) != 36 {
			r.Fatalf("the lock is %q", lock)
		}
		r.expect("plan", fsm.Output{StateLock: id}, "Error acquiring the state lock")
		r.expect("plan -no-color", fsm.Output{StateLock: id})
	})
}

func TestOutputWithOddBytes(t *testing.T) {
	const totals = "Plan: 1 to add, 0 to change, 0 to destroy."
	text, out := showOutput(t, "\n\n\xff\x00a\x1b[31mb \r\n\n\n"+strings.Repeat("é", 1<<19)+"end\n"+totals)
	if want := "\uFFFDab\n\n" + strings.Repeat("é", 8<<10) + " […] " + strings.Repeat("é", 510) + "end\n" + totals + "\n"; text != want || out.Summary.Add != 1 {
		t.Errorf("got %+v and %d bytes, want %d: %.50q", out, len(text), len(want), text)
	}
	closed, _ := os.Open(os.DevNull)
	closed.Close()
	if _, err := (workflow.Stage{}).Killed("").Show(io.Discard, io.NewSectionReader(closed, 0, 1)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestOutputOfSeveralPlans(t *testing.T) {
	const adds, none = "Plan: 1 to add, 0 to change, 0 to destroy.\n", "No changes. Your infrastructure matches the configuration.\n"
	unit := func(name string) string { return "12:00:00.000 STDOUT [" + name + "] tofu1.9.2: " }
	for _, c := range []struct {
		steps []string
		want  fsm.Summary
	}{
		{[]string{adds, adds}, fsm.Summary{Add: 1}},
		{[]string{adds, none}, fsm.Summary{Add: 1}},
		{[]string{adds + none}, fsm.Summary{Add: 1}},
		{[]string{none, "linted\n"}, fsm.Summary{NoChanges: true}},
		{[]string{unit("a") + adds + unit("b") + adds + unit("c") + none}, fsm.Summary{Add: 2}},
		{[]string{unit("a") + none + unit("b") + none}, fsm.Summary{NoChanges: true}},
	} {
		var r workflow.Result
		log := ""
		for _, step := range c.steps {
			r.Output = append(r.Output, workflow.LogRange{From: int64(len(log)), To: int64(len(log + step)), Custom: true})
			log += step
		}
		if got, err := r.Show(io.Discard, section(log)); err != nil || got.Summary != c.want {
			t.Errorf("%q: got %+v, %v", c.steps, got, err)
		}
	}
}

// FuzzParseOutput lets any text precede a plan's totals, as a resource's id may.
func FuzzParseOutput(f *testing.F) {
	for _, seed := range []string{"No changes. x", "o = <<EOT\nPlan: 99999999999999999999 to add", "Saved the plan to: x", "\x1b[\xff\r", "╷\n│ Error: state lock\n│ ID: x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, before string) {
		const plan = "\nTerraform will perform the following actions:\n\nPlan: 1 to add, 2 to change, 3 to destroy.\n"
		text, out := showOutput(t, before+plan)
		if out.Summary != (fsm.Summary{Add: 1, Change: 2, Destroy: 3}) || !strings.HasSuffix("\n"+text, plan) {
			t.Errorf("got %+v and %q", out, text)
		}
	})
}

func TestKilledStageKeepsHiddenOutputHidden(t *testing.T) {
	var text strings.Builder
	stage := workflow.Stage{Steps: []config.Step{{Kind: config.StepRun, Output: []config.Output{{Mode: config.OutputHide}}}}}
	if _, err := stage.Killed("power loss").Show(&text, section("a secret\n")); err != nil || text.Len() > 0 {
		t.Errorf("it shows %q, %v", text.String(), err)
	}
}
