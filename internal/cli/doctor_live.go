package cli

import (
	"errors"
	"fmt"
	"os/signal"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/internal/forge/contract"
	"github.com/atoll/atoll/internal/server"
)

const liveQuestion = `This pushes branches to %s, opens issues and pull requests, and merges one into a branch of its own.
It then deletes the branches and closes the rest, which stays visible. Whoever watches the repository is notified.
Type the repository's name again to go on: `

// doctorLive tries each call that Atoll relies on, on the repository that --live names.
func doctorLive(c *cli.Context, cfg server.Config) error {
	name := c.String("live")
	repo, err := parseForgeRepo(name, cfg)
	if err != nil {
		return err
	}
	found, err := cfg.Forges.For(repo)
	if err != nil {
		return usageError{err}
	}
	f, ok := found.(contract.Forge)
	if !ok {
		return fmt.Errorf("pull requests cannot be opened on %s", found.Kind())
	}
	answer := c.String("confirm")
	if !c.IsSet("confirm") {
		_, _ = fmt.Fprintf(c.App.ErrWriter, liveQuestion, name)
		_, _ = fmt.Fscanln(c.App.Reader, &answer)
	}
	if answer != name {
		return errors.New("not confirmed, so nothing was done; scripts can repeat the name in --confirm")
	}

	// Signals stay caught until the clean-up has ended.
	ctx, stop := signal.NotifyContext(c.Context, stopSignals...)
	defer stop()
	_, _ = fmt.Fprintln(c.App.ErrWriter, "Checking, which may take a few minutes. Ctrl-C stops the check, and cleans up.")
	results := contract.Run(ctx, f, repo)

	_, _ = fmt.Fprintf(c.App.Writer, "atoll %s %s/%s, live check of %s\n\n", c.App.Version, runtime.GOOS, runtime.GOARCH, f.Kind())
	counts, err := printLive(c, results)
	switch {
	case err != nil:
		return err
	case counts[contract.Failed] > 0:
		return fmt.Errorf("%d of the checks failed", counts[contract.Failed])
	case ctx.Err() != nil:
		return errors.New("the check was interrupted")
	}
	return nil
}

var outcomeLabels = map[contract.Outcome]string{contract.Held: "ok", contract.Failed: "FAIL", contract.NotTried: "-"}

func printLive(c *cli.Context, results []contract.Result) (map[contract.Outcome]int, error) {
	t, counts := &table{tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)}, map[contract.Outcome]int{}
	for _, r := range results {
		counts[r.Outcome]++
		t.row(outcomeLabels[r.Outcome], r.Calls, r.Promise)
		if r.Outcome == contract.NotTried {
			r.Reason = "not tried, because " + r.Reason
		}
		for line := range strings.Lines(r.Reason) {
			t.row("", "", "  "+strings.Join(strings.Fields(line), " "))
		}
	}
	_, _ = fmt.Fprintf(t, "\n%d held, %d failed, %d not tried\n", counts[contract.Held], counts[contract.Failed], counts[contract.NotTried])
	return counts, t.Flush()
}
