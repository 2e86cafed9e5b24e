package cli

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/runner"
)

// historyLimit is the default length of the lists of jobs, runs and audit entries.
const historyLimit = 50

func group(name, usage, examples string, commands ...*cli.Command) *cli.Command {
	return withExamples(&cli.Command{Name: name, Usage: usage, Subcommands: commands}, examples)
}

func withExamples(c *cli.Command, examples string) *cli.Command {
	c.Description = strings.TrimSpace(c.Description + "\n\nExamples:\n  " + strings.ReplaceAll(examples, "\n", "\n  "))
	return c
}

func pullsCommand() *cli.Command {
	get := func(c *cli.Context, api *client.Client, q wire.Query) ([]wire.Pull, error) {
		return api.Pulls(c.Context, wire.PullQuery{Query: q, State: c.String("state")})
	}
	return group("pulls", "list pull requests", "atoll pulls list --repo ops/infra --state open",
		listCommand("list the pull requests that are open, or were closed within a week", 0, get, "PULL STATE AUTHOR BRANCH PROJECTS", func(p wire.Pull) []string {
			var counts []string
			for _, state := range slices.Sorted(maps.Keys(p.Projects)) {
				counts = append(counts, fmt.Sprint(p.Projects[state], " ", state))
			}
			return []string{pullName(p.Subject), p.State, p.Author, p.Branch, strings.Join(counts, ", ")}
		}, filterFlag("state", "open or closed")))
}

func jobsCommand() *cli.Command {
	return group("jobs", "list and cancel jobs, each of which is one command on one pull request", "atoll jobs list --repo 'ops/infra#12'\natoll jobs cancel 41",
		listCommand("list the newest jobs", historyLimit, scoped((*client.Client).Jobs), "ID COMMAND STATE PULL USER CREATED", func(j wire.Job) []string {
			return []string{j.ID, j.Command, j.State, pullName(j.Subject), j.User, when(j.Created)}
		}),
		detailCommand("show a job", (*client.Client).Job),
		confirmedCommand("cancel", "stop a job and all its runs", "Cancel job %s? An apply that is running is interrupted.", (*client.Client).CancelJob))
}

func runsCommand() *cli.Command {
	return group("runs", "list runs, read their logs, cancel them, resolve interrupted applies", "atoll runs list --state open\natoll runs log --follow 17",
		listCommand("list the newest runs", historyLimit, listRuns, "ID KIND STATE NODE PULL PROJECT CHANGES CREATED", func(r wire.Run) []string {
			return []string{r.ID, kindName(r.Kind), r.State, r.Node, pullName(r.Subject), projectName(r.Project), changes(r.Summary), when(r.Created)}
		}, filterFlag("state", "open, queued, running, succeeded, failed, cancelled or interrupted"), filterFlag("kind", "plan, apply, 'find projects' and so on"),
			filterFlag("node", "a node's name"), &cli.Uint64Flag{Name: "job", Usage: "only the runs of the job with this `ID`", DefaultText: "any"},
			&cli.BoolFlag{Name: "all", Usage: "also list the runs that only found projects, as --kind, --job and --json do", DisableDefaultText: true}),
		adminCommand("show", "ID", "show a run", showRun, jsonFlag()),
		adminCommand("log", "ID", "print a run's log so far", printLog,
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "keep printing until the run ends, and fail unless it succeeds", DisableDefaultText: true}),
		confirmedCommand("cancel", "stop a run, and let the rest of its job go on", "Cancel run %s? If it is an apply, it is interrupted.", (*client.Client).CancelRun),
		confirmedCommand("resolve", "confirm that an interrupted apply is dead, so that its project can be applied again",
			"Have you made sure that apply %s is no longer running on its node?", (*client.Client).ResolveRun))
}

func listRuns(c *cli.Context, api *client.Client, scope wire.Query) ([]wire.Run, error) {
	q := wire.RunQuery{Query: scope, Job: c.Uint64("job"), State: c.String("state"), Kind: c.String("kind"), Node: c.String("node")}
	if q.Kind == runner.KindName(fsm.RunDiscover) {
		q.Kind = string(fsm.RunDiscover)
	}
	q.Quiet = !c.Bool("all") && !c.Bool("json") && q.Kind == "" && q.Job == 0
	runs, err := api.Runs(c.Context, q)
	if q.Quiet && hasStatus(err, http.StatusBadRequest, http.StatusUnprocessableEntity) {
		q.Quiet = false // a node that has not been upgraded refuses the parameter
		return api.Runs(c.Context, q)
	}
	return runs, err
}

func kindName(kind string) string { return runner.KindName(fsm.RunKind(kind)) }

