package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/internal/server"
)

const defaultAddr = "http://127.0.0.1:4141"

// adminCommand makes a command that calls a cluster.
func adminCommand(name, args, usage string, action func(*cli.Context, *client.Client) error, flags ...cli.Flag) *cli.Command {
	s := &flagSet{flags: flags}
	s.text("addr", defaultAddr, "a node's `URL`, or several with commas")
	s.secret("api-secret", "a token, or the server's API `SECRET` (default: the one that a local node made for itself)")
	return &cli.Command{Name: name, ArgsUsage: args, Usage: usage, Flags: s.flags, Action: func(c *cli.Context) error {
		secret, err := secretValue(c, "api-secret")
		if err != nil {
			return err
		}
		if secret == "" && isLocal(c.String("addr")) {
			dir, _ := absolute(cmp.Or(os.Getenv("ATOLL_DATA_DIR"), os.Getenv("ATLANTIS_DATA_DIR"), defaultDataDir))
			secret, _ = readSecret(server.APISecretPath(dir))
		}
		if secret == "" {
			return usagef("no API secret: set ATOLL_API_SECRET, or point --api-secret-file at the file api-secret in a node's data directory")
		}
		api, err := client.New(splitList(c.String("addr")), secret)
		if err != nil {
			return usagef("--addr: %w", err)
		}
		return action(c, api)
	}}
}

// isLocal keeps a secret that was not asked for on this machine.
func isLocal(addr string) bool {
	host, _, _ := strings.Cut(strings.TrimPrefix(addr, "http://"), ":")
	return (host == "127.0.0.1" || host == "localhost") && !strings.ContainsAny(addr, ",@ ")
}

// showCommand makes a command that prints a value, for people or as JSON.
func showCommand[V any](name, usage string, get func(*client.Client, context.Context) (V, error), show func(*table, V)) *cli.Command {
	return adminCommand(name, "", usage, func(c *cli.Context, api *client.Client) error {
		ctx, cancel := context.WithTimeout(c.Context, time.Minute)
		defer cancel()
		value, err := get(api, ctx)
		return present(c, value, err, show)
	}, jsonFlag())
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON", DisableDefaultText: true}
}

// present prints what a call returned, unless that was an error.
func present[V any](c *cli.Context, value V, err error, show func(*table, V)) error {
	if err != nil {
		return err
	}
	if c.Bool("json") {
		enc := json.NewEncoder(c.App.Writer)
		enc.SetIndent("", "  ")
		return enc.Encode(value)
	}
	t := &table{tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)}
	show(t, value)
	return t.Flush()
}

// downloadCommand makes a command that copies a stored file to standard output.
func downloadCommand(name, usage string, open func(*client.Client, context.Context, string) (io.ReadCloser, error)) *cli.Command {
	return adminCommand(name, "ID", usage, func(c *cli.Context, api *client.Client) error { return download(c, api, open) })
}

func download(c *cli.Context, api *client.Client, open func(*client.Client, context.Context, string) (io.ReadCloser, error)) error {
	r, err := open(api, c.Context, c.Args().First())
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	_, err = io.Copy(c.App.Writer, r)
	return err
}

// confirmedCommand makes a command that cannot be undone, and so asks first.
func confirmedCommand(name, usage, question string, do func(*client.Client, context.Context, string) error) *cli.Command {
	return adminCommand(name, "ID", usage, func(c *cli.Context, api *client.Client) error {
		if err := confirm(c, question, c.Args().First()); err != nil {
			return err
		}
		return do(api, c.Context, c.Args().First())
	}, yesFlag())
}

func yesFlag() cli.Flag {
	return &cli.BoolFlag{Name: "yes", Usage: "do not ask for confirmation", DisableDefaultText: true}
}

// confirm asks a question, unless yesFlag is set, and returns nil for a yes.
func confirm(c *cli.Context, question string, args ...any) error {
	if c.Bool("yes") {
		return nil
	}
	var answer string
	_, _ = fmt.Fprint(c.App.ErrWriter, fmt.Sprintf(question, args...)+" [y/N] ")
	_, _ = fmt.Fscanln(c.App.Reader, &answer)
	if answer = strings.ToLower(answer); answer != "y" && answer != "yes" {
		return errors.New("not confirmed, so nothing was done; scripts can pass --yes")
	}
	return nil
}

type table struct{ *tabwriter.Writer }

// row prints cells, quoting any that could steer the terminal.
func (t *table) row(cells ...string) {
	for i, cell := range cells {
		if strings.ContainsFunc(cell, unicode.IsControl) {
			cells[i] = strconv.Quote(cell)
		}
	}
	_, _ = fmt.Fprintln(t, strings.Join(cells, "\t")) // Flush reports it
}

// filledRow is row with a dash in each empty cell.
func (t *table) filledRow(cells ...string) {
	for i := range cells {
		cells[i] = cmp.Or(cells[i], "-")
	}
	t.row(cells...)
}
