package checkout

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/atoll/atoll/fsm"
)

func TestDiff(t *testing.T) {
	const odd = "odd \"é\"\n\tname.tf"
	o := newOrigin(t)
	fork := o.commit("kept.tf", "1", "old/moved.tf", "2", "deleted.tf", "3")
	base := o.commit("later.tf", "4")
	o.git("checkout", "--detach", string(fork))
	o.git("mv", "old", "new")
	o.git("rm", "deleted.tf")
	check(t, os.Symlink("kept.tf", filepath.Join(o.dir, "link")))
	check(t, os.Mkdir(filepath.Join(o.dir, "sub"), 0o755))
	o.git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",sub")
	head := o.commit(odd, "5")

	m := newMirrors(t)
	got, err := m.Diff(t.Context(), o.source(head, base))
	check(t, err)
	want := Diff{
		Files:       []string{"kept.tf", "link", "new/moved.tf", odd},
		Links:       map[string]string{"link": "kept.tf"},
		Fork:        fork,
		Changed:     []string{"deleted.tf", "link", "new/moved.tf", odd, "old/moved.tf", "sub"},
		BaseChanged: []string{"later.tf"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	got, err = m.Diff(t.Context(), o.source(head, ""))
	check(t, err)
	if diff := cmp.Diff(Diff{Files: want.Files, Links: want.Links}, got); diff != "" {
		t.Error(diff)
	}

	o.git("checkout", "--orphan", "unrelated")
	if _, err := m.Diff(t.Context(), o.source(o.commit(), base)); err == nil || !strings.Contains(err.Error(), "no history in common") {
		t.Errorf("unrelated histories: %v", err)
	}
	if _, err := m.Diff(t.Context(), o.source("--help", "")); err == nil || !strings.Contains(err.Error(), "not a full commit id") {
		t.Errorf("bad commit: %v", err)
	}
}

func TestPopulate(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			o := newOrigin(t, "--object-format="+format)
			check(t, os.Symlink("a/main.tf", filepath.Join(o.dir, "link")))
			head := o.commit("a/main.tf", "one\ntwo\n", ".gitattributes", "*.tf text filter=shout\n")
			o.commit("newer.tf", "")

			home := t.TempDir()
			write(t, home, ".gitconfig", "[core]\nautocrlf=true\nsymlinks=false\nhooksPath="+home+"\n[filter \"shout\"]\nsmudge=tr a-z A-Z\n")
			write(t, home, ".config/git/attributes", "* eol=crlf\n")
			check(t, os.WriteFile(filepath.Join(home, "reference-transaction"), []byte("#!/bin/sh\nexit 1\n"), 0o755))
			t.Setenv("HOME", home)
			for _, name := range []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"} {
				t.Setenv(name, filepath.Join(home, "missing", name))
			}

			c := claim(t, newArea(t), "run")
			check(t, c.Populate(t.Context(), newMirrors(t), o.source(head, "")))
			if got := read(t, c.Path(), "link"); got != "one\ntwo\n" {
				t.Errorf("content = %q", got)
			}
			want := fmt.Sprintf("# branch.oid %s\n# branch.head (detached)", head)
			if got := gitIn(t, c.Path(), "status", "--porcelain=v2", "--branch"); got != want {
				t.Errorf("status = %q, want %q", got, want)
			}
			if got := gitIn(t, c.Path(), "remote", "get-url", "origin"); got != o.url {
				t.Errorf("origin = %q", got)
			}
		})
	}
}

