package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/api/wire"
)

func TestDriftIsOnlyWhatNothingExplains(t *testing.T) {
	began := time.Now()
	run := &wire.Run{State: "succeeded", Summary: &wire.Summary{Change: 1}, Created: began}
	found := &wire.ProjectEvent{Action: "drifted", Time: began.Add(time.Second)}
	for want, record := range map[string]wire.ProjectRecord{
		"drifted":   {State: "drifted", Checked: found},
		"unapplied": {State: "unapplied", Checked: found, Unapplied: &wire.ProjectEvent{}},
		"unmerged":  {State: "unmerged", Checked: found, Unmerged: &wire.ProjectEvent{}},
		"unknown":   {State: "in_sync", Checked: &wire.ProjectEvent{Action: "drifted", Time: began.Add(-time.Hour)}},
	} {
		report := newCheckReport(wire.Plan{Projects: []wire.PlanProject{{Plan: run}}}, []wire.ProjectRecord{record})
		if got, err := report.Projects[0].Result, report.exit(); got != want || (err != nil) != (want == "drifted") {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}

func TestProjectsRefusesWhatItWouldIgnore(t *testing.T) {
	for args, want := range map[string]string{
		"projects drifted":                  `no command "drifted"`,
		"projects --json show ops/infra db": "flags go after",
		"projects show ops/infra":           "takes OWNER/REPO DIR",
	} {
		if o := atoll(t, args, ""); o.code != exitUsage || !strings.Contains(o.stderr, want) {
			t.Errorf("%s: got %+v, want %q", args, o, want)
		}
	}
}
