package cli

import (
	"cmp"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
)

func driftCommand() *cli.Command {
	return group("drift", "look for differences between a branch and what is deployed", "atoll drift check ops/infra",
		adminCommand("check", "OWNER/REPO", "check every project now; exit with 8 for drift, and with 1 if any part of the check failed", checkDrift, jsonFlag()))
}

// checkReport is what `atoll drift check` prints.
type checkReport struct {
	ID       string        `json:"id"`
	Repo     string        `json:"repo"`
	Ref      string        `json:"ref"`
	Commit   string        `json:"commit"`
	Error    string        `json:"error,omitempty"`
	Projects []checkResult `json:"projects"`
}

type checkResult struct {
	wire.Project
	Result  string        `json:"result"`
	Run     string        `json:"run,omitempty"`
	Summary *wire.Summary `json:"summary,omitempty"`
	Error   string        `json:"error,omitempty"`
}

func checkDrift(c *cli.Context, api *client.Client) error {
	plan, err := api.CheckDrift(c.Context, wire.NewCheck{Repo: c.Args().First()})
	if err != nil {
		return err
	}
	f := newPlanFollower(c, api, plan)
	f.withoutOutput = true
	if err := f.follow(); err != nil {
		return err
	}
	records, err := api.Projects(c.Context, wire.ProjectQuery{Query: wire.Query{Scope: wire.Scope{Host: plan.Host, Repo: plan.Repo}}})
	report := newCheckReport(f.plan, records)
	if err := present(c, report, err, showCheck); err != nil {
		return err
	}
	return report.exit()
}

func newCheckReport(plan wire.Plan, records []wire.ProjectRecord) checkReport {
	recordOf := map[wire.Project]wire.ProjectRecord{}
	for _, r := range records {
		recordOf[r.Project] = r
	}
	report := checkReport{ID: plan.ID, Repo: plan.Repo, Ref: plan.Ref, Commit: plan.Commit, Error: plan.Error, Projects: []checkResult{}}
	for _, p := range plan.Projects {
		run := cmp.Or(p.Plan, &wire.Run{})
		result := checkResult{Project: p.Project, Result: judgeCheck(run, recordOf[p.Project]), Run: run.ID, Summary: run.Summary}
		if result.Result == "failed" {
			result.Error = p.Error
		}
		report.Projects = append(report.Projects, result)
	}
	return report
}

// judgeCheck calls a plan's changes drift only if the cluster does, since a pull request may explain them.
func judgeCheck(run *wire.Run, record wire.ProjectRecord) string {
	switch {
	case run.State != "succeeded" || run.Summary != nil && run.Summary.Unknown:
		return "failed"
	case run.Summary != nil && run.Summary.NoChanges:
		return "in_sync"
	case record.Unapplied != nil || record.Unmerged != nil:
		return record.State
	case record.Checked != nil && record.Checked.Action == "drifted" && !record.Checked.Time.Before(run.Created):
		return "drifted"
	}
	return "unknown" // it was applied or merged during the check
}

// exit puts a failure before drift, so that exitDrift means that the list is complete.
func (r checkReport) exit() error {
	count := map[string]int{}
	for _, p := range r.Projects {
		count[p.Result]++
	}
	switch {
	case r.Error != "":
		return fmt.Errorf("check %s failed", r.ID)
	case count["failed"] > 0:
		return fmt.Errorf("of %d projects, %d could not be checked and %d drifted", len(r.Projects), count["failed"], count["drifted"])
	case count["drifted"] > 0:
		return exitError{exitDrift, fmt.Errorf("of %d projects, %d drifted", len(r.Projects), count["drifted"])}
	}
	return nil
}

func showCheck(t *table, r checkReport) {
	t.row(fmt.Sprintf("Check %s of %s at %s (%.10s).", r.ID, r.Repo, r.Ref, r.Commit))
	if r.Error != "" {
		t.row("Error: " + r.Error)
	}
	t.row("PROJECT", "RESULT", "CHANGES", "RUN", "ERROR")
	for _, p := range r.Projects {
		t.filledRow(projectName(p.Project), p.Result, changes(p.Summary), p.Run, p.Error)
	}
}
