package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/tfstate"
)

func statesCommand() *cli.Command {
	deletion := confirmedCommand("delete", "delete a state; its versions stay for 90 days",
		"Delete state %s? The next plan will offer to create its resources again.", (*client.Client).DeleteState)
	deletion.ArgsUsage = "NAME"
	return withExamples(&cli.Command{
		Name: "states", Usage: "handle the Terraform states that the cluster keeps, and their versions",
		Description: "These are the states that plans and applies use: those of projects without a backend, which are named\n" +
			"HOST/REPO:PATH, and those of the http backend. For files that were rescued from an apply, see `atoll state`.",
		Subcommands: []*cli.Command{
			adminCommand("list", "", "list the states", listStates, jsonFlag(), &cli.StringFlag{Name: "prefix", Usage: "only the names that start with this `TEXT`"}),
			adminCommand("versions", "NAME", "list a state's versions", listVersions, jsonFlag()),
			adminCommand("diff", "NAME [FROM [TO]]", "list the resources that differ between two versions, by default the last two", diffState, jsonFlag()),
			adminCommand("download", "NAME", "print a state", downloadState, &cli.Uint64Flag{Name: "version", Usage: "the version's `NUMBER`, or 0 for the latest"}),
			adminCommand("upload", "NAME FILE", "make a file the latest version of a state; - is standard input", uploadState, forceFlag(), yesFlag()),
			adminCommand("move", "FROM TO", "give a state another name, such as when its project has moved", func(c *cli.Context, api *client.Client) error {
				return api.MoveState(c.Context, wire.MoveState{State: c.Args().Get(0), To: c.Args().Get(1)})
			}),
			adminCommand("rollback", "NAME VERSION", "make an earlier version's content the latest", rollBackState, yesFlag()),
			deletion,
			adminCommand("confirm", "[NAME…]", "let states be written again that a restore or a recovery has left in doubt", confirmStates,
				&cli.BoolFlag{Name: "all", Usage: "confirm every state that is unconfirmed", DisableDefaultText: true}, yesFlag()),
			adminCommand("unlock", "NAME", "show who holds a state's lock, and release it", unlockState, yesFlag()),
		},
	}, "atoll states list --prefix github.com/ops/infra:\natoll states diff github.com/ops/infra:network/terraform.tfstate 4 7\natoll states download team/dns > dns.tfstate")
}

func forceFlag() cli.Flag {
	return &cli.BoolFlag{Name: "force", Usage: "replace the state, even with an older serial or another lineage", DisableDefaultText: true}
}

func listStates(c *cli.Context, api *client.Client) error {
	states, err := api.States(c.Context, wire.StateQuery{Prefix: c.String("prefix")})
	return present(c, states, err, showStates)
}

func showStates(t *table, states []wire.State) {
	t.row("NAME", "VERSION", "RESOURCES", "CHANGED", "STATUS")
	for _, s := range states {
		if v := s.Latest; v != nil {
			t.filledRow(s.Name, fmt.Sprint(v.Version), resourceCount(*v), when(v.Time), stateStatus(s))
		} else {
			t.filledRow(s.Name, "", "", "", stateStatus(s))
		}
	}
}

func stateStatus(s wire.State) string {
	var marks []string
	if s.Latest != nil && s.Latest.Size == 0 {
		marks = append(marks, versionAction(*s.Latest))
	}
	if s.Unconfirmed {
		marks = append(marks, "unconfirmed")
	}
	if s.Lock != nil {
		marks = append(marks, "locked by "+lockHolder(*s.Lock))
	}
	return strings.Join(marks, ", ")
}

func lockHolder(l wire.StateLock) string {
	if l.Run != "" {
		return "run " + l.Run
	} else if l.Who == "" {
		return l.User
	}
	return l.Who + " with " + l.User
}

func resourceCount(v wire.StateVersion) string {
	if v.Encrypted {
		return "encrypted"
	} else if v.Size == 0 {
		return ""
	}
	return strconv.Itoa(v.Resources)
}

func versionAction(v wire.StateVersion) string {
	words := map[string]string{
		"write": "written", "seed": "seeded", "replace": "replaced", "roll_back": "rolled back", "move_in": "moved from ", "move_out": "moved to ", "delete": "deleted",
	}
	return cmp.Or(words[v.Action], v.Action) + v.Other
}

func listVersions(c *cli.Context, api *client.Client) error {
	versions, err := api.StateVersions(c.Context, wire.StateVersionQuery{State: c.Args().First()})
	return present(c, versions, err, func(t *table, versions []wire.StateVersion) {
		t.row("VERSION", "TIME", "USER", "SERIAL", "RESOURCES", "PULL", "RUN", "COMMIT", "CHANGE")
		for _, v := range versions {
			var serial, pull string
			if v.Size > 0 {
				serial = fmt.Sprint(v.Serial)
			}
			if v.Pull != nil {
				pull = pullName(*v.Pull)
			}
			t.filledRow(fmt.Sprint(v.Version), when(v.Time), v.User, serial, resourceCount(v), pull, v.Run, v.Commit[:min(len(v.Commit), 10)], versionAction(v))
		}
	})
}

