package workflow_test

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/workflow"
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

func TestOutputWithOddBytes(t *testing.T) {
	const totals = "Plan: 1 to add, 0 to change, 0 to destroy."
	text, out := showOutput(t, "\n\n\xff\x00a\x1b[31mb \r\n\n\n"+strings.Repeat("é", 1<<19)+"end\n"+totals)
	if want := "\uFFFDab\n\n" + strings.Repeat("é", 8<<10) + " […] " + strings.Repeat("é", 510) + "end\n" + totals + "\n"; text != want {
		t.Errorf("got %+v and %d bytes, want %d: %.50q", out, len(text), len(want), text)
	}
	closed, _ := os.Open(os.DevNull)
	closed.Close()
	if _, err := (workflow.Stage{}).Killed("").Show(io.Discard, io.NewSectionReader(closed, 0, 1)); !errors.Is(err, os.ErrClosed) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestStripRefreshingKeepsThePlan(t *testing.T) {
	unit := func(name, text string) string { return "12:00:00.000 STDOUT [" + name + "] tofu1.9.2: " + text + "\n" }
	for log, want := range map[string]string{
		"a.b: Refreshing state...\nChanges to Outputs:\n  + o = \"a.b: Refreshing state...\"\n": "Changes to Outputs:\n  + o = \"a.b: Refreshing state...\"\n",
		unit("a", "a.b: Refreshing state...") + unit("a", "OpenTofu will perform the following actions:") + unit("a", "  - gone") + unit("b", "a.b: Refreshing state..."): "" +
			"[a]\nOpenTofu will perform the following actions:\n  - gone\n[b]\na.b: Refreshing state...\n",
	} {
		var text strings.Builder
		r := workflow.Result{Output: []workflow.LogRange{{To: int64(len(log)), Custom: true, Modes: []config.Output{strip}}}}
		if _, err := r.Show(&text, section(log)); err != nil || text.String() != want {
			t.Errorf("it shows %q, %v, want %q", text.String(), err, want)
		}
	}
}

// FuzzShow lets any text precede a plan, as a resource's id may.
func FuzzShow(f *testing.F) {
	for _, seed := range []string{"No changes. x", "o = <<EOT\nPlan: 9 to add", "\x1b[\xff\r", "╷\n│ Error: state lock\n│ ID: x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, before string) {
		const plan = "\nTerraform will perform the following actions:\n\nPlan: 1 to add, 2 to change, 3 to destroy.\n"
		if text, out := showOutput(t, before+plan); out.Summary != (fsm.Summary{}) || !strings.HasSuffix("\n"+text, plan) {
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
