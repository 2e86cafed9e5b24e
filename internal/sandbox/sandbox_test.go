package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree makes files that hold their own names, and returns their directory.
func tree(t testing.TB, names ...string) string {
	t.Helper()
	if err := Unavailable(); err != nil {
		t.Skip(err)
	}
	dir := resolve(t.TempDir())
	for _, name := range names {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
	}
	return dir
}

func succeeds(t testing.TB, p Policy, dir, line string) bool {
	t.Helper()
	box, cmd := NewBox(p), exec.Command("sh", "-ec", line)
	defer box.Close()
	cmd.Dir = dir
	must(t, box.Do(cmd.Start))
	return cmd.Wait() == nil
}

func olderThan(version int) bool {
	have, _ := landlockVersion()
	return have < version
}

// Runs are contained.
func TestLongestPathDecides(t *testing.T) {
	dir := tree(t, "data/key", "data/bin/tool", "data/work/mine/file", "data/work/other/file", "etc/config", "etc/public")
	p := NewNode(Settings{DataDir: dir + "/data", Hide: []string{dir + "/etc/config"}}).Policy().
		With(Read, dir+"/etc", dir+"/data/bin").With(Write, dir+"/data/work/mine")
	outsider := exec.Command("sleep", "600")
	must(t, outsider.Start())
	defer func() { _, _ = outsider.Process.Kill(), outsider.Wait() }()
	for line, want := range map[string]bool{
		"cat etc/public data/bin/tool >/dev/null":                         true,
		"cd data/work/mine; mkdir d; mv file d; : >d/file":                true,
		"grep -q 'CapEff:.0*$' /proc/self/status":                         true,
		"ulimit -n 99; prlimit --nofile=98 true":                          true,
		fmt.Sprintf("prlimit --pid %d --nofile=99", outsider.Process.Pid): false,
		"cat data/key":                         false,
		"ls data":                              false,
		"cat etc/config":                       false,
		"cat data/work/other/file":             false,
		"echo >etc/public":                     false,
		"echo >data/bin/new":                   false,
		"mv data moved":                        false,
		"ln data/bin/tool data/work/mine/hard": false,
		"cd data/work/mine; ln -s ../../key soft; cat soft":       false,
		fmt.Sprintf("cat /proc/%d/environ", outsider.Process.Pid): false,
		fmt.Sprintf("kill -0 %d", outsider.Process.Pid):           olderThan(versionScopes),
	} {
		if got := succeeds(t, p, dir, line); got != want {
			t.Errorf("%s: succeeded is %t", line, got)
		}
	}
}

// Runs are contained.
func TestOnlyNamedSocketsCanBeReached(t *testing.T) {
	dir := tree(t, "data/key", "run/names/file", "shared/file")
	if olderThan(versionSockets) {
		t.Skip("this kernel lets a run connect to any socket that has a path")
	}
	defer func(saved []string) { nameServices = saved }(nameServices)
	nameServices = []string{dir + "/run/names"}
	p := NewNode(Settings{
		DataDir: dir + "/data", Home: dir, Agent: dir + "/data/agent",
		Read: []string{dir + "/data/readable"}, Write: []string{dir + "/shared", dir + "/run/allowed"},
	}).Policy()
	for name, want := range map[string]bool{
		"run/engine": false, "data/hidden": false, "data/readable": false,
		"run/allowed": true, "run/names/socket": true, "data/agent": true, "shared/socket": true,
	} {
		listener, err := net.Listen("unix", dir+"/"+name)
		must(t, err)
		box := NewBox(p)
		err = box.Do(func() error {
			conn, err := net.Dial("unix", dir+"/"+name)
			if err != nil {
				return err
			}
			return conn.Close()
		})
		if (err == nil) != want || err != nil && !strings.Contains(p.Explain(err.Error()), "connect to "+dir+"/"+name) {
			t.Errorf("%s: %v, explained as %q", name, err, p.Explain(fmt.Sprint(err)))
		}
		box.Close()
		must(t, listener.Close())
	}
	if succeeds(t, p, dir, "echo >run/names/file") {
		t.Error("a name service's directory can be written")
	}
}

