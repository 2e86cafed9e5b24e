package checkout

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/atoll/atoll/fsm"
)

// handOver leaves c to a child process, and returns what ends that process.
func handOver(t *testing.T, c *Checkout) (end func()) {
	t.Helper()
	child := exec.Command("cat")
	child.ExtraFiles = []*os.File{c.LockFile()}
	stdin, err := child.StdinPipe()
	check(t, err)
	check(t, child.Start())
	c.Detach()
	end = func() {
		_ = stdin.Close()
		_ = child.Wait()
	}
	t.Cleanup(end)
	return end
}

// briefly returns a context with a short deadline, for a call that is expected
// to block.
func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left := describe(t, dir); len(left) > 0 {
		t.Errorf("%s holds %v", dir, left)
	}
}

func TestCheckoutDirNames(t *testing.T) {
	if got := dirName(testPull, testProject); !strings.HasPrefix(got, "infra_7_live-db_default_") {
		t.Errorf("name = %s", got)
	}
	text := rapid.OneOf(rapid.StringMatching(`[aA./_~]{0,2}`), rapid.StringN(0, 300, -1))
	project := rapid.Custom(func(t *rapid.T) fsm.Project {
		return fsm.Project{Dir: text.Draw(t, "dir"), Workspace: text.Draw(t, "workspace"), Name: text.Draw(t, "name")}
	})
	rapid.Check(t, func(t *rapid.T) {
		p, q := project.Draw(t, "p"), project.Draw(t, "q")
		name := dirName(testPull, p)
		if !dirPattern.MatchString(name) || len(name) > 140 || (name == dirName(testPull, q)) != (p == q) {
			t.Fatalf("name = %s", name)
		}
	})
}

// Directories are not locks.
func TestClaimWipesLeftovers(t *testing.T) {
	a := newArea(t)
	dead := claim(t, a, "a long token")
	write(t, dead.Path(), "sealed/file", "")
	write(t, dead.Path(), "../beside", "")
	for _, name := range []string{"sealed", "../lock", ".", ".."} {
		check(t, os.Chmod(filepath.Join(dead.Path(), name), 0o500))
	}
	dead.Detach()

	c := claim(t, a, "next")
	if c.Path() != dead.Path() || exists(c.Path()+"/../beside") || read(t, c.Path(), "../lock") != "next" {
		t.Errorf("claimed %s: %v", c.Path(), describe(t, a.dir))
	}
	wantEmpty(t, c.Path())
	check(t, dead.Release())
	if !exists(c.Path()) {
		t.Error("Release after Detach removed another run's checkout")
	}
	check(t, c.Release())
	wantEmpty(t, a.dir)

	write(t, c.dir.dir(), "", "a file where the directory should be")
	check(t, claim(t, a, "last").Release())
	wantEmpty(t, a.dir)
}

func TestClaimSkipsCheckoutsInUse(t *testing.T) {
	a := newArea(t)
	held, protected := claim(t, a, "held"), claim(t, a, "protected")
	handOver(t, held)
	check(t, protected.Protect())
	protected.Detach()
	if got, want := claim(t, a, "next").dir, held.dir+"~3"; got != want {
		t.Errorf("claimed %s, want %s", got, want)
	}
}

func TestClaimPathWaitsForTheHolder(t *testing.T) {
	a := newArea(t)
	held := claim(t, a, "plan")
	end := handOver(t, held)
	if _, err := a.ClaimPath(briefly(t), held.Path(), "apply"); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("error = %v", err)
	}
	end()
	c, err := a.ClaimPath(t.Context(), held.Path(), "apply")
	check(t, err)
	check(t, c.Release())

	name := filepath.Base(held.dir.dir())
	for _, path := range []string{"", a.dir, held.dir.dir(), a.dir + "/mine/repo", a.dir + "/../" + name + "/repo", t.TempDir() + "/" + name + "/repo"} {
		if _, err := a.ClaimPath(t.Context(), path, "apply"); err == nil {
			t.Errorf("claimed %q", path)
		}
	}
}

