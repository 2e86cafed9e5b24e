package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Directories are not locks: a recycled checkout is the same as a new one.
func TestRecycledCheckoutIsAsNew(t *testing.T) {
	o, m := newOrigin(t), newMirrors(t)
	first := o.commit("kept", "1\n", "edited", "1\n", "dir/a", "1", "gone/b", "1", "turns/dir", "1", ".gitignore", "*.log")
	o.git("rm", "-r", "gone", "turns")
	second := o.commit("edited", "2\n", "turns", "a file", "new/c", "2")
	crlf := o.commit(".gitattributes", "kept eol=crlf\n")

	for name, c := range map[string]struct {
		run, whilePooled string
		attributes       bool
		reused           bool
	}{
		"nothing":           {run: "true", reused: true},
		"strays":            {run: "mkdir -p x/.git gone/y; touch x/.git/HEAD a.log gone/y/z; mkfifo pipe; chmod 0 x", reused: true},
		"a hidden edit":     {run: "cp -p dir/a ref; printf 2 > dir/a; touch -r ref dir/a; git update-index --assume-unchanged dir/a", reused: true},
		"links and modes":   {run: "rm -r dir; ln -s /tmp dir; chmod +x edited; chmod 500 gone", reused: true},
		"git's own files":   {run: "mkdir .git/hooks; git config core.autocrlf true; git rm -q dir/a; rm .git/HEAD", reused: true},
		"a rewritten index": {run: "cp .git/index i; GIT_INDEX_FILE=i git rm -q --cached gone/b; cat i > .git/index", reused: true},
		"a later stray":     {run: "true", whilePooled: "touch stray.tf; rm dir/a", reused: true},
		"a read-only root":  {run: "chmod 500 ."},
		"a lost record":     {run: "true", whilePooled: "echo torn > ../pristine"},
		"other attributes":  {run: "true", attributes: true},
	} {
		t.Run(name, func(t *testing.T) {
			a, err := OpenArea(tempDir(t), 1)
			check(t, err)
			a.pool.minIndex = 0
			defer a.Close()
			sh := func(dir, script string) {
				cmd := exec.Command("sh", "-ec", script)
				cmd.Dir = dir
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatal(err, string(out))
				}
			}
			old := claim(t, a, "old")
			check(t, old.Populate(t.Context(), m, o.source(first, "")))
			made, err := stampOf(filepath.Join(old.Path(), "kept"))
			check(t, err)
			sh(old.Path(), c.run)
			check(t, old.Release())
			if a.pool.cleaning.Wait(); c.whilePooled != "" {
				sh(a.pool.kept[0].Path(), c.whilePooled)
			}

			src := o.source(second, "")
			if c.attributes {
				src.Head = crlf
			}
			recycled, fresh := claim(t, a, "new"), claim(t, newArea(t), "fresh")
			check(t, recycled.Populate(t.Context(), m, src))
			check(t, fresh.Populate(t.Context(), m, src))
			if now, _ := stampOf(filepath.Join(recycled.Path(), "kept")); (now == made) != c.reused {
				t.Errorf("an unchanged file was reused: %t, want %t", now == made, c.reused)
			}
			if diff := cmp.Diff(describe(t, fresh.Path()), describe(t, recycled.Path())); diff != "" {
				t.Errorf("-new +recycled:\n%s", diff)
			}
			if status := gitIn(t, recycled.Path(), "status", "--porcelain", "--ignored"); status != "" {
				t.Errorf("git status says %q", status)
			}
		})
	}
}

func TestPoolIsBounded(t *testing.T) {
	o, m := newOrigin(t), newMirrors(t)
	src := o.source(o.commit("a", "1"), "")
	a, err := OpenArea(tempDir(t), 2)
	check(t, err)
	a.pool.minIndex = 0
	var all []*Checkout
	for range 4 {
		all = append(all, claim(t, a, "run"))
		check(t, all[len(all)-1].Populate(t.Context(), m, src))
	}
	for _, c := range all {
		check(t, c.Release())
	}
	count := func(want int) {
		t.Helper()
		a.pool.cleaning.Wait()
		if entries, _ := os.ReadDir(a.dir); len(entries) != want {
			t.Errorf("the work dir holds %v, want %d", entries, want)
		}
	}
	check(t, a.Sweep(0))
	count(2)
	a.Close()
	check(t, a.Sweep(0))
	count(0)
}
