package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// Released is the commit of the last release, which has format 1.
const Released = "99f54f7"

// BuildAtoll builds the atoll command, with the race detector if
// ATOLL_TEST_RACE is set, and returns its path.
func BuildAtoll(t T) string {
	t.Helper()
	return build(t, Root(), "-ldflags=-w", "-race="+strconv.FormatBool(os.Getenv("ATOLL_TEST_RACE") != ""))
}

// BuildReleased builds the atoll command of the Released commit, from this
// repository's history, and returns its path. Its version is that commit.
func BuildReleased(t T) string {
	t.Helper()
	dir := t.TempDir()
	archive := filepath.Join(dir, "source.tar")
	run(t, exec.Command("git", "-C", Root(), "archive", "--output", archive, Released))
	run(t, exec.Command("tar", "-xf", archive, "-C", dir))
	return build(t, dir, "-buildvcs=false", "-ldflags=-w -X github.com/atoll/atoll/internal/cli.version="+Released)
}

func build(t T, source string, flags ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "atoll")
	cmd := exec.Command("go", append(append([]string{"build"}, flags...), "-o", path, "./cmd/atoll")...)
	cmd.Dir = source
	run(t, cmd)
	return path
}