// versionArgument returns 0 if there is no such argument.
func versionArgument(c *cli.Context, i int) (uint64, error) {
	number, err := strconv.ParseUint(c.Args().Get(i), 10, 64)
	if i < c.NArg() && (err != nil || number == 0) {
		return 0, usagef("%q is not a version's number; `atoll states versions` lists them", c.Args().Get(i))
	}
	return number, nil
}

func diffState(c *cli.Context, api *client.Client) error {
	from, fromErr := versionArgument(c, 1)
	to, toErr := versionArgument(c, 2)
	if err := cmp.Or(fromErr, toErr); err != nil {
		return err
	}
	diff, err := api.DiffState(c.Context, wire.StateDiffQuery{State: c.Args().First(), From: from, To: to})
	return present(c, diff, err, func(t *table, d wire.StateDiff) {
		t.row(fmt.Sprintf("From version %d to %d: %d added, %d changed, %d removed.", d.From, d.To, len(d.Added), len(d.Changed), len(d.Removed)))
		for i, addresses := range [][]string{d.Added, d.Changed, d.Removed} {
			for _, address := range addresses {
				t.row([]string{"+", "~", "-"}[i], address)
			}
		}
	})
}

func noSuchState(name string) error {
	return exitError{exitNotFound, fmt.Errorf("there is no state %s; see `atoll states list`", name)}
}

func downloadState(c *cli.Context, api *client.Client) error {
	content, err := api.ReadState(c.Context, c.Args().First(), c.Uint64("version"))
	switch {
	case errors.Is(err, client.ErrNoState):
		return noSuchState(c.Args().First())
	case hasStatus(err, http.StatusGone):
		return exitError{exitNotFound, err}
	case err != nil:
		return err
	}
	defer func() { _ = content.Close() }()
	_, err = io.Copy(c.App.Writer, content)
	return err
}

func uploadState(c *cli.Context, api *client.Client) error {
	name, path, from := c.Args().Get(0), c.Args().Get(1), c.App.Reader
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		from = f
	} else if c.Bool("force") && !c.Bool("yes") {
		return usagef("--force needs --yes when the state comes from standard input, where no question can be answered")
	}
	content, err := io.ReadAll(io.LimitReader(from, tfstate.MaxSize+1))
	if err != nil {
		return err
	} else if len(content) > tfstate.MaxSize {
		return tfstate.ErrTooLarge
	}
	if c.Bool("force") {
		if err := confirm(c, "Replace state %s with %s, even if that is older or another state?", name, path); err != nil {
			return err
		}
	}
	return api.WriteState(c.Context, name, content, c.Bool("force"))
}

func rollBackState(c *cli.Context, api *client.Client) error {
	version, err := versionArgument(c, 1)
	if err == nil {
		err = confirm(c, "Roll state %s back to version %d? Terraform will not know of what has been created since.", c.Args().First(), version)
	}
	if err != nil {
		return err
	}
	return api.RollBackState(c.Context, wire.RollBackState{State: c.Args().First(), Version: version})
}

func confirmStates(c *cli.Context, api *client.Client) error {
	names := c.Args().Slice()
	if c.Bool("all") == c.Args().Present() {
		return usagef("`%s` takes either names or --all", c.Command.HelpName)
	} else if c.Bool("all") {
		states, err := api.States(c.Context, wire.StateQuery{})
		if err != nil {
			return err
		}
		for _, s := range slices.DeleteFunc(states, func(s wire.State) bool { return !s.Unconfirmed }) {
			names = append(names, s.Name)
		}
		if len(names) == 0 {
			_, err := fmt.Fprintln(c.App.Writer, "No state awaits confirmation.")
			return err
		}
		if err := confirm(c, "Have you made sure that no unconfirmed state (%d) was changed after the copy that the cluster has?", len(names)); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := api.ConfirmState(c.Context, name); err != nil {
			return err
		}
		_, _ = fmt.Fprintln(c.App.Writer, "Confirmed", name)
	}
	return nil
}

// unlockState names the lock that it has shown, so it cannot release one that was taken while it asked.
func unlockState(c *cli.Context, api *client.Client) error {
	name := c.Args().First()
	states, err := api.States(c.Context, wire.StateQuery{Prefix: name, Page: wire.Page{Limit: 1}})
	switch {
	case err != nil:
		return err
	case len(states) == 0 || states[0].Name != name:
		return noSuchState(name)
	case states[0].Lock == nil:
		_, err := fmt.Fprintln(c.App.Writer, "Not locked.")
		return err
	}
	lock := *states[0].Lock
	err = present(c, lock, nil, func(t *table, l wire.StateLock) {
		t.row("Held by:", lockHolder(l))
		t.filledRow("Operation:", l.Operation)
		t.row("Since:", when(l.Created))
		t.row("ID:", l.ID)
	})
	if err == nil && lock.Run == "" { // for a run's lock, the cluster's refusal says what to do
		err = confirm(c, "Release this lock? If that Terraform is still running, it can no longer save its state.")
	}
	if err != nil {
		return err
	}
	return api.UnlockState(c.Context, wire.UnlockState{State: name, ID: lock.ID})
}