func TestOpenHasTheRightsOfThePolicy(t *testing.T) {
	dir := tree(t, "data/key", "data/mine/file", "public")
	must(t, os.Symlink("../key", dir+"/data/mine/link"))
	box := NewBox(Policy{"/": Read}.With(None, dir+"/data").With(Write, dir+"/data/mine"))
	defer box.Close()
	for name, want := range map[string]bool{"data/mine/file": true, "public": true, "data/key": false, "data/mine/link": false, ".": false} {
		f, err := box.Open(dir+"/"+name, os.O_RDONLY)
		if _ = f.Close(); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyTheBoxIsRestricted(t *testing.T) {
	dir := tree(t, "key")
	read := func() error { _, err := os.ReadFile(dir + "/key"); return err }
	for range 50 {
		box := NewBox(Policy{"/": Read}.With(None, dir))
		if err := box.Do(read); !errors.Is(err, fs.ErrPermission) {
			t.Fatalf("in the box: %v", err)
		}
		must(t, box.Do(func() error {
			done := make(chan error)
			go func() { done <- read() }()
			return <-done
		}))
		box.Close()
		must(t, read())
	}
}

func TestAllowedPathThatBecomesALinkAllowsNothing(t *testing.T) {
	dir := tree(t, "data/raft/log", "shared/file")
	n := NewNode(Settings{DataDir: dir + "/data", Write: []string{dir + "/shared", dir + "/shared/log"}})
	must(t, errors.Join(os.RemoveAll(dir+"/shared"), os.Symlink("data/raft", dir+"/shared")))
	if succeeds(t, n.Policy(), dir, "cat shared/log") {
		t.Error("the link was followed")
	}
}

func TestHomeThatIsTheDataDirectory(t *testing.T) {
	dir := tree(t, ".aws/config", ".ssh/id", ".cache/old", ".token", ".cluster-key8674665223082153551", "cluster-key", "raft/log.db")
	must(t, os.WriteFile(dir+"/.aws/large", make([]byte, maxCopiedBytes+1), 0o600))
	n := NewNode(Settings{DataDir: dir, Home: dir, Hide: []string{dir + "/.token"}})
	first, err := n.Home("1", n.Policy())
	must(t, err)
	p := n.Policy().With(Write, first.Dir())
	if !succeeds(t, p, first.Dir(), `test "$(ls -A | xargs)" = ".aws .ssh"; cat .aws/large `+dir+`/.ssh/id; echo changed >>.aws/config; mkdir .aws/cli`) {
		t.Error("the job's home is not a usable copy")
	}
	for _, line := range []string{"cat cluster-key", "cat .cluster-key8674665223082153551", "cat .token", "cat raft/log.db", "echo >.aws/config", "echo >.terraformrc"} {
		if succeeds(t, p, dir, line) {
			t.Errorf("%s succeeded", line)
		}
	}
	for name, want := range map[string]string{"1": ".aws/configchanged\n", "2": ".aws/config"} {
		h, err := n.Home(name, n.Policy())
		must(t, err)
		if got, _ := os.ReadFile(h.Dir() + "/.aws/config"); string(got) != want {
			t.Errorf("job %s has %q", name, got)
		}
	}
}

func TestHomeFromBeforeAPowerCutIsNotUsed(t *testing.T) {
	dir := tree(t, ".terraformrc")
	n := NewNode(Settings{DataDir: dir, Home: dir})
	torn, err := n.Home("1", n.Policy())
	must(t, err)
	must(t, os.Truncate(torn.Dir()+"/.terraformrc", 0))
	defer func(saved func() string) { boot = saved }(boot)
	boot = func() string { return "next" }
	h, err := n.Home("1", n.Policy())
	must(t, err)
	if got, _ := os.ReadFile(h.Dir() + "/.terraformrc"); string(got) != ".terraformrc" {
		t.Errorf("the job has %q", got)
	}
}

func TestExplain(t *testing.T) {
	p := Policy{"/": Read, "/x/data": None, "/x": Write, "/y": Write}
	for output, want := range map[string]string{
		"│ failed: open\n│ /x/data/key: permission\n│ denied.":       "hides /x/data/key",
		"sh: 1: cannot create /srv/out: Permission denied":           "write /srv/out",
		"PermissionError: [Errno 13] Permission denied: '/srv/out'":  "write /srv/out",
		"mkdir: cannot create directory ‘/x/new’: Permission denied": "create /x/new",
		"sh: /y/script: Permission denied":                           "",
		"sh: ./script: Permission denied":                            "",
		"git@host: Permission denied (publickey)":                    "",
	} {
		if got := p.Explain(output); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%q is explained as %q", output, got)
		}
	}
}

func TestOlderKernelsHaveGaps(t *testing.T) {
	for version, want := range map[int]int{versionRename: 3, versionTruncate: 2, versionScopes: 1, versionSockets: 0} {
		if got := gapsOf(version); len(got) != want {
			t.Errorf("version %d: %q", version, got)
		}
	}
}
