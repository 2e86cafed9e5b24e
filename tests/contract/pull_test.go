package contract

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin/model"
)

func get(t *testing.T, f forge.Forge, p pull) forge.Pull {
	t.Helper()
	got, err := f.Pull(t.Context(), p.ID())
	must(t, err)
	equal(t, "id", got.ID, p.ID())
	return got
}

func checkPull(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f, p := d.Connect(t, atollsOwn), r.OpenPull(t, "feature/vpc", change)
	want := fsm.PullState{
		Open: true, Author: d.Author().Name, URL: p.Link(), Head: fsm.Commit(p.Head(t)), HeadBranch: "feature/vpc", Title: "feature/vpc",
		Base: fsm.Commit(r.Tip(t, model.MainBranch)), BaseBranch: model.MainBranch,
	}
	expect := func(when string) forge.Pull {
		t.Helper()
		got := get(t, f, p)
		equal(t, when, got.State, want)
		return got
	}
	expect("opened by a person")

	want.Base, want.BaseBranch = fsm.Commit(r.Push(t, "release", map[string]string{"c": "1"})), "release"
	before := nextSecond(t)
	p.Retarget(t, "release")
	if got := expect("retargeted"); got.Updated.Before(before) || got.Now.Before(before) {
		t.Errorf("retargeted after %v, but updated at %v by a clock that says %v", before, got.Updated, got.Now)
	}

	p.Label(t, "urgent")
	equal(t, "labels", get(t, f, p).Labels, []string{"urgent"})
	for _, draft := range []bool{true, false} {
		p.SetDraft(t, draft)
		equal(t, "draft", get(t, f, p).Draft, draft)
	}

	p.Close(t)
	want.Open = false
	expect("closed")

	p.Reopen(t)
	p.Merge(t)
	want.Merged, want.Base = true, get(t, f, p).State.Base
	expect("merged")
}

func checkOpenPulls(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f, reader := d.Connect(t, atollsOwn), newMember(t, d, r, "reader", model.Read)
	r.OpenPull(t, "closed", change).Close(t)
	// The fork's branch has the name of one of the repository's own.
	fork := r.OpenForkPull(t, reader, "own", change)
	open := []pull{fork, r.OpenPull(t, "own", change), r.OpenPull(t, "third", change)}

	listed, now, err := f.OpenPulls(t.Context(), r.ID())
	must(t, err)
	wantRecent(t, "the forge's clock", now)
	if len(listed) != len(open) {
		t.Fatalf("listed %+v, want %d", listed, len(open))
	}
	for i, p := range open {
		state := get(t, f, p).State
		equal(t, "head", state.Head, fsm.Commit(p.Head(t)))
		equal(t, "is a fork", state.Fork, i == 0)
		equal(t, "names the fork", strings.HasPrefix(state.HeadRepo, reader.Name+"/"), i == 0 && !d.Traits().HidesForks)
		if d.Traits().ListsNoBase {
			state.Base = ""
		}
		equal(t, "listed id", listed[i].ID, p.ID())
		equal(t, "listed state", listed[i].State, state)
	}

	fork.DeleteFork(t)
	equal(t, "is a fork, once that is deleted", get(t, f, fork).State.Fork, true)
}

func checkMergedSince(t *testing.T, d driver) {
	r, f := d.NewRepo(t), d.Connect(t, atollsOwn)
	open := func(name string) pull { return r.OpenPull(t, name, map[string]string{name + ".tf": "# new\n"}) }
	late, early, before := open("late"), open("early"), get(t, f, open("still-open")).State.Base
	early.Merge(t)
	since := nextSecond(t)
	late.Merge(t)

	merged, err := f.MergedSince(t.Context(), r.ID(), since)
	must(t, err)
	equal(t, "merged", merged, []fsm.PullID{late.ID()})
	first, last := get(t, f, early), get(t, f, late)
	equal(t, "who merged", last.Merge.By, d.Author().Name)
	equal(t, "the order of the merges", first.Merge.At.Before(last.Merge.At), true)
	if first.Merge.Commit == "" || first.Merge.Commit == before || first.Merge.Commit == last.Merge.Commit {
		t.Errorf("the merges made %q and %q, on top of %q", first.Merge.Commit, last.Merge.Commit, before)
	}
}

