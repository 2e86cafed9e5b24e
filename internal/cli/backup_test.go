package cli

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestPruningKeepsTheLatestBackupAndOtherFiles(t *testing.T) {
	const fresh = "atoll-20200101T000000.000Z.backup" // the clock went back
	dir := t.TempDir()
	want := []string{fresh, "atoll-20260102T000000.000Z.backup", "atoll-by-hand.backup"}
	for _, name := range append([]string{"atoll-20260101T000000.000Z.backup"}, want...) {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := pruneBackups(dir, fresh, 2); err != nil {
		t.Fatal(err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil || !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Errorf("left %v, want %v: %v", entries, want, err)
	}
	for _, args := range []string{"--keep 0 " + dir, "--keep 2 " + filepath.Join(dir, fresh)} {
		if o := atoll(t, "backup --api-secret s --addr 127.0.0.1:0 "+args, ""); o.code != exitUsage {
			t.Errorf("%s: code %d: %s", args, o.code, o.stderr)
		}
	}
}
