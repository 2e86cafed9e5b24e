package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/internal/server"
	"github.com/atoll/atoll/store"
	"github.com/atoll/atoll/store/backup"
	"github.com/atoll/atoll/transport"
)

// offlineCommand makes a command that works on a data directory while no node runs in it.
func offlineCommand(name, args, usage string, action func(c *cli.Context, dir string, keys transport.Keyring) error, flags ...cli.Flag) *cli.Command {
	s := &flagSet{flags: flags}
	s.text("data-dir", defaultDataDir, "the node's `DIR`")
	s.secret("cluster-key", "the cluster's `KEY`, or several with commas")
	return &cli.Command{Name: name, ArgsUsage: args, Usage: usage, Flags: s.flags, Action: func(c *cli.Context) error {
		dir, err := absolute(cmp.Or(c.String("data-dir"), defaultDataDir))
		if err != nil {
			return usagef("--data-dir: %w", err)
		}
		text, err := secretValue(c, "cluster-key")
		if err != nil {
			return err
		}
		keys, err := transport.ParseKeys(text)
		if err != nil && text != "" {
			return usagef("--cluster-key: %w", err)
		}
		return action(c, dir, keys)
	}}
}

func restoreCommand() *cli.Command {
	return offlineCommand("restore", "FILE", "make an empty data directory the first node of a new cluster, from a backup; - is standard input", restore,
		&cli.BoolFlag{Name: "check", Usage: "only verify the file: its checksum, and with --cluster-key all its content", DisableDefaultText: true})
}

func restore(c *cli.Context, dir string, keys transport.Keyring) error {
	path, from := c.Args().First(), c.App.Reader
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		from = f
	}
	r, err := backup.NewReader(withProgress(c, from))
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	case c.Bool("check"):
		return checkBackup(c.App.Writer, r, keys)
	case len(keys) == 0:
		return usagef("give --cluster-key: the backup needs the one with id %.16q. A single node that was given none kept its own in the file cluster-key of its data directory", r.Key)
	}
	recovered, err := server.Restore(dir, r, keys)
	if err != nil {
		return fmt.Errorf("nothing was restored: %w", err)
	}
	_, err = fmt.Fprintf(c.App.Writer, "Restored the backup of %s.\n%s%s", when(r.Time), describeRecovered(recovered), nextSteps(dir, recovered))
	return err
}

func checkBackup(out io.Writer, r *backup.Reader, keys transport.Keyring) error {
	verify, message := r.Verify, "The file is intact. To check its content too, give --cluster-key."
	if len(keys) > 0 {
		verify, message = func() (backup.Summary, error) { return store.CheckBackup(r, keys) }, "The file is intact, and can be restored with this key."
	}
	summary, err := verify()
	if err == nil {
		_, err = fmt.Fprintln(out, describeBackup(summary)+message)
	}
	return err
}

const recoverQuestion = "Any later entries that only the lost voters had are discarded. If a majority of them comes back, there will be two clusters.\n" +
	"Are they gone for good? [y/N] "

func recoverCommand() *cli.Command {
	return offlineCommand("recover", "", "make a stopped survivor of a lost majority the first node of a new cluster", func(c *cli.Context, dir string, keys transport.Keyring) error {
		recovered, err := server.Recover(dir, keys, func(recovered store.Recovered) error {
			if _, err := fmt.Fprint(c.App.Writer, describeRecovered(recovered)); err != nil || c.Bool("yes") {
				return err
			}
			var answer string
			_, _ = fmt.Fprint(c.App.ErrWriter, recoverQuestion)
			_, _ = fmt.Fscanln(c.App.Reader, &answer)
			if answer = strings.ToLower(answer); answer != "y" && answer != "yes" {
				return errors.New("not confirmed, so nothing was done; scripts can pass --yes")
			}
			return nil
		})
		if err == nil {
			_, err = fmt.Fprint(c.App.Writer, nextSteps(dir, recovered))
		}
		return err
	}, &cli.BoolFlag{Name: "yes", Usage: "do not ask for confirmation", DisableDefaultText: true})
}

func describeRecovered(s store.Recovered) string {
	text := fmt.Sprintf("The state reaches log entry %d. Plans that may already have been applied: %d. Applies that may still be running: %d.\n", s.Index, s.Plans, s.InDoubt)
	if s.States > 0 {
		text += fmt.Sprintf("Terraform states that may be out of date: %d.\n", s.States)
	}
	if s.LostBlobs > 0 {
		text += fmt.Sprintf("Warning: blobs are missing (%d). Plans that must be made again: %d. Terraform states that are lost: %d.\n", s.LostBlobs, s.LostPlans, s.LostStates)
	}
	return text
}

func nextSteps(dir string, s store.Recovered) string {
	text := fmt.Sprintf("%s is now the only voter of the new cluster %s. Start it with the same --cluster-key and --work-dir.\n", dir, s.Cluster)
	if s.Voters > 1 {
		text += fmt.Sprintf("Then start the other nodes with empty data directories. They are promoted until %d vote.\n", s.Voters)
	}
	text += "Applies are locked until you run `atoll apply-lock clear`.\n"
	if s.States > 0 {
		text += fmt.Sprintf("Terraform states await confirmation (%d), and nothing is applied or written on them meanwhile. `atoll states list` shows them. "+
			"Run `atoll states confirm NAME` for each that is current, or replace it with `atoll states upload --force NAME FILE`.\n", s.States)
	}
	if s.Tokens > 0 {
		text += fmt.Sprintf("Tokens are suspended (%d), since any may have been revoked. Use the --api-secret to run `atoll tokens confirm NAME` or `atoll tokens revoke NAME` for each.\n", s.Tokens)
	}
	return text
}
