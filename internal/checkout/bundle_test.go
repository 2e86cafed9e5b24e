package checkout

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/atoll/atoll/fsm"
)

var large = strings.Repeat("x", partSize)

func marked(t tester) *Checkout {
	t.Helper()
	c := claim(t, newArea(t), "plan")
	check(t, c.Mark())
	return c
}

func capture(t tester, c *Checkout, blobs Blobs) fsm.Bundle {
	t.Helper()
	b, err := c.Capture(t.Context(), blobs)
	check(t, err)
	return b
}

// mutation is a random change to a tree. Many fail, which does not matter.
type mutation struct {
	op, name, other string
	mode            fs.FileMode
}

func mutations() *rapid.Generator[[]mutation] {
	segments := []string{"a", "b", "c", "-é \n", strings.Repeat("long", 40), "x/.git"}
	if runtime.GOOS == "linux" {
		segments = append(segments, "\xff\xfe")
	}
	name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom(segments), 1, 3), func(s []string) string { return strings.Join(s, "/") })
	op := rapid.SampledFrom(strings.Fields("write remove mkdir chmod rename symlink large outlink hardlink fifo"))
	mode := rapid.SampledFrom([]fs.FileMode{0o555, 0o755, 0o444, 0o600, 0})
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) mutation {
		return mutation{op.Draw(t, "op"), name.Draw(t, "name"), name.Draw(t, "other"), mode.Draw(t, "mode")}
	}), 5, 40)
}

func (m mutation) apply(root *os.Root) error {
	_ = root.MkdirAll(filepath.Dir(m.name), 0o755)
	if info, err := root.Stat(m.name); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return root.Remove(m.name)
	}
	switch m.op {
	case "write":
		return root.WriteFile(m.name, []byte(m.other), 0o644)
	case "large":
		return root.WriteFile(m.name, []byte(large+m.other), 0o644)
	case "chmod":
		return root.Chmod(m.name, m.mode)
	}
	if err := root.RemoveAll(m.name); err != nil {
		return err
	}
	switch m.op {
	case "mkdir":
		return root.Mkdir(m.name, 0o755)
	case "rename":
		return root.Rename(m.other, m.name)
	case "symlink":
		return root.Symlink(m.other, m.name)
	case "outlink":
		return root.Symlink("/nowhere/"+m.other, m.name)
	case "hardlink":
		return root.Link(m.other, m.name)
	case "fifo":
		return unix.Mkfifo(filepath.Join(root.Name(), m.name), 0o644)
	}
	return nil
}

func mutate(t tester, c *Checkout, all []mutation) {
	t.Helper()
	root, err := os.OpenRoot(c.Path())
	check(t, err)
	defer root.Close()
	for _, m := range all {
		_ = m.apply(root)
	}
}

// Apply what was reviewed.
func TestBundleRecreatesTheTree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, blobs := newArea(t), new(memBlobs)
		plan, apply := claim(t, a, "plan"), claim(t, a, "apply")
		commit := mutations().Draw(t, "commit")
		mutate(t, apply, commit)
		mutate(t, plan, commit)
		check(t, plan.Mark())
		mutate(t, plan, mutations().Draw(t, "run"))

		check(t, apply.Restore(t.Context(), blobs, capture(t, plan, blobs)))
		if diff := cmp.Diff(describe(t, plan.Path()), describe(t, apply.Path())); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestBundleHoldsOnlyWhatChanged(t *testing.T) {
	o, blobs := newOrigin(t), new(memBlobs)
	c := claim(t, newArea(t), "plan")
	src := o.source(o.commit("kept/a.tf", "1", "gone/deep/a.tf", "1", "edited.tf", "1"), "")
	check(t, c.Populate(t.Context(), newMirrors(t), src))
	before, err := os.Stat(c.Path() + "/edited.tf")
	check(t, err)
	check(t, c.Mark())

	write(t, c.Path(), "edited.tf", "2")
	check(t, os.Chtimes(c.Path()+"/edited.tf", before.ModTime(), before.ModTime()))
	check(t, os.RemoveAll(c.Path()+"/gone"))
	for _, name := range []string{".git/ORIG_HEAD", "nested/.git/HEAD"} {
		write(t, c.Path(), name, "1")
	}
	for _, name := range []string{"large", "large-too"} {
		write(t, c.Path(), name, large)
	}

	b := capture(t, c, blobs)
	manifest, err := blobs.Open(t.Context(), b.Manifest)
	check(t, err)
	var names []string
	check(t, readManifest(manifest, nil, func(c change, _ io.Reader) error {
		names = append(names, c.name)
		return nil
	}))
	if diff := cmp.Diff(strings.Fields("gone edited.tf large large-too nested nested/.git nested/.git/HEAD .git/ORIG_HEAD"), names); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff([]fsm.BlobID{blobID([]byte(large))}, b.Parts); diff != "" {
		t.Error(diff)
	}
}

