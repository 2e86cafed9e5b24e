package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
)

// reviewTime is how long `atoll apply` holds its locks while it waits for confirmation.
const reviewTime = 30 * time.Minute

func refCommands() []*cli.Command {
	return []*cli.Command{
		withExamples(adminCommand("plan", "OWNER/REPO", "plan a branch, a tag or a commit that has no pull request", planRef, refFlags(
			&cli.DurationFlag{Name: "keep", Usage: "keep the plan and its locks for this `TIME`, at most 24h, so that it can be applied", DefaultText: "not at all"})...),
			"atoll plan ops/infra --ref main\natoll plan --ref v1.4.0 -d prod/db -d prod/net --keep 1h ops/infra"),
		withExamples(adminCommand("apply", "OWNER/REPO", "plan a branch, a tag or a commit, show the plan, ask, and apply it", applyRef, refFlags(yesFlag())...),
			"atoll apply ops/infra --ref main -p db\natoll apply --ref main -d prod/net --yes --json ops/infra"),
		group("plans", "show, apply and discard the plans that have no pull request", "atoll plans show 41\natoll plans apply 41",
			adminCommand("show", "ID", "show a plan, and its apply", func(c *cli.Context, api *client.Client) error {
				plan, err := api.Plan(c.Context, c.Args().First())
				return present(c, plan, err, showPlan)
			}, jsonFlag()),
			adminCommand("apply", "ID", "show a plan that was kept, ask, and apply it", applyKept, jsonFlag(), yesFlag()),
			confirmedCommand("discard", "discard a plan, and free its locks", "Discard plan %s?", (*client.Client).DeletePlan)),
	}
}

func refFlags(more ...cli.Flag) []cli.Flag {
	return append(more, jsonFlag(),
		&cli.StringFlag{Name: "ref", Usage: "the branch, tag or full commit id, as a `REF`"},
		&cli.StringFlag{Name: "base", Usage: "a `BRANCH` to compare with; without -d and -p, only changed projects are planned, not all"},
		&cli.StringSliceFlag{Name: "dir", Aliases: []string{"d"}, Usage: "a project's `DIR`; may be repeated"},
		&cli.StringFlag{Name: "workspace", Aliases: []string{"w"}, Usage: "the `WORKSPACE` of each -d"},
		&cli.StringSliceFlag{Name: "project", Aliases: []string{"p"}, Usage: "a project's `NAME`; may be repeated"},
		&cli.GenericFlag{Name: "arg", Value: &repeatedFlag{}, Usage: "an `ARGUMENT` for terraform plan; may be repeated"})
}

// repeatedFlag is a flag that may be repeated, and whose values may contain commas.
type repeatedFlag []string

func (w *repeatedFlag) Set(value string) error { *w = append(*w, value); return nil }
func (*repeatedFlag) String() string           { return "" }

// beginPlan starts a plan, and follows it until it is no longer busy.
func beginPlan(c *cli.Context, api *client.Client, req wire.NewPlan) (*planFollower, error) {
	if req.Repo, req.Ref, req.Base, req.Args = c.Args().First(), c.String("ref"), c.String("base"), *c.Generic("arg").(*repeatedFlag); req.Ref == "" {
		return nil, usagef("say what to plan with --ref, such as --ref main")
	}
	dirs := c.StringSlice("dir")
	if len(dirs) == 0 && c.IsSet("workspace") {
		if c.IsSet("project") {
			return nil, usagef("a project's name fixes its workspace, so -w goes only with -d")
		}
		dirs = []string{"."}
	}
	for _, dir := range dirs {
		req.Projects = append(req.Projects, wire.Selector{Dir: dir, Workspace: c.String("workspace")})
	}
	for _, name := range c.StringSlice("project") {
		req.Projects = append(req.Projects, wire.Selector{Name: name})
	}
	plan, err := api.CreatePlan(c.Context, req)
	if err != nil {
		return nil, err
	}
	f := newPlanFollower(c, api, plan)
	if err := f.follow(); err != nil {
		f.abandon()
		return nil, err
	}
	return f, nil
}

func planRef(c *cli.Context, api *client.Client) error {
	defer cancelOnSignal(c)()
	f, err := beginPlan(c, api, wire.NewPlan{KeepSeconds: c.Duration("keep").Seconds()})
	if err != nil {
		return err
	}
	return f.printResult(wire.PlanPlanned)
}

