package checkout

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/atoll/atoll/internal/sandbox"
)

// confine hides a new directory from the checkout's run, and returns it.
func confine(t *testing.T, c *Checkout) (hidden string) {
	if err := sandbox.Unavailable(); err != nil {
		t.Skip(err)
	}
	hidden = tempDir(t)
	write(t, hidden, "key", "the secret")
	c.Confine(sandbox.NewNode(sandbox.Settings{DataDir: hidden}).Policy())
	return hidden
}

// Runs are contained.
func TestProviderLinksLeadOnlyWhereTheRunCanRead(t *testing.T) {
	c, blobs, mirror := marked(t), new(memBlobs), tempDir(t)
	hidden := confine(t, c)
	write(t, mirror, "provider", large)
	check(t, os.Symlink(hidden+"/key", mirror+"/key"))
	check(t, os.Symlink("/proc/self/environ", mirror+"/environ"))
	const dir = "/providers/host/name/kind/1/"
	check(t, os.MkdirAll(c.Path()+dir, 0o755))
	check(t, os.Symlink(mirror, c.Path()+dir+"linux_amd64"))
	check(t, os.Symlink(hidden, c.Path()+dir+"linux_arm64"))

	apply := marked(t)
	check(t, apply.Restore(t.Context(), blobs, capture(t, c, blobs)))
	for name, want := range map[string]string{"linux_arm64": hidden, "linux_amd64/key": hidden + "/key", "linux_amd64/environ": "/proc/self/environ", "linux_amd64/provider": ""} {
		if got, _ := os.Readlink(apply.Path() + dir + name); got != want {
			t.Errorf("%s links to %q, want %q", name, got, want)
		}
	}
}

// Runs are contained.
func TestDirectoryThatBecomesALinkIsNotFollowed(t *testing.T) {
	c := marked(t)
	hidden := confine(t, c)
	write(t, c.Path(), "dir/key", "ten bytes.")
	check(t, c.walk(t.Context(), func(f file) error {
		if f.name == "dir/key" {
			check(t, os.RemoveAll(filepath.Dir(f.path)))
			check(t, os.Symlink(hidden, filepath.Dir(f.path)))
			var content bytes.Buffer
			if _, err := f.store(t.Context(), new(memBlobs)); err == nil || f.copyTo(&content) == nil {
				t.Errorf("read %q", &content)
			}
		}
		return nil
	}))
}

// Runs are contained.
func TestGitDirThatIsALinkIsNotFollowed(t *testing.T) {
	o, c := newOrigin(t), claim(t, newArea(t), "run")
	check(t, c.Populate(t.Context(), newMirrors(t), o.source(o.commit("a", "1"), "")))
	hidden := confine(t, c)
	check(t, os.Rename(c.Path()+"/.git", hidden+"/.git"))
	check(t, os.Symlink(hidden+"/.git", c.Path()+"/.git"))
	if _, err := c.Untracked(t.Context()); err == nil {
		t.Error("git read the hidden directory")
	}
	if check(t, c.Mark()); exists(c.dir.markedIndexPath(0)) {
		t.Error("its index was linked into the checkout's directory")
	}
}