// Directories are not locks.
func TestDamagedMirrorsAreRepaired(t *testing.T) {
	eachPack := func(t *testing.T, dir, pattern string, damage func(data []byte) []byte) {
		paths, err := filepath.Glob(filepath.Join(dir, "objects/pack", pattern))
		if err != nil || len(paths) == 0 {
			t.Fatal("no packs:", err)
		}
		for _, path := range paths {
			data := damage([]byte(read(t, path, "")))
			check(t, os.Remove(path))
			check(t, os.WriteFile(path, data, 0o444))
		}
	}
	type damage func(t *testing.T, dir string, old, next fsm.Commit)
	for name, damage := range map[string]damage{
		"stale locks": func(t *testing.T, dir string, _, next fsm.Commit) {
			for _, name := range []string{pinPrefix + string(next), "packed-refs", "config", "shallow"} {
				write(t, dir, name+".lock", "")
			}
		},
		"read-only": func(t *testing.T, dir string, _, _ fsm.Commit) {
			for _, name := range []string{"objects/pack", pinPrefix, "."} {
				check(t, os.Chmod(filepath.Join(dir, name), 0o500))
			}
		},
		"torn pin":    func(t *testing.T, dir string, old, _ fsm.Commit) { write(t, dir, pinPrefix+string(old), "") },
		"torn HEAD":   func(t *testing.T, dir string, _, _ fsm.Commit) { write(t, dir, "HEAD", "") },
		"torn config": func(t *testing.T, dir string, _, _ fsm.Commit) { write(t, dir, "config", "[co") },
		"torn refs":   func(t *testing.T, dir string, _, _ fsm.Commit) { write(t, dir, "packed-refs", "\x00\x00") },
		"no objects": func(t *testing.T, dir string, _, _ fsm.Commit) {
			check(t, os.RemoveAll(filepath.Join(dir, "objects")))
		},
		"a file": func(t *testing.T, dir string, _, _ fsm.Commit) {
			check(t, os.RemoveAll(dir))
			write(t, dir, "", "junk")
		},
		"short pack": func(t *testing.T, dir string, _, _ fsm.Commit) {
			eachPack(t, dir, "*.pack", func(data []byte) []byte { return data[:len(data)/2] })
		},
		"empty index": func(t *testing.T, dir string, _, _ fsm.Commit) {
			eachPack(t, dir, "*.idx", func([]byte) []byte { return nil })
		},
		"corrupt blob": func(t *testing.T, dir string, _, _ fsm.Commit) {
			eachPack(t, dir, "*.pack", func(data []byte) []byte {
				copy(data[len(data)-40:], bytes.Repeat([]byte{0xff}, 8))
				return data
			})
		},
	} {
		for _, first := range []string{"fetch", "read"} {
			t.Run(name+"/"+first, func(t *testing.T) {
				content := strings.Repeat("resource \"terraform_data\" \"a\" {}\n", 50)
				o, m, a := newOrigin(t), newMirrors(t), newArea(t)
				serve(t, o, nil)
				old := o.commit("main.tf", content)
				_, err := m.Diff(t.Context(), o.source(old, ""))
				check(t, err)
				next := o.commit("main.tf", content+"# more\n")
				damage(t, mirrorDir(m), old, next)

				order := []fsm.Commit{next, old}
				if first == "read" {
					order = []fsm.Commit{old, next}
				}
				for _, commit := range order {
					var runs errgroup.Group
					for range 3 {
						c := claim(t, a, "run")
						runs.Go(func() error {
							if err := c.Populate(t.Context(), m, o.source(commit, "")); err != nil {
								return err
							}
							_, err := os.Stat(filepath.Join(c.Path(), "main.tf"))
							return err
						})
					}
					check(t, runs.Wait())
				}
			})
		}
	}
}

func TestHalfFinishedFetchIsCompleted(t *testing.T) {
	o, m := newOrigin(t), newMirrors(t)
	_, err := m.Diff(t.Context(), o.source(o.commit("a.tf", "1"), ""))
	check(t, err)
	head := o.commit("a.tf", "2")
	object := filepath.Join("objects", string(head[:2]), string(head[2:]))
	write(t, mirrorDir(m), object, read(t, o.dir, ".git/"+object))

	c := claim(t, newArea(t), "run")
	check(t, c.Populate(t.Context(), m, o.source(head, "")))
	if got := read(t, c.Path(), "a.tf"); got != "2" {
		t.Errorf("content = %q", got)
	}
}

func TestPinsAreBounded(t *testing.T) {
	o, m := newOrigin(t), newMirrors(t)
	r, done := m.use(mirrorName(testPull.Repo))
	defer done()
	head := o.commit("a.tf", "1")
	check(t, r.ensure(t.Context(), o.source(head, "")))
	for i := range maxPins + 10 {
		commit := fmt.Sprintf("%040x", i)
		write(t, r.dir, pinPrefix+commit, commit+"\n")
		check(t, os.Chtimes(r.pinPath(fsm.Commit(commit)), time.Time{}, time.Now().Add(-time.Hour)))
	}
	check(t, r.tidyLocked())
	if n := len(r.pins()); n != maxPins || !r.pinned(head) {
		t.Errorf("%d pins; the last used is kept: %v", n, r.pinned(head))
	}
}

func TestSweepMirrors(t *testing.T) {
	o, m := newOrigin(t), newMirrors(t)
	var head fsm.Commit
	for i := range 22 {
		head = o.commit("a.tf", fmt.Sprint(i))
		_, err := m.Diff(t.Context(), o.source(head, ""))
		check(t, err)
	}
	c := claim(t, newArea(t), "run")
	check(t, c.Populate(t.Context(), m, o.source(head, "")))

	check(t, m.Sweep(t.Context(), 0))
	gitIn(t, c.Path(), "log", "--patch")
	if packs, _ := filepath.Glob(mirrorDir(m) + "/objects/pack/*.pack"); len(packs) != 1 {
		t.Errorf("%d packs after a collection", len(packs))
	}

	check(t, c.Release())
	check(t, m.Sweep(t.Context(), time.Hour))
	if !exists(filepath.Join(mirrorDir(m), pinPrefix, string(head))) {
		t.Fatal("a mirror in recent use lost its pin")
	}
	write(t, m.dir, "half-removed"+trashSuffix+"/HEAD", "")
	check(t, m.Sweep(t.Context(), 0))
	if left := describe(t, m.dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
