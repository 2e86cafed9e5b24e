package checkout

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatal(err, string(out))
	}
	return string(out)
}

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
		test := func(t *testing.T, handedOver bool) {
			a := pooledArea(t)
			old := claim(t, a, "old")
			check(t, old.Populate(t.Context(), m, o.source(first, "")))
			made, err := stampOf(filepath.Join(old.Path(), "kept"))
			check(t, err)
			check(t, old.MarkPopulated())
			if sh(t, old.Path(), c.run); handedOver {
				_, _ = old.CaptureFinal(t.Context(), &memBlobs{}) // it refuses some of these
			}
			if check(t, old.Release()); !handedOver {
				a.pool.cleaning.Wait()
				sh(t, a.pool.kept[0].Path(), c.whilePooled)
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
		}
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t, false) })
		if c.whilePooled == "" {
			t.Run(name+", handed over", func(t *testing.T) { test(t, true) })
		}
	}
}

// pooledArea has a pool for one checkout, however small.
func pooledArea(t *testing.T) *Area {
	t.Helper()
	a, err := OpenArea(tempDir(t), 1)
	check(t, err)
	a.pool.minIndex = 0
	t.Cleanup(a.Close)
	return a
}

func TestChangesAreFoundInDirectoriesThatWereListedBefore(t *testing.T) {
	o, m := newOrigin(t), newMirrors(t)
	src := o.source(o.commit("a/b/file", "1", "c/file", "1"), "")
	a := pooledArea(t)
	const list = `find * | sort; find * -type f -exec grep "" /dev/null {} + | sort` // unlike describe, it changes no stamp
	for _, script := range []string{"true", "true", "echo 2 > a/b/new", "true", "rm c/file", "true", "mv a/b a/d; mkdir a/b", "echo 2 > c/file", "true"} {
		used, restored, blobs := claim(t, a, "run"), claim(t, newArea(t), "restored"), &memBlobs{}
		check(t, used.Populate(t.Context(), m, src))
		check(t, restored.Populate(t.Context(), m, src))
		check(t, used.MarkPopulated())
		sh(t, used.Path(), script)
		if script != "true" {
			used.marked = nil // as after a restart
		}
		bundle, err := used.CaptureFinal(t.Context(), blobs)
		check(t, err)
		check(t, restored.Restore(t.Context(), blobs, bundle))
		if diff := cmp.Diff(sh(t, used.Path(), list), sh(t, restored.Path(), list)); diff != "" {
			t.Errorf("after %q, -left +restored:\n%s", script, diff)
		}
		check(t, used.Release())
	}
}

// Guarantee: Runs are contained.
func TestOpenFileDoesNotReachOtherCode(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the sandbox")
	}
	o, m := newOrigin(t), newMirrors(t)
	src := o.source(o.commit("main.tf", "1"), "")
	otherPull, otherCommit := src, o.source(o.commit("notes.md", "1"), "")
	otherPull.Pull.Number++
	for _, next := range []Source{otherPull, otherCommit} {
		a := pooledArea(t)
		first := claim(t, a, "first")
		check(t, first.Populate(t.Context(), m, src))
		kept, err := os.OpenFile(filepath.Join(first.Path(), "main.tf"), os.O_WRONLY, 0)
		check(t, err)
		defer kept.Close()
		check(t, first.Release())

		second := claim(t, a, "second")
		check(t, second.Populate(t.Context(), m, next))
		_, err = kept.WriteString("2")
		check(t, err)
		if got := read(t, second.Path(), "main.tf"); got != "1" {
			t.Errorf("%s at %s has %q", next.Pull, next.Head, got)
		}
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
