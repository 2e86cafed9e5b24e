// Package cli is the atoll command: its flags and subcommands.
package cli

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/runner"
	"github.com/atoll/atoll/internal/terraform"
	"github.com/atoll/atoll/transport"
)

// version may be set by the linker.
var version string

func currentVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && info.Main.Version != "(devel)" && info.Main.Version != "" {
		return info.Main.Version
	} else if version == "" {
		return "dev"
	}
	return version
}

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the command, and returns its exit code.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if len(args) > 1 && args[1] == terraform.ShimCommand {
		return terraform.Shim(args[2:]) // its arguments and its exit code are Terraform's
	}
	// A supervisor starts for each run, and so does not wait for the commands to be set up.
	if len(args) == 3 && args[1] == runner.SuperviseCommand {
		return exitWith(stderr, runner.Supervise(args[2]))
	}
	// Any command may have secrets in its environment while a run executes on the same
	// machine, so protect its memory. The supervisor has no secrets, and does so only
	// if its run is in a sandbox.
	proc.GuardMemory()
	return run(ctx, newApp(stdin, stdout, stderr), args)
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *cli.App {
	app := &cli.App{
		Name:   "atoll",
		Usage:  "run Terraform and OpenTofu from pull requests, on a cluster that survives the loss of machines",
		Reader: stdin, Writer: stdout, ErrWriter: stderr,
		Version:              currentVersion(),
		Description:          exitCodes,
		EnableBashCompletion: true,
		Commands:             allCommands(),
		Action:               chooseSubcommand,
		OnUsageError:         onUsageError,
		ExitErrHandler:       func(*cli.Context, error) {},
	}
	checkUsage(app.Commands)
	return app
}

// allCommands lists the commands by section. The help sorts the sections by name.
func allCommands() []*cli.Command {
	keygen := &cli.Command{Name: "keygen", Usage: "print a new value for --cluster-key", Action: func(c *cli.Context) error {
		_, err := fmt.Fprintln(c.App.Writer, transport.GenerateKey().Encode())
		return err
	}}
	version := &cli.Command{Name: "version", Usage: "print the version", Action: func(c *cli.Context) error {
		_, err := fmt.Fprintf(c.App.Writer, "atoll %s %s/%s\n", c.App.Version, runtime.GOOS, runtime.GOARCH)
		return err
	}}
	return slices.Concat(
		section("Everyday work", whyCommand(), pullsCommand(), jobsCommand(), runsCommand(), locksCommand(), workspacesCommand()),
		section("Everyday work", refCommands()...),
		section("Infrastructure and its state", projectsCommand(), driftCommand(), statesCommand(), stateCommand()),
		section("Operating the cluster", statusCommand(), applyLockCommand(), lockCommand(), nodesCommand(), clusterCommand()),
		section("Operating the cluster", slices.Concat(maintenanceCommands(), backupCommands())...),
		section("Queues", queueCommand(), outboxCommand(), setAsideCommand()),
		section("Security", auditCommand(), tokensCommand(), identityCommand()),
		section("Setting up", serverCommand(), doctorCommand(), configCommand(), keygen, completionCommand(), version))
}

func section(name string, commands ...*cli.Command) []*cli.Command {
	for _, command := range commands {
		command.Category = name
	}
	return commands
}

func run(ctx context.Context, app *cli.App, args []string) int {
	return exitWith(app.ErrWriter, app.RunContext(ctx, flagsFirst(app, args)))
}

// exitWith prints an error, and returns its exit code.
func exitWith(stderr io.Writer, err error) int {
	if err == nil {
		return 0
	}
	for line := range strings.Lines(err.Error()) {
		_, _ = fmt.Fprintln(stderr, "atoll:", strings.TrimSuffix(line, "\n"))
	}
	return exitCodeOf(err)
}

// The flag package writes flags with one dash, and the library with none.
var bareFlag = regexp.MustCompile(`(for flag |for |defined: |argument: )-|(for flag )`)

func onUsageError(c *cli.Context, err error, _ bool) error {
	text := bareFlag.ReplaceAllString(err.Error(), "$1$2--")
	return usagef("%s; see `%s --help`", strings.TrimSuffix(text, ": parse error"), c.Command.HelpName)
}

func chooseSubcommand(c *cli.Context) error {
	if c.Args().Present() {
		return usagef("there is no command %q; see `%s --help`", c.Args().First(), c.Command.HelpName)
	}
	if c.Command.Name == c.App.Name {
		return cli.ShowAppHelp(c)
	}
	return cli.ShowSubcommandHelp(c)
}

// checkSubcommand is for a command that has both an action and subcommands. Its flags do not reach those.
func checkSubcommand(c *cli.Context) error {
	switch name := c.Args().First(); {
	case !c.Args().Present():
	case c.Command.Command(name) == nil:
		return chooseSubcommand(c)
	case c.NumFlags() > 0:
		return usagef("flags go after `%s %s`", c.Command.HelpName, name)
	}
	return nil
}

// moreArguments ends the ArgsUsage of a command that passes words on to another program.
const moreArguments = " [ARGUMENT…]"

// checkUsage makes every command refuse unexpected arguments.
func checkUsage(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = onUsageError
		if len(command.Subcommands) > 0 {
			if command.Action == nil {
				command.Action = chooseSubcommand
			} else {
				command.Before = checkSubcommand
			}
			checkUsage(command.Subcommands)
			continue
		}
		command.HideHelpCommand = true
		if strings.HasSuffix(command.ArgsUsage, moreArguments) {
			continue // it checks its own arguments
		}
		command.Before = func(c *cli.Context) error {
			first := c.Args().First()
			_, notBool := strconv.ParseBool(first)
			switch {
			case command.ArgsUsage == "" && notBool == nil:
				return usagef("unexpected argument %q; a flag that is true or false is written --flag=false", first)
			case command.ArgsUsage == "" && c.NArg() > 0:
				return usagef("unexpected argument %q; see `%s --help`", first, command.HelpName)
			case strings.ContainsAny(command.ArgsUsage, " ["):
				return checkArguments(c, command)
			case command.ArgsUsage != "" && (c.NArg() != 1 || first == ""):
				return usagef("`%s` takes one %s", command.HelpName, command.ArgsUsage)
			}
			return nil
		}
	}
}

// checkArguments holds a command to a usage such as "FROM TO", "NAME [FROM [TO]]" or "[NAME…]".
func checkArguments(c *cli.Context, command *cli.Command) error {
	required, _, _ := strings.Cut(command.ArgsUsage, "[")
	if most := len(strings.Fields(command.ArgsUsage)); c.NArg() > most && !strings.Contains(command.ArgsUsage, "…") {
		return usagef("unexpected argument %q; `%s` takes %s", c.Args().Get(most), command.HelpName, command.ArgsUsage)
	}
	if c.NArg() < len(strings.Fields(required)) || slices.Contains(c.Args().Slice(), "") {
		return usagef("`%s` takes %s", command.HelpName, command.ArgsUsage)
	}
	return nil
}
