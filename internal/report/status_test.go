package report

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

func TestStatusNamesAndTexts(t *testing.T) {
	c, limits := Config{StatusName: "atlantis", BaseURL: "https://atoll.example.com"}, forge.Limits{StatusDescription: 80}
	of := func(stage fsm.Stage, p fsm.Project) fsm.StatusRef { return fsm.StatusRef{Stage: stage, Project: p} }
	all, root, named := fsm.Project{}, project("."), fsm.Project{Dir: "live/db", Workspace: "prod", Name: "db"}
	for want, s := range map[string]fsm.Status{
		"atlantis/plan = 2/3 projects planned successfully.":                  {StatusRef: of(fsm.StagePlan, all), Counts: &fsm.Counts{Total: 3, Done: 2}},
		"atlantis/apply = 0/0 projects applied successfully.":                 {StatusRef: of(fsm.StageApply, all), Counts: &fsm.Counts{}},
		"atlantis/policy_check = 0/0 projects policies checked successfully.": {StatusRef: of(fsm.StagePolicyCheck, all), Counts: &fsm.Counts{}},

		"atlantis/plan: ./default = Plan in progress...":                    {StatusRef: of(fsm.StagePlan, root), State: fsm.StatusPending, Run: 4},
		"atlantis/plan: db = Plan: 1 to add, 2 to change, 3 to destroy.":    {StatusRef: of(fsm.StagePlan, named), Summary: fsm.Summary{Add: 1, Change: 2, Destroy: 3}},
		"atlantis/plan: db = Waiting for the lock, which #4 holds.":         {StatusRef: of(fsm.StagePlan, named), Reason: fsm.Reason{Cause: fsm.CauseLocked, Place: 1, Pull: fsm.PullID{Number: 4}}},
		"atlantis/apply: db = Apply: cancelled.":                            {StatusRef: of(fsm.StageApply, named), Reason: fsm.Reason{Cause: fsm.CauseCancelled}},
		"atlantis/plan = Plan failed: a b " + strings.Repeat("é", 30) + "…": {StatusRef: of(fsm.StagePlan, all), Reason: fsm.Reason{Cause: fsm.CauseError, Text: "a\n b " + strings.Repeat("é", 99)}},

		"atlantis/plan: db = No changes. Your infrastructure matches the configuration.":           {StatusRef: of(fsm.StagePlan, named), Summary: fsm.Summary{NoChanges: true}},
		"atlantis/plan: db = Plan: 1 to import, 0 to add, 0 to change, 0 to destroy, 2 to forget.": {StatusRef: of(fsm.StagePlan, named), Summary: fsm.Summary{Import: 1, Forget: 2}},
		"atlantis/apply: db = Applied: 1 added, 0 changed, 0 destroyed.": {
			StatusRef: of(fsm.StageApply, named), State: fsm.StatusSuccess, Summary: fsm.Summary{Add: 1}, Run: 4,
		},
	} {
		if got := c.renderStatus(s, limits); got.Context+" = "+got.Description != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}

	const prefix = "atlantis/plan: "
	name := func(n int) string {
		return c.renderStatus(fsm.Status{StatusRef: of(fsm.StagePlan, fsm.Project{Name: strings.Repeat("é", n-len(prefix))})}, limits).Context
	}
	if got := name(255); got != prefix+strings.Repeat("é", 240) {
		t.Errorf("a name of 255 characters became %s", got)
	}
	sum := sha256.Sum256([]byte(prefix + strings.Repeat("é", 241)))
	if got, want := name(256), prefix+strings.Repeat("é", 227)+"-"+hex.EncodeToString(sum[:6]); got != want {
		t.Errorf("a name of 256 characters became %s, want %s", got, want)
	}
}

func TestStatusesLinkToTheUI(t *testing.T) {
	c, pull := Config{BaseURL: "https://example.com/atoll"}, fsm.PullID{Repo: fsm.Repo{Host: "git.example.com", Name: "ops/eu/infra"}, Number: 7}
	combined, one := fsm.StatusRef{Pull: pull}, fsm.StatusRef{Pull: pull, Project: project(".")}
	const pullPage = "https://example.com/atoll/ui/pulls/git.example.com/ops/eu/infra/7"
	for _, tt := range []struct {
		status fsm.Status
		want   string
	}{
		{fsm.Status{StatusRef: combined, Run: 4}, pullPage},
		{fsm.Status{StatusRef: one}, pullPage},
		{fsm.Status{StatusRef: one, Run: 4, State: fsm.StatusPending}, "https://example.com/atoll/ui/runs/4"},
	} {
		if got := c.renderStatus(tt.status, forge.Limits{StatusDescription: 140}).URL; got != tt.want {
			t.Errorf("%+v links to %s, want %s", tt.status, got, tt.want)
		}
	}
}