func applyRef(c *cli.Context, api *client.Client) error {
	defer cancelOnSignal(c)()
	req := wire.NewPlan{Apply: c.Bool("yes")}
	if !req.Apply {
		req.KeepSeconds = reviewTime.Seconds()
	}
	f, err := beginPlan(c, api, req)
	if err != nil {
		return err
	}
	if f.plan.KeptUntil.IsZero() {
		return f.printResult(wire.PlanApplied, wire.PlanPlanned) // a plan with no projects ends as planned
	}
	defer f.abandon()
	if !slices.ContainsFunc(f.plan.Projects, func(p wire.PlanProject) bool { return !p.Plan.Summary.NoChanges }) {
		f.abandon()
		return f.printResult(wire.PlanPlanned)
	}
	return f.apply()
}

func applyKept(c *cli.Context, api *client.Client) error {
	defer cancelOnSignal(c)()
	plan, err := api.Plan(c.Context, c.Args().First())
	if err != nil {
		return err
	}
	f := newPlanFollower(c, api, plan)
	if !plan.KeptUntil.IsZero() {
		if err := f.follow(); err != nil {
			return err
		}
	}
	return f.apply()
}

// apply asks for confirmation and applies the plan. If the plan is no longer kept, it
// does not ask, and lets the cluster refuse with the reason.
func (f *planFollower) apply() (err error) {
	if !f.plan.KeptUntil.IsZero() {
		answer := make(chan error, 1)
		go func() { answer <- confirm(f.c, "Apply plan %s?", f.plan.ID) }() // in a goroutine, because a signal does not interrupt the read
		select {
		case err = <-answer:
		case <-f.c.Done():
			err = f.c.Err()
		}
	}
	if err != nil {
		return err
	}
	plan, err := f.api.ApplyPlan(f.c.Context, f.plan.ID)
	if err != nil {
		return err
	}
	f.plan = plan
	if err := f.follow(); err != nil {
		return err
	}
	return f.printResult(wire.PlanApplied)
}

// abandon releases the locks of a plan that will not be applied. The cluster refuses
// that once an apply has started.
func (f *planFollower) abandon() {
	if f.plan.ApplyJob != "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(f.c.Context), 10*time.Second)
	defer cancel()
	if f.api.DeletePlan(ctx, f.plan.ID) == nil {
		f.plan.KeptUntil = time.Time{}
	}
}

// printResult prints the plan, and returns an error unless it is in one of the given states.
func (f *planFollower) printResult(states ...string) error {
	err := present(f.c, f.plan, nil, showPlan)
	if !slices.Contains(states, f.plan.State) {
		err = errors.Join(err, fmt.Errorf("plan %s ended as %s", f.plan.ID, f.plan.State))
	}
	return err
}

func showPlan(t *table, plan wire.Plan) {
	t.row(fmt.Sprintf("Plan %s of %s: %s.", plan.ID, planSubject(plan), plan.State))
	if plan.Error != "" {
		t.row("Error: " + plan.Error)
	} else if len(plan.Projects) == 0 && !plan.Busy() {
		t.row("It has no project.")
	}
	for i, p := range plan.Projects {
		if i == 0 {
			t.row("PROJECT", "PLAN", "APPLY", "CHANGES", "ERROR")
		}
		planned, applied := cmp.Or(p.Plan, &wire.Run{State: "-"}), cmp.Or(p.Apply, &wire.Run{State: "-"})
		t.row(projectName(p.Project), planned.State, applied.State, cmp.Or(changes(planned.Summary), "-"), cmp.Or(p.Error, "-"))
	}
	if !plan.KeptUntil.IsZero() {
		t.row(fmt.Sprintf("It keeps its locks until %s, for `atoll plans apply %s` or `atoll plans discard %[2]s`.", when(plan.KeptUntil), plan.ID))
	}
}

func planSubject(plan wire.Plan) string {
	if plan.Ref == "" {
		return fmt.Sprintf("%s at %.10s", plan.Repo, plan.Commit)
	}
	return fmt.Sprintf("%s at %s (%.10s)", plan.Repo, plan.Ref, plan.Commit)
}

// cancelOnSignal makes a signal cancel the command's context, so that the command can clean up.
func cancelOnSignal(c *cli.Context) (stop func()) {
	c.Context, stop = signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(c.Context, stop) // a second one ends the process
	return stop
}
