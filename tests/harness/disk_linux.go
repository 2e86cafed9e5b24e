package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Disk is an ext4 file system on a loop device, whose blocks are in memory.
type Disk struct{ dir, image string }

// The ioctls of linux/fs.h and ext4.
const (
	freezeFS, thawFS     = 0xc0045877, 0xc0045878
	shutDownFS           = 0x8004587d
	withoutFlushOfTheLog = 2
)

// MountDisk puts an empty disk of that size at dir. It needs the sandbox, loop devices and mkfs.ext4.
func MountDisk(t T, dir string, mebibytes int) (*Disk, error) {
	t.Helper()
	if !sandboxed {
		return nil, errNoSandbox
	}
	d := &Disk{dir: dir, image: filepath.Join(imageDir, rand.Text())}
	check(t, os.MkdirAll(dir, 0o700), "make a mount point")
	if err := try(fmt.Sprintf("mkfs.ext4 -q -m 0 -b 4096 -i 4096 -J size=4 -E root_owner %s %dM", d.image, mebibytes)); err != nil {
		return nil, err
	}
	if err := d.mount(); err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		d.Thaw()
		_ = syscall.Unmount(dir, syscall.MNT_DETACH)
		_ = os.Remove(d.image)
	})
	return d, os.Remove(filepath.Join(dir, "lost+found"))
}

func (d *Disk) mount() error { return try("mount -o loop,discard " + d.image + " " + d.dir) }

func (d *Disk) ioctl(request uint, argument int) error {
	f, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return unix.IoctlSetPointerInt(int(f.Fd()), request, argument)
}

// Freeze makes every write hang. A process that is writing cannot even be killed,
// so the disk is thawed before the clean-ups that t has so far.
func (d *Disk) Freeze(t T) {
	t.Helper()
	t.Cleanup(d.Thaw)
	check(t, d.ioctl(freezeFS, 0), "freeze %s", d.dir)
}

// Thaw lets writes go on.
func (d *Disk) Thaw() { _ = d.ioctl(thawFS, 0) }

// Slow makes each write take up to delay, until mend is called.
func (d *Disk) Slow(t T, delay time.Duration) (mend func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ctx.Err() == nil {
			_ = d.ioctl(freezeFS, 0)
			time.Sleep(delay)
			d.Thaw()
			time.Sleep(20 * time.Millisecond)
		}
	}()
	mend = func() { cancel(); <-done }
	t.Cleanup(mend)
	return mend
}

// CutPower drops whatever has not been synced, and mounts the disk again. Nothing may be using it.
func (d *Disk) CutPower(t T) {
	t.Helper()
	canary := filepath.Join(d.dir, "canary")
	check(t, os.WriteFile(canary, []byte("never synced"), 0o600), "write a canary")
	check(t, d.ioctl(shutDownFS, withoutFlushOfTheLog), "shut %s down", d.dir)
	Eventually(t, d.dir+" to be unused", func() bool { return syscall.Unmount(d.dir, 0) == nil })
	// A namespace that was being made just then still has the old mount, and its device.
	old := d.image
	d.image = filepath.Join(imageDir, rand.Text())
	check(t, try("cp --sparse=always "+old+" "+d.image), "copy the disk")
	check(t, os.Remove(old), "remove the old disk")
	check(t, d.mount(), "mount %s again", d.dir)
	if text, _ := os.ReadFile(canary); len(text) > 0 {
		t.Fatalf("a write to %s that was never synced has survived", d.dir)
	}
	_ = os.Remove(canary)
}
