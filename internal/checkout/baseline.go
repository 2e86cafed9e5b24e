package checkout

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"time"

	"github.com/atoll/atoll/internal/disk"
)

const baselineFormat = 1

// baseline is a checkout as Mark saw it. It is stored with gob, which keeps
// names that are not UTF-8.
type baseline struct {
	Format int
	Root   stamp
	Files  map[string]stamp
	// States has the content of state files, since Terraform rewrites them
	// even when nothing changed.
	States map[string]checksum
	// Git has the stamps of the files in .git.
	Git    map[string]stamp
	Clones []*clone
	// ForFormat1 is set by MarkForFormat1.
	ForFormat1 bool
}

// Mark records the baseline with which Capture and StoreStateFiles compare the
// checkout. It is kept on disk, and so outlives this process.
func (c *Checkout) Mark() error { return c.markRun(false) }

func (c *Checkout) markRun(forFormat1 bool) error {
	stamps, err := c.markGit()
	if err == nil {
		_, err = c.mark(c.dir.baselinePath(), baseline{Git: stamps, Clones: c.clones, ForFormat1: forFormat1})
	}
	if err != nil {
		return fmt.Errorf("mark %s: %w", c.Path(), err)
	}
	return nil
}

// mark adds the work tree to base, and writes it to path.
func (c *Checkout) mark(path string, base baseline) (baseline, error) {
	base.Format, base.Files, base.States = baselineFormat, map[string]stamp{}, map[string]checksum{}
	base.Root, _ = stampOf(c.Path()) // the walk returns any error
	var newest int64
	for _, st := range base.Git {
		newest = max(newest, st.Ctime)
	}
	err := c.walk(context.Background(), func(f file) (err error) {
		base.Files[f.name] = f.stamp
		newest = max(newest, f.Ctime)
		if f.isState() {
			base.States[f.name], err = f.checksum()
		}
		return err
	})
	if err != nil {
		return base, err
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(base); err != nil {
		return base, err
	}
	if c.dir.protected() {
		err = disk.WriteFile(path, data.Bytes())
	} else {
		err = os.WriteFile(path, data.Bytes(), 0o600) // Protect syncs it
	}
	if err != nil {
		return base, err
	}
	return base, awaitTick(path, newest)
}

// awaitTick waits until the file system's clock has moved past ctime. It reads
// that clock by touching probe. Until then a file could change and keep its
// stamp.
func awaitTick(probe string, ctime int64) error {
	const coarsestTick = int64(2 * time.Second)
	for {
		now, err := stampOf(probe)
		// If the clock was set back, new stamps differ as well.
		if err != nil || now.Ctime > ctime || now.Ctime < ctime-coarsestTick {
			return err
		}
		time.Sleep(time.Millisecond)
		if err := touch(probe); err != nil {
			return err
		}
	}
}

func (c *Checkout) baseline() (baseline, error) { return readBaseline(c.dir.baselinePath()) }

func readBaseline(path string) (baseline, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return baseline{}, fmt.Errorf("read baseline: %w", err)
	}
	var base baseline
	if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&base); err != nil {
		return baseline{}, fmt.Errorf("read baseline: %w", err)
	}
	if base.Format != baselineFormat {
		return baseline{}, fmt.Errorf("the baseline has format %d, and this build reads %d", base.Format, baselineFormat)
	}
	return base, nil
}