func TestChangeRightAfterMarkIsSeen(t *testing.T) {
	c := marked(t)
	for range 50 {
		write(t, c.Path(), "file", "1")
		check(t, c.Mark())
		base, err := c.baseline()
		check(t, err)
		write(t, c.Path(), "file", "2")
		if now, err := stampOf(c.Path() + "/file"); err != nil || now == base.Files["file"] {
			t.Fatal("the stamp did not change:", err)
		}
	}
}

// Plans outlive nodes.
func TestLinkedProvidersAreCopiedIntoTheBundle(t *testing.T) {
	const providers = "a/.terraform/providers/registry.opentofu.org/hashicorp/"
	cache, blobs, plan := t.TempDir(), new(memBlobs), marked(t)
	write(t, cache, "bin/provider", large)
	write(t, cache, "null/LICENSE", "MPL")
	check(t, os.Symlink("../bin/provider", cache+"/null/provider"))
	write(t, plan.Path(), "vendored/provider", "mine")
	links := map[string]string{
		providers + "null/3.2.1/linux_amd64":  cache + "/null",
		providers + "local/2.0.0/linux_amd64": plan.Path() + "/vendored",
		"a/cache":                             cache,
	}
	for name, target := range links {
		check(t, os.MkdirAll(filepath.Dir(plan.Path()+"/"+name), 0o755))
		check(t, os.Symlink(target, plan.Path()+"/"+name))
	}
	b := capture(t, plan, blobs)
	check(t, os.RemoveAll(cache))

	apply := marked(t)
	check(t, apply.Restore(t.Context(), blobs, b))
	null := providers + "null/3.2.1/linux_amd64"
	if read(t, apply.Path(), null+"/provider") != large || read(t, apply.Path(), null+"/LICENSE") != "MPL" {
		t.Error("the provider differs")
	}
	delete(links, null)
	for name, want := range links {
		if got, err := os.Readlink(apply.Path() + "/" + name); got != want {
			t.Errorf("%s links to %q, %v", name, got, err)
		}
	}
}

func TestTooLarge(t *testing.T) {
	c := marked(t)
	for _, name := range []string{"a", "b"} {
		write(t, c.Path(), name, "")
		check(t, os.Truncate(c.Path()+"/"+name, maxBundleSize/2+1))
	}
	if _, err := c.Capture(t.Context(), nil); !errors.Is(err, errTooLarge) {
		t.Errorf("error = %v, want errTooLarge", err)
	}
}

type fullDisk struct{ Blobs }

func (fullDisk) Put(context.Context, io.Reader) (fsm.BlobID, error) { return "", unix.ENOSPC }

func TestCaptureReturnsTheStoresError(t *testing.T) {
	c := marked(t)
	write(t, c.Path(), "file", large[1:])
	if _, err := c.Capture(t.Context(), fullDisk{}); !errors.Is(err, unix.ENOSPC) {
		t.Errorf("error = %v, want ENOSPC", err)
	}
}

func TestRestoreDetectsCorruption(t *testing.T) {
	for i := range 2 {
		c, blobs := marked(t), new(memBlobs)
		write(t, c.Path(), "large", large)
		write(t, c.Path(), "small", "content")
		b := capture(t, c, blobs)
		data := blobs.get(b.Blobs()[i])
		data[len(data)-1100] ^= 1
		if err := marked(t).Restore(t.Context(), blobs, b); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("blob %d: error = %v", i, err)
		}
	}
}

func TestRestoredExecutablesRunAtOnce(t *testing.T) {
	plan, blobs := marked(t), new(memBlobs)
	check(t, os.WriteFile(plan.Path()+"/provider", []byte("#!/bin/sh\nexit 0\n"+large), 0o755))
	b := capture(t, plan, blobs)
	var runs errgroup.Group
	for range 8 {
		c := marked(t)
		runs.Go(func() error {
			for range 20 {
				if err := c.Restore(t.Context(), blobs, b); err != nil {
					return err
				}
				if err := exec.Command(c.Path() + "/provider").Run(); err != nil {
					return fmt.Errorf("run: %w", err)
				}
			}
			return nil
		})
	}
	check(t, runs.Wait())
}
