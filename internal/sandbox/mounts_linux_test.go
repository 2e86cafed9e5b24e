package sandbox

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// Runs are contained.
func TestSecondMountsAreHidden(t *testing.T) {
	const inNamespace = "SANDBOX_TEST_MOUNTS"
	if os.Getenv(inNamespace) == "" {
		tree(t)
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inNamespace+"=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := cmd.CombinedOutput(); cmd.Process == nil {
			t.Skip("cannot make a mount namespace: ", err)
		} else if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	dir := tree(t, "lib/data/raft/log", "lib/data/scripts/file", "lib/data/blobs/.keep", "lib/public", "disk/blobs/blob", "volume/checkout", "etc/secret",
		"work/.keep", "mnt/the data/.keep", "mnt/lib/.keep", "mnt/raft/.keep", "mnt/scripts/.keep", "mnt/covered/.keep", "mnt/secret", "lib/data/state/file", "mnt/state/.keep")
	n := NewNode(Settings{
		DataDir: dir + "/lib/data", Hide: []string{dir + "/work", dir + "/etc/secret"},
		Read: []string{dir + "/lib/data/scripts"}, Write: []string{dir + "/mnt/state"},
	})
	for _, m := range [][2]string{
		{"lib/data", "mnt/the data"},
		{"lib", "mnt/lib"},
		{"lib/data/raft", "mnt/raft"},
		{"etc/secret", "mnt/secret"},
		{"volume", "work"},
		{"disk/blobs", "lib/data/blobs"},
		{"lib/data/scripts", "mnt/scripts"},
		{"lib/data/state", "mnt/state"},
		{"lib/data", "mnt/covered"},
		{"lib/data/scripts", "mnt/covered"},
	} {
		must(t, syscall.Mount(dir+"/"+m[0], dir+"/"+m[1], "", syscall.MS_BIND, ""))
		t.Cleanup(func() { must(t, syscall.Unmount(dir+"/"+m[1], 0)) })
	}
	for name, want := range map[string]bool{
		"mnt/the data/raft/log": false, "mnt/lib/data/raft/log": false, "mnt/raft/log": false, "mnt/secret": false,
		"volume/checkout": false, "disk/blobs/blob": false,
		"mnt/lib/public": true, "mnt/scripts/file": true, "mnt/covered/file": true, "mnt/state/file": true,
	} {
		line := "cat '" + name + "'"
		if !succeeds(t, nil, dir, line) || succeeds(t, n.Policy(), dir, line) != want {
			t.Errorf("%s: want success to be %t", line, want)
		}
	}
}
