package e2e

import (
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

func TestDeadPlanLocksNothing(t *testing.T) {
	long(t)
	needsProc(t)
	r := start(t, 1)
	// The plan waits in its middle, where it would hold the state's lock.
	files := r.remote("db", "1")
	files["db/gate.tf"] = `data "terraform_remote_state" "gate" {
  backend = "http"
  config  = { address = "` + r.Backend.URL + `/gate" }
}`
	r.Backend.Write("gate", `{"version": 4, "serial": 1, "lineage": "gate"}`)
	release := r.Backend.Hold("gate")
	pull := r.repo.OpenPull(t, "feature", files)
	r.Backend.AwaitHeld(t, "gate")
	r.Nodes[0].PowerOff()
	release()
	harness.Start(t, r.Nodes...)
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestForceUnlockUnderTerragrunt(t *testing.T) {
	long(t)
	harness.Tool(t, "terragrunt")
	r := startConfigured(t, 1, permissive)
	files := r.withWorkflow(terragruntWorkflow, "")
	files["db/main.tf"], files["db/terragrunt.hcl"] = r.remote("db", "1")["db/main.tf"], ""
	pull := r.repo.OpenPull(t, "feature", files)
	pull.Answer(t, 1, "| planned |")
	r.Backend.Lock("db", "dead-apply")
	pull.Ask(t, "atoll apply", "**failed**", "`atoll force-unlock -d db dead-apply`")
	pull.Ask(t, "atoll force-unlock -d db other", "has id dead-apply")
	pull.Ask(t, "atoll force-unlock -d db dead-apply", "successfully unlocked")
	equal(t, "journal", r.journal.Lines(), nil)
	pull.Ask(t, "atoll plan", "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
}

func TestForceUnlockNeedsWhatApplyNeedsAndKeepsThePlan(t *testing.T) {
	long(t)
	r := startConfigured(t, 1, "repos: [{id: /.*/, apply_requirements: [approved]}]")
	pull := r.repo.OpenPull(t, "feature", r.remote("db", "1"))
	pull.Answer(t, 1, "| planned |")
	r.Backend.Lock("db", "dead-apply")
	pull.Ask(t, "atoll force-unlock -d db dead-apply", "not approved")
	pull.Review(t, r.writer(t, "reviewer"), "APPROVED")
	pull.Ask(t, "atoll force-unlock -d db dead-apply", "successfully unlocked")
	pull.Ask(t, "atoll apply", "| applied |")
}
