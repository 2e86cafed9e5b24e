package checkout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestMergeIsUsableInAnotherMirror(t *testing.T) {
	o := newOrigin(t)
	fork := o.commit("shared.tf", "1\n2\n3\n4\n5\n")
	base := o.commit("shared.tf", "base\n2\n3\n4\n5\n")
	later := o.commit("shared.tf", "base\n2\n3\n4\nlater\n")
	o.git("checkout", "--detach", string(fork))
	head := o.commit("shared.tf", "1\n2\n3\n4\nhead\n")

	src := o.source(head, base)
	src.Blobs, src.HeadBranch = &memBlobs{}, "feature/é"
	var err error
	src.Merge, err = newMirrors(t).Merge(t.Context(), src)
	check(t, err)

	src.Base = later
	c := claim(t, newArea(t), "run")
	check(t, c.Populate(t.Context(), newMirrors(t), src))
	got := read(t, c.Path(), "shared.tf") + gitIn(t, c.Path(), "rev-parse", "HEAD^2", "origin/feature/é", "origin/main") + gitIn(t, c.Path(), "branch")
	if want := "base\n2\n3\n4\nhead\n" + string(head+"\n"+head+"\n"+base) + "* main"; got != want {
		t.Errorf("the checkout has\n%s\nwant\n%s", got, want)
	}
	if _, err := newMirrors(t).Merge(t.Context(), src); !errors.Is(err, ErrConflict) || !strings.Contains(err.Error(), "in shared.tf") {
		t.Errorf("a conflict: %v", err)
	}
}

func TestCommitAndCheckoutReadAlike(t *testing.T) {
	o := newOrigin(t)
	for link, target := range map[string]string{"inside": "a b/é.tf", "outside": "/etc/hostname", "up": "..", "dangling": "nothing"} {
		check(t, os.Symlink(target, filepath.Join(o.dir, link)))
	}
	src := o.source(o.commit("a b/é.tf", "text", "large", "123456", "empty", "", ".gitignore", "*.log"), "")
	m, c := newMirrors(t), claim(t, newArea(t), "run")
	check(t, c.Populate(t.Context(), m, src))
	reader := m.Reader(t.Context(), src)
	defer reader.Close()

	for _, read := range []func(string, int64) ([]byte, error){reader.Read, c.Read} {
		for _, name := range []string{"outside", "dangling", "a b", "no such 7", "up/x", "line\nbreak"} {
			if data, err := read(name, 5); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%q = %q, %v; want it missing", name, data, err)
			}
		}
		if _, err := read("large", 5); err == nil || !strings.Contains(err.Error(), "over the limit") {
			t.Errorf("large: %v", err)
		}
		for name, want := range map[string]string{"a b/é.tf": "text", "inside": "text", "empty": ""} {
			if data, err := read(name, 5); err != nil || string(data) != want {
				t.Errorf("%q = %q, %v; want %q", name, data, err, want)
			}
		}
	}
	if !c.HasDir("a b") || c.HasDir("up") || c.HasDir("large") {
		t.Error("HasDir takes a file or a way out for a directory, or misses one")
	}
	write(t, c.Path(), "out/cdk.tf.json", "{}")
	write(t, c.Path(), "out/cdk.log", "")
	untracked, err := c.Untracked(t.Context())
	check(t, err)
	if diff := cmp.Diff([]string{"out/cdk.tf.json"}, untracked); diff != "" {
		t.Error(diff)
	}
}