func TestOneHolderAtATime(t *testing.T) {
	a := newArea(t)
	first := claim(t, a, "first")
	check(t, first.Release())
	var (
		holders atomic.Int32
		nodes   errgroup.Group
	)
	for range 4 {
		nodes.Go(func() error {
			for range 50 {
				c, err := a.ClaimPath(t.Context(), first.Path(), "run")
				if err != nil {
					return err
				}
				if holders.Add(1) != 1 {
					t.Error("two holders")
				}
				err = os.Mkdir(c.Path()+"/mine", 0o755)
				holders.Add(-1)
				if err := errors.Join(err, c.Release(), a.Sweep(0)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, nodes.Wait())
	wantEmpty(t, a.dir)
}

// Runs outlive leaders.
func TestReclaim(t *testing.T) {
	a := newArea(t)
	before := claim(t, a, "run")
	write(t, before.Path(), "plan", "kept")
	end := handOver(t, before)

	if _, err := a.Reclaim(t.Context(), before.Path(), "other"); !errors.Is(err, ErrLost) {
		t.Errorf("another token: %v", err)
	}
	if _, err := a.Reclaim(briefly(t), before.Path(), "run"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while the child runs: %v", err)
	}
	end()
	c, err := a.Reclaim(t.Context(), before.Path(), "run")
	check(t, err)
	read(t, c.Path(), "plan")
	check(t, c.Release())

	if _, err := a.Reclaim(t.Context(), before.Path(), "run"); !errors.Is(err, ErrLost) {
		t.Errorf("after Release: %v", err)
	}
	wantEmpty(t, a.dir)
}

func TestSweepArea(t *testing.T) {
	a := newArea(t)
	held, protected, dead := claim(t, a, "held"), claim(t, a, "protected"), claim(t, a, "dead")
	check(t, protected.Protect())
	protected.Detach()
	dead.Detach()
	write(t, a.dir, "not-ours/file", "")

	check(t, a.Sweep(time.Hour))
	if !exists(dead.Path()) {
		t.Error("swept a recent leftover")
	}
	check(t, a.Sweep(0))
	if exists(dead.dir.dir()) || !exists(held.Path()) || !exists(protected.Path()) || !exists(a.dir+"/not-ours/file") {
		t.Errorf("left %v", describe(t, a.dir))
	}
}

// State is never thrown away.
func TestStoreStateFiles(t *testing.T) {
	const state = `{"version":4,"terraform_version":"1.11.5","serial":1,"lineage":"0a1b","outputs":{}}`
	a, blobs := newArea(t), new(memBlobs)
	before := claim(t, a, "apply")
	for _, name := range []string{"same.tfstate", "changed.tfstate", "emptied.tfstate"} {
		write(t, before.Path(), name, "old")
	}
	check(t, before.Mark())
	check(t, before.Protect())
	for name, content := range map[string]string{
		"same.tfstate": "old", "changed.tfstate": "new", "emptied.tfstate": "",
		"a/errored.tfstate": "errored", "a/.terraform/terraform.tfstate": "backend", "a/terraform.tfstate.backup": "older",
		"a/terraform.tfstate.d/qa/terraform.tfstate": "qa",
		"a/prod.json": state, "a/prod.json.backup": state, "a/other.json": `{"serial": 1}`,
	} {
		write(t, before.Path(), name, content)
	}
	check(t, os.Chmod(before.Path()+"/a/errored.tfstate", 0))
	check(t, os.Chmod(before.Path()+"/a", 0))
	before.Detach()

	// Another apply needs the path before this one's node is back.
	next, err := a.ClaimPath(t.Context(), before.Path(), "next")
	check(t, err)
	defer next.Detach()
	wantEmpty(t, next.Path())
	check(t, a.Sweep(0))
	c, err := a.Reclaim(t.Context(), before.Path(), "apply")
	check(t, err)

	expectStored := func(want map[string]string) {
		t.Helper()
		saved, err := c.StoreStateFiles(t.Context(), blobs)
		check(t, err)
		got := map[string]string{}
		for _, state := range saved {
			got[state.Path] = string(blobs.get(state.Blob))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	want := map[string]string{"changed.tfstate": "new", "a/errored.tfstate": "errored", "a/terraform.tfstate.d/qa/terraform.tfstate": "qa", "a/prod.json": state}
	expectStored(want)

	check(t, os.Truncate(c.dir.baselinePath(), 20))
	want["same.tfstate"] = "old"
	expectStored(want)

	check(t, errors.Join(c.Release(), next.Release()))
	wantEmpty(t, a.dir)
}