func showRun(c *cli.Context, api *client.Client) error {
	run, err := api.Run(c.Context, c.Args().First())
	return present(c, run, err, func(t *table, run wire.Run) {
		run.Kind = kindName(run.Kind)
		showFields(t, run)
	})
}

func printLog(c *cli.Context, api *client.Client) error {
	id := c.Args().First()
	filterTerminalOutput(c)
	if !c.Bool("follow") {
		return download(c, api, (*client.Client).RunLog)
	}
	if err := api.FollowLog(c.Context, id, c.App.Writer); err != nil {
		return err
	}
	run, err := api.Run(c.Context, id)
	if err == nil && run.State != "succeeded" {
		err = fmt.Errorf("run %s ended as %s", id, run.State)
	}
	return err
}

func workspacesCommand() *cli.Command {
	return group("workspaces", "list each pull request's projects, and read or discard their plans", "atoll workspaces list --repo 'ops/infra#12'",
		listCommand("list the workspaces", 0, scoped((*client.Client).Workspaces), "PULL PROJECT STATE COMMIT RUN ID", func(w wire.Workspace) []string {
			if w.Doubtful {
				w.State += " (may have been applied)"
			}
			return []string{pullName(w.Subject), projectName(w.Project), w.State, w.Commit[:min(len(w.Commit), 10)], w.Run, w.ID}
		}),
		detailCommand("show a workspace", (*client.Client).Workspace),
		adminCommand("download", "ID", "print a workspace's plan, as it was reviewed", func(c *cli.Context, api *client.Client) error {
			filterTerminalOutput(c)
			return download(c, api, (*client.Client).DownloadPlan)
		}),
		confirmedCommand("discard", "discard a plan, release its lock, and tell the pull request", "Discard the plan of workspace %s?", (*client.Client).DiscardPlan))
}

func stateCommand() *cli.Command {
	command := group("state", "handle rescued state files, which applies left behind and no plan uses", "atoll state download 1 > rescued.tfstate\natoll state adopt 1",
		listCommand("list the rescued state files", 0, scoped((*client.Client).RescuedStates), "ID PULL RUN PATH RESCUED", func(f wire.RescuedState) []string {
			return []string{f.ID, pullName(f.Subject), f.Run, f.Path, when(f.Time)}
		}),
		detailCommand("show a rescued state file's record", (*client.Client).RescuedState),
		downloadCommand("download", "print a rescued state file", (*client.Client).DownloadState),
		confirmedCommand("discard", "delete a rescued state file", "State file %s may be the only copy. Delete it?", (*client.Client).DiscardState),
		adminCommand("adopt", "ID", "make a rescued file the latest version of a state that the cluster keeps", adoptState,
			&cli.StringFlag{Name: "name", Usage: "the state's `NAME`; by default, the one for the file's path"}, forceFlag(), yesFlag(), jsonFlag()))
	command.Description = "A file is rescued when an apply could not store it as its state. It stays until you adopt or discard it.\n" +
		"For the states that the cluster keeps, and that plans use, see `atoll states`.\n\n" + command.Description
	return command
}

func adoptState(c *cli.Context, api *client.Client) error {
	if c.Bool("force") {
		if err := confirm(c, "Replace the state with rescued file %s, even if that is older or another state?", c.Args().First()); err != nil {
			return err
		}
	}
	state, err := api.AdoptState(c.Context, c.Args().First(), wire.AdoptState{State: c.String("name"), Force: c.Bool("force")})
	return present(c, state, err, func(t *table, s wire.State) { showStates(t, []wire.State{s}) })
}

func queueCommand() *cli.Command {
	return group("queue", "list, retry and drop the events that are waiting", "atoll queue list\natoll queue drop 93",
		listCommand("list the waiting events", 0, scoped((*client.Client).Queue), "ID KIND PULL COMMAND USER ENQUEUED", func(e wire.Event) []string {
			return []string{e.ID, e.Kind, pullName(e.Subject), e.Command, e.User, when(e.Enqueued)}
		}),
		detailCommand("show a waiting event", (*client.Client).Event),
		idCommand("retry", "try an event again soon, such as after granting a permission", (*client.Client).RetryEvent),
		confirmedCommand("drop", "drop an event; a command is answered as cancelled", "Drop event %s?", (*client.Client).DropEvent))
}

