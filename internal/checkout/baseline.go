package checkout

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
)

const baselineFormat = 1

// baseline is a checkout as Mark saw it. It is stored with gob, which keeps
// names that are not UTF-8.
type baseline struct {
	Format int
	// Commit is set by recordPristine.
	Commit fsm.Commit
	Root   stamp
	Files  map[string]stamp
	// States has the content of state files, since Terraform rewrites them
	// even when nothing changed.
	States map[string]checksum
	// Git has the stamps of the files in .git.
	Git    map[string]stamp
	Clones []*clone
	// ForFormat1 is set by MarkForFormat1, and Packs by the others.
	ForFormat1, Packs bool
	// IsPristine is set on disk in the place of Root, Files and States, if those are as recordPristine has stored them.
	IsPristine bool
}

// Mark records the baseline with which Capture and StoreStateFiles compare the
// checkout. It is kept on disk, and so outlives this process.
func (c *Checkout) Mark() error { return c.markRun(baseline{Packs: true}) }

// MarkPopulated is a quicker Mark, for a checkout to which nothing has been written since Populate.
func (c *Checkout) MarkPopulated() error {
	if c.record == nil || len(c.clones) > 1 || len(c.clones[0].LFS) > 0 {
		return c.Mark()
	}
	stamps, err := c.markGit()
	base := baseline{Format: baselineFormat, Git: stamps, Clones: c.clones, Packs: true, IsPristine: true}
	if err == nil {
		err = c.saveBaseline(c.dir.baselinePath(), base)
	}
	if err != nil {
		return fmt.Errorf("mark %s: %w", c.Path(), err)
	}
	c.marked = new(base.withTreeOf(c.record.pristine))
	return nil
}

func (b baseline) withTreeOf(pristine baseline) baseline {
	b.Root, b.Files, b.States = pristine.Root, pristine.Files, pristine.States
	return b
}

func (c *Checkout) markRun(base baseline) error {
	c.marked = nil
	stamps, err := c.markGit()
	if err == nil {
		base.Git, base.Clones = stamps, c.clones
		_, err = c.mark(c.dir.baselinePath(), base)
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
	err := c.walk(context.Background(), func(f file) (err error) {
		if base.Files[f.name] = f.stamp; f.isState() {
			base.States[f.name], err = f.checksum()
		}
		return err
	})
	if err != nil {
		return base, err
	}
	return base, c.saveBaseline(path, base)
}

func (c *Checkout) saveBaseline(path string, base baseline) error {
	var data bytes.Buffer
	err := gob.NewEncoder(&data).Encode(base)
	if err == nil && c.dir.protected() {
		err = disk.WriteFile(path, data.Bytes())
	} else if err == nil {
		err = os.WriteFile(path, data.Bytes(), 0o600) // Protect syncs it
	}
	if err != nil {
		return err
	}
	var newest int64
	for _, stamps := range []map[string]stamp{base.Git, base.Files} {
		for _, st := range stamps {
			newest = max(newest, st.Ctime)
		}
	}
	return awaitTick(path, newest)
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

func (c *Checkout) baseline() (baseline, error) {
	if c.marked != nil {
		return *c.marked, nil
	}
	base, err := readBaseline(c.dir.baselinePath())
	if !base.IsPristine {
		return base, err
	}
	pristine, err := readBaseline(c.dir.pristinePath())
	return base.withTreeOf(pristine), err
}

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