func checkGone(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f, stranger := d.Connect(t, atollsOwn), d.Connect(t, outsider)
	expect := func(f forge.Forge, id fsm.PullID, want forge.Fault) {
		t.Helper()
		wantFault(t, errorOf(f.Pull(t.Context(), id)), want)
		wantFault(t, errorOf(f.OwnComments(t.Context(), id)), want)
		wantFault(t, errorOf(f.PostComment(t.Context(), id, "text")), want)
	}
	// An adapter may take its time to be sure.
	never := fsm.PullID{Repo: r.ID(), Number: 7}
	harness.Eventually(t, "a pull request that never was to be gone", func() bool {
		return forge.Is(errorOf(f.Pull(t.Context(), never)), forge.Gone)
	})
	expect(f, never, forge.Gone)

	id := r.OpenPull(t, "topic", change).ID()
	expect(stranger, id, forge.Refused)
	wantFault(t, stranger.DeleteComment(t.Context(), id, 1), forge.Refused)
	wantFault(t, errorOf(stranger.CanWrite(t.Context(), id.Repo, d.Author().Name, fsm.AccessWrite)), forge.Refused)
	_, _, err := stranger.OpenPulls(t.Context(), id.Repo)
	wantFault(t, err, forge.Refused)

	r.Rename(t, "renamed")
	expect(f, id, forge.Gone)
	_, _, err = d.Connect(t, atollsOwn).OpenPulls(t.Context(), id.Repo)
	wantFault(t, err, forge.Gone)
}

func checkChangedSince(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f := d.Connect(t, atollsOwn)
	r.Push(t, "release", again)
	// discuss fills more than a page with entries that change nothing.
	discuss := func(p pull, label string) {
		p.Label(t, label)
		p.Retitle(t, "new")
		p.Comment(t, "looks good")
	}
	cases := []struct {
		name    string
		act     func(pull)
		changed bool
	}{
		{"pushed", func(p pull) { discuss(p, "one"); p.Push(t, again) }, true},
		{"retargeted", func(p pull) { p.Retarget(t, "release") }, true},
		{"reopened", func(p pull) { p.Close(t); p.Reopen(t) }, true},
		{"discussed", func(p pull) { discuss(p, "two") }, false},
	}
	var pulls []pull
	for _, c := range cases {
		pulls = append(pulls, r.OpenPull(t, c.name, change))
	}
	since := nextSecond(t)
	for i, c := range cases {
		c.act(pulls[i])
		// A forge may record a push a moment after it.
		harness.Eventually(t, "the right verdict on "+c.name, func() bool {
			changed, err := f.ChangedSince(t.Context(), pulls[i].ID(), since)
			must(t, err)
			return changed == c.changed
		})
	}
}

// git runs git in dir, with remote in place of the argument "REMOTE".
func git(t *testing.T, dir string, remote forge.Remote, args ...string) (string, error) {
	t.Helper()
	from, err := url.Parse(remote.URL)
	must(t, err)
	from.User = url.UserPassword(remote.User, remote.Password)
	cmd := exec.CommandContext(t.Context(), "git")
	for _, arg := range args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "REMOTE", from.String()))
	}
	cmd.Dir, cmd.Env = dir, append(model.GitEnv(), "GIT_TERMINAL_PROMPT=0")
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func checkRemote(t *testing.T, d driver) {
	r, dir := d.NewRepo(t), t.TempDir()
	f, p := d.Connect(t, atollsOwn), r.OpenForkPull(t, newMember(t, d, r, "reader", model.Read), "topic", change)
	older, head := p.Head(t), p.Push(t, again)
	remote, err := f.Remote(t.Context(), r.ID())
	must(t, err)
	run := func(args ...string) string {
		t.Helper()
		out, err := git(t, dir, remote, args...)
		if err != nil {
			t.Fatalf("git %v: %v: %s", args, err, out)
		}
		return out
	}
	harness.Eventually(t, "the head ref to follow", func() bool {
		return strings.HasPrefix(run("ls-remote", "REMOTE", f.HeadRef(p.ID().Number)), head)
	})
	run("init", "--quiet", "--bare")
	run("fetch", "REMOTE", older) // by id, although no ref points at it
	equal(t, "content", run("show", older+":main.tf"), "# changed")

	if out, err := git(t, dir, remote, "push", "--force", "REMOTE", older+":"+f.HeadRef(p.ID().Number)); err == nil {
		t.Errorf("the head ref can be pushed to: %s", out)
	}
	remote.Password = "wrong"
	if out, err := git(t, dir, remote, "ls-remote", "REMOTE"); err == nil {
		t.Errorf("a wrong password lists %s", out)
	}
}
