package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/store/backup"
)

func backupCommands() []*cli.Command {
	return []*cli.Command{
		adminCommand("backup", "FILE", "write a backup of a running cluster to FILE, or with - to standard output", takeBackup,
			&cli.IntFlag{Name: "keep", Base: 10, DefaultText: "off", Usage: "treat FILE as a directory: add a dated backup, then delete all but this `NUMBER` of them"}),
		restoreCommand(), recoverCommand(), keysCommand(),
	}
}

func takeBackup(c *cli.Context, api *client.Client) error {
	path, keep := c.Args().First(), c.Int("keep")
	if !c.IsSet("keep") {
		return writeBackup(c, api, path)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() || keep < 1 {
		return usagef("--keep takes a number from 1, and a directory that exists")
	}
	name := time.Now().UTC().Format(datedBackup)
	if err := writeBackup(c, api, filepath.Join(path, name)); err != nil {
		return err
	}
	return pruneBackups(path, name, keep)
}

// datedBackup is the time layout of backup file names. The names sort by time.
const datedBackup = "atoll-20060102T150405.000Z.backup"

// pruneBackups deletes the oldest backups in dir until keep are left. It never deletes
// the one just made, even if the clock went back and others look newer.
func pruneBackups(dir, latest string, keep int) error {
	entries, err := os.ReadDir(dir)
	others := slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		_, parseErr := time.Parse(datedBackup, e.Name())
		return parseErr != nil || e.Name() == latest
	})
	for _, e := range others[:max(len(others)-(keep-1), 0)] {
		err = errors.Join(err, os.Remove(filepath.Join(dir, e.Name())))
	}
	return err
}

func writeBackup(c *cli.Context, api *client.Client, path string) error {
	ctx, stop := signal.NotifyContext(c.Context, syscall.SIGINT, syscall.SIGTERM) // to remove the temporary file
	defer stop()
	var summary backup.Summary
	err := writeAtomically(c, path, func(to io.Writer) error {
		stream, err := api.Backup(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = stream.Close() }()
		r, err := backup.NewReader(io.TeeReader(withProgress(c, stream), to))
		if err == nil {
			summary, err = r.Verify()
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the node ended the backup early; its log has the cause")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("no backup was made: %w", err)
	}
	_, err = fmt.Fprint(c.App.ErrWriter, describeBackup(summary))
	return err
}

// writeAtomically replaces a file only after fill has succeeded and the content is on disk.
func writeAtomically(c *cli.Context, path string, fill func(io.Writer) error) error {
	if path == "-" {
		return fill(c.App.Writer)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file; to write to a pipe or a device, give - and redirect", path)
	}
	dir := filepath.Dir(path)
	f, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = f.Cleanup() }()
	if err := fill(f); err != nil {
		return err
	}
	if err := f.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return disk.SyncDir(dir)
}

func describeBackup(s backup.Summary) string {
	text := fmt.Sprintf("Backup of cluster %.32s at %s: log entry %d and %d blobs, under the cluster key with id %.16s.\n", s.Cluster, when(s.Time), s.Index, s.Blobs-s.Lost, s.Key)
	if s.Lost > 0 {
		text += fmt.Sprintf("Warning: it lacks blobs that no node had (%d). The plans, logs or rescued state that they belong to are lost.\n", s.Lost)
	}
	return text
}

const progressInterval = 2 * time.Second

// progress is a reader that prints at intervals how much has been read.
type progress struct {
	from        io.Reader
	to          io.Writer
	bytes       int64
	lastPrinted time.Time
}

func withProgress(c *cli.Context, from io.Reader) io.Reader {
	return &progress{from: from, to: c.App.ErrWriter, lastPrinted: time.Now()}
}

func (p *progress) Read(buf []byte) (int, error) {
	n, err := p.from.Read(buf)
	if p.bytes += int64(n); time.Since(p.lastPrinted) >= progressInterval {
		p.lastPrinted = time.Now()
		_, _ = fmt.Fprintf(p.to, "%.1f MiB so far\n", float64(p.bytes)/(1<<20))
	}
	return n, err
}

func keysCommand() *cli.Command {
	return showCommand("keys", "show which cluster keys each node uses, and which can be dropped", (*client.Client).Keys, func(t *table, keys wire.Keys) {
		t.row("NODE", "KEY", "USE", "BLOBS")
		var unreachable []string
		for _, n := range keys.Nodes {
			if n.Error != "" {
				unreachable = append(unreachable, "Node "+n.Node+" did not answer: "+n.Error)
			}
			use := "first"
			for _, k := range n.Keys {
				t.row(n.Node, k.ID, use, strconv.Itoa(k.Blobs))
				use = "accepted"
			}
		}
		t.row()
		for _, line := range unreachable {
			t.row(line)
		}
		if len(keys.Unused) == 0 {
			t.row("No key can be dropped.")
		} else {
			t.row("Unused, and safe to drop from --cluster-key: " + strings.Join(keys.Unused, ", "))
		}
	})
}
