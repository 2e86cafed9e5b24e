package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/workqueue"
)

// outageTimeout is how long to keep following a plan while no node answers.
const outageTimeout = 2 * time.Minute

// planFollower prints a plan's progress to standard error, and each run's output as it ends.
type planFollower struct {
	c    *cli.Context
	api  *client.Client
	plan wire.Plan
	// printed holds the last state that was printed for each run.
	printed map[string]string
	// withoutOutput leaves out the runs' output.
	withoutOutput bool
}

func newPlanFollower(c *cli.Context, api *client.Client, plan wire.Plan) *planFollower {
	_, _ = fmt.Fprintln(c.App.ErrWriter, withoutControls(fmt.Sprintf("Plan %s of %s", plan.ID, planSubject(plan))))
	return &planFollower{c: c, api: api, plan: plan, printed: map[string]string{}}
}

// follow returns once the plan is not busy, and all of it has been shown.
func (f *planFollower) follow() error {
	ctx := f.c.Context
	for answered := time.Now(); ; {
		err := f.printProgress()
		if err == nil && !f.plan.Busy() {
			return nil
		} else if err == nil {
			var plan wire.Plan
			if plan, err = f.api.AwaitPlan(ctx, f.plan.ID, time.Second); err == nil {
				f.plan, answered = plan, time.Now()
				continue
			}
		}
		transient := exitCodeOf(err) == exitUnavailable
		if !transient || time.Since(answered) > outageTimeout || !workqueue.Sleep(ctx, time.Second) {
			return fmt.Errorf("stopped following, so see `atoll plans show %s`: %w", f.plan.ID, err)
		}
	}
}

func (f *planFollower) printProgress() error {
	for _, p := range f.plan.Projects {
		for _, run := range []*wire.Run{p.Plan, p.Apply} {
			if run == nil || run.State == "queued" || f.printed[run.ID] == run.State {
				continue
			}
			_, _ = fmt.Fprintln(f.c.App.ErrWriter, withoutControls(fmt.Sprintf("%s: %s %s (run %s)", projectName(p.Project), run.Kind, run.State, run.ID)))
			if !run.Finished.IsZero() && !f.withoutOutput {
				if err := f.showOutput(p.Project, run); err != nil {
					return err
				}
			}
			f.printed[run.ID] = run.State
		}
	}
	return nil
}

// showOutput heads the output with its project, since the progress lines go to another stream.
func (f *planFollower) showOutput(project wire.Project, run *wire.Run) error {
	w := f.c.App.Writer
	if f.c.Bool("json") {
		w = f.c.App.ErrWriter
	}
	var text []byte
	content, err := f.api.RunOutput(f.c.Context, run.ID)
	if err == nil {
		text, err = io.ReadAll(content)
		_ = content.Close()
	}
	if err != nil && !hasStatus(err, http.StatusNotFound) { // a run that never started has none
		return err
	}
	if shown := strings.TrimSpace(string(text) + "\n" + run.Note); shown != "" {
		heading := fmt.Sprintf("==> %s: %s %s (run %s)", projectName(project), run.Kind, run.State, run.ID)
		_, err = fmt.Fprintf(w, "\n%s\n\n%s\n\n", withoutControls(heading), withoutControls(shown))
		return err
	}
	return nil
}

// withoutControls replaces control characters, so that text from a repository cannot
// control the terminal and hide part of a plan.
func withoutControls(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