func outboxCommand() *cli.Command {
	return group("outbox", "list, retry and drop what is waiting to be sent to forges", "atoll outbox list\natoll outbox retry comment-12",
		listCommand("list the comments, statuses, merges and notices that are waiting to be sent", 0, scoped((*client.Client).Outbox), "ID PULL ABOUT CREATED", func(o wire.Owed) []string {
			return []string{o.ID, pullName(o.Subject), o.About, when(o.Created)}
		}),
		detailCommand("show an item in the outbox", (*client.Client).Owed),
		idCommand("retry", "try to send an item again soon", (*client.Client).RetryOwed),
		confirmedCommand("drop", "set an item aside without sending it", "Set %s aside without sending it?", (*client.Client).DropOwed))
}

func setAsideCommand() *cli.Command {
	return group("set-aside", "list, retry and drop the items that kept failing", "atoll set-aside list\natoll set-aside retry 3",
		listCommand("list the events, comments, statuses and notices that were set aside", 0, scoped((*client.Client).SetAside), "ID KIND PULL TIME ERROR", func(a wire.Aside) []string {
			return []string{a.ID, a.Kind, pullName(a.Subject), when(a.Time), a.Error}
		}),
		detailCommand("show an item that was set aside", (*client.Client).Aside),
		idCommand("retry", "put an item back in the queue or the outbox", (*client.Client).RetryAside),
		confirmedCommand("drop", "delete an item that was set aside", "Delete item %s?", (*client.Client).DropAside))
}

func auditCommand() *cli.Command {
	get := func(c *cli.Context, api *client.Client, q wire.Query) ([]wire.AuditEntry, error) {
		return api.Audit(c.Context, wire.AuditQuery{Query: q, User: c.String("user"), Action: c.String("action")})
	}
	command := listCommand("list who planned, applied, unlocked or changed what", historyLimit, get, "TIME USER ACTION PULL TARGET", func(e wire.AuditEntry) []string {
		return []string{when(e.Time), e.User, e.Action, pullName(e.Subject), e.Target}
	}, filterFlag("user", "a login, api-secret or token:NAME"), filterFlag("action", "such as apply or release-lock"))
	command.Name = "audit"
	return withExamples(command, "atoll audit --repo ops/infra --action apply")
}

func tokensCommand() *cli.Command {
	all := func(api *client.Client, ctx context.Context) ([]wire.Token, error) {
		return api.Tokens(ctx, wire.Page{})
	}
	revoke := confirmedCommand("revoke", "revoke a token, on every node at once", "Revoke token %s?", (*client.Client).RevokeToken)
	revoke.ArgsUsage = "NAME"
	return group("tokens", "create and revoke named credentials for the API", "atoll tokens create --role admin deploy\natoll tokens create --state 'team/*' ci\natoll tokens revoke deploy",
		showCommand("list", "list the tokens", all, func(t *table, tokens []wire.Token) {
			t.row("NAME", "ROLE", "CREATOR", "CREATED", "STATE")
			for _, token := range tokens {
				state := "active"
				if token.Suspended {
					state = "suspended"
				}
				if len(token.States) > 0 {
					token.Role += " (" + strings.Join(token.States, ", ") + ")"
				}
				t.row(token.Name, token.Role, token.Creator, when(token.Created), state)
			}
		}),
		adminCommand("create", "NAME", "create a token, and print its secret this once", func(c *cli.Context, api *client.Client) error {
			wanted := wire.NewToken{Name: c.Args().First(), Role: c.String("role"), States: c.StringSlice("state")}
			if c.IsSet("state") && !c.IsSet("role") {
				wanted.Role = wire.RoleState
			}
			token, err := api.CreateToken(c.Context, wanted)
			return present(c, token, err, func(t *table, token wire.Token) { t.row(token.Secret) })
		}, &cli.StringFlag{Name: "role", Value: wire.RoleReader, Usage: "the `ROLE`: read-only, admin, or state, which may only read, write and lock Terraform states"},
			&cli.StringSliceFlag{Name: "state", Usage: "give the role state, for only this `PATTERN`: a state's name, or the start of names followed by *; may be repeated"}, jsonFlag()),
		adminCommand("confirm", "NAME", "let a token work again that a restore or a recovery has suspended", func(c *cli.Context, api *client.Client) error {
			return api.ConfirmToken(c.Context, c.Args().First())
		}),
		revoke)
}

func pullName(s wire.Subject) string {
	if s.Pull == 0 {
		return s.Repo
	}
	return s.Repo + "#" + strconv.FormatInt(s.Pull, 10)
}

func projectName(p wire.Project) string {
	if p.Name != "" || p.Dir == "" {
		return p.Name
	}
	return p.Dir + "/" + p.Workspace
}

func changes(s *wire.Summary) string {
	if s == nil {
		return ""
	} else if s.Unknown {
		return "unknown"
	}
	return fmt.Sprintf("+%d ~%d -%d", s.Add, s.Change, s.Destroy)
}

func when(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}
