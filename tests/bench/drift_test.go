package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

func BenchmarkPlanDuringDriftCheck(b *testing.B) {
	begin(b)
	projects, measured := sized(500, 60), rounds(5)
	r := startRig(b, clusterSize)
	checked, repo, api := r.NewRepo(b, terraformProjects(projects, projects, 0)), r.NewRepo(b, nil), r.Leader(b).API

	// All are opened first, so that Gitea's work on them is in no sample.
	var answers []func() time.Duration
	for round := range clusterSize + 2*measured {
		pull, hook := r.open(b, repo, fmt.Sprint("change-", round), map[string]string{projectDir(round) + "/main.tf": `resource "terraform_data" "r" {}`})
		answers = append(answers, func() time.Duration { return r.answer(b, pull, hook) })
	}
	var idle, busy samples
	for _, answer := range answers[:clusterSize+measured] {
		settle()
		idle = append(idle, answer())
	}
	idle = idle[clusterSize:]

	check, err := api.CheckDrift(b.Context(), wire.NewCheck{Repo: checked.FullName()})
	must(b, err)
	isPlanning := func() bool {
		running, err := api.Runs(b.Context(), wire.RunQuery{Query: wire.Query{Scope: wire.Scope{Repo: checked.FullName()}}, State: "running", Kind: "plan"})
		must(b, err)
		return len(running) > 0
	}
	for _, answer := range answers[clusterSize+measured:] {
		harness.Eventually(b, "the check to be planning", isPlanning)
		busy = append(busy, answer())
	}
	check, err = api.Plan(b.Context(), check.ID)
	must(b, err)
	if !check.Busy() || len(check.Projects) != projects {
		b.Fatalf("the check of %d projects is %s, so not every sample was taken during it", len(check.Projects), check.State)
	}
	note("during the check: %v", busy)
	note("idle:             %v", idle)
	compare(fmt.Sprintf("1 project, while %d are checked for drift", projects), seconds(busy.median()), seconds(idle.median()), atMost(1.5))
}

// answer is plan for one project, on a cluster that need not come to rest.
func (r *rig) answer(b *testing.B, pull *harness.Pull, hook harness.Webhook) time.Duration {
	b.Helper()
	start, end := r.startAnswer(b, pull, hook)
	took := end().Sub(start)
	pull.Answer(b, 1, "| planned |")
	return took
}
