package checkout

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
)

func archiveOf(t tester, headers ...*tar.Header) []byte {
	t.Helper()
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, h := range headers {
		check(t, w.WriteHeader(h))
		_, err := w.Write(make([]byte, h.Size))
		check(t, err)
	}
	check(t, w.Close())
	return data.Bytes()
}

func manifestOf(t tester, changes ...change) []byte {
	headers := []*tar.Header{formatHeader(manifestFormat)}
	for _, c := range changes {
		headers = append(headers, c.header())
	}
	return archiveOf(t, headers...)
}

// The stored manifests never change: plans that were made with them must stay fit to apply.
func TestStoredBundlesRestore(t *testing.T) {
	for format := 1; format <= manifestFormat; format++ {
		blobs, c := new(memBlobs), marked(t)
		blobs.add([]byte(large))
		blobs.add([]byte(read(t, "testdata", "pack-2.tar")))
		manifest := blobs.add([]byte(read(t, "testdata", fmt.Sprintf("bundle-%d.tar", format))))
		write(t, c.Path(), "gone.tf", "")
		check(t, c.Restore(t.Context(), blobs, fsm.Bundle{Manifest: manifest}))
		want := map[string]string{
			".terraform":          "drwxr-x---",
			".terraform/link":     "-> provider",
			".terraform/provider": "-rwxr-xr-x " + string(blobID([]byte(large))),
			"default.tfplan":      "-rw------- " + string(blobID([]byte("a plan"))),
		}
		if diff := cmp.Diff(want, describe(t, c.Path())); diff != "" {
			t.Errorf("format %d (-want +got):\n%s", format, diff)
		}
	}
}

func TestBadManifestsAreRefused(t *testing.T) {
	blobs := new(memBlobs)
	part := blobs.add([]byte("12345"))
	for _, tc := range []struct {
		manifest []byte
		want     string
	}{
		{[]byte("junk"), "read manifest"},
		{archiveOf(t), "read manifest"},
		{archiveOf(t, change{name: "a"}.header()), "does not give its format"},
		{archiveOf(t, formatHeader(manifestFormat+1)), "upgrade this node"},
		{archiveOf(t, formatHeader(1), &tar.Header{Typeflag: tar.TypeLink, Name: "a", Linkname: "../lock"}), "unknown type"},
		{manifestOf(t, change{name: "../lock"}), "not a path"},
		{manifestOf(t, change{name: t.TempDir() + "/a"}), "not a path"},
		{manifestOf(t, change{name: "a/../.git/config"}), "not a path"},
		{manifestOf(t, change{name: ".git/config"}), "not a path"},
		{manifestOf(t, change{name: ".", kind: remove}), "not a path"},
		{manifestOf(t, change{name: "a", part: "../key"}), "malformed"},
		{manifestOf(t, change{name: "a", part: part, size: -1}), "malformed"},
		{manifestOf(t, change{name: "a", part: part, size: 4}), "not the 4 bytes"},
		{manifestOf(t, change{name: "a", part: part, size: 6}), "not the 6 bytes"},
		{manifestOf(t, change{name: "a", part: part, size: 1<<63 - 1}), "4 GiB"},
		{manifestOf(t, change{name: "a", part: blobID(nil)}), "does not exist"},
		{manifestOf(t, change{name: "a", size: 600})[:2000], "unexpected EOF"},
	} {
		err := marked(t).Restore(t.Context(), blobs, fsm.Bundle{Manifest: blobs.add(tc.manifest)})
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("error = %v, want one with %q", err, tc.want)
		}
	}
}

func TestRestoreFollowsNoLink(t *testing.T) {
	outside, blobs := t.TempDir(), new(memBlobs)
	write(t, outside, "file", "untouched")
	check(t, os.Chmod(outside+"/file", 0o600))
	want := describe(t, outside)["file"]

	for _, target := range []string{outside, outside + "/file", "..", ".git"} {
		for _, through := range []change{
			{name: "link", size: 3},
			{name: "link", kind: putDir},
			{name: "link/file", size: 3},
			{name: "link/file", kind: remove},
			{name: "link/lock", kind: remove},
		} {
			c := marked(t)
			write(t, c.Path(), ".git/file", "untouched")
			manifest := manifestOf(t,
				change{name: "link", kind: putDir}, change{name: "link", kind: putLink, target: target}, through)
			check(t, c.Restore(t.Context(), blobs, fsm.Bundle{Manifest: blobs.add(manifest)}))

			if diff := cmp.Diff(map[string]string{"file": want}, describe(t, outside)); diff != "" {
				t.Errorf("%+v through %s: %s", through, target, diff)
			}
			if read(t, c.Path(), ".git/file") != "untouched" || !exists(c.dir.lockPath()) || exists(c.Path()+"/../file") {
				t.Errorf("%+v went through %s", through, target)
			}
		}
	}
}

func FuzzReadManifest(f *testing.F) {
	f.Add(manifestOf(f,
		change{name: "gone", kind: remove},
		change{name: "a", kind: putDir, perm: 0o755},
		change{name: "a/small", size: 3, perm: 0o644},
		change{name: "a/large\xff", size: partSize, part: blobID(nil)},
		change{name: "link", kind: putLink, target: "a"},
	))
	f.Fuzz(func(t *testing.T, manifest []byte) {
		var total int64
		_ = readManifest(bytes.NewReader(manifest), nil, func(c change, _ io.Reader) error {
			path := filepath.Join("/repo", c.name)
			if total += c.size; c.size < 0 || total < 0 || total > maxBundleSize || c.perm&^0o777 != 0 ||
				path != "/repo/"+c.name || strings.HasPrefix(path+"/", "/repo/.git/") {
				t.Fatalf("accepted %+v", c)
			}
			return nil
		})
	})
}
