package checkout

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

func TestFindRef(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.Command("sh", "-ec", `git init -q -b main; git config user.name a; git config user.email a@example.com
		git commit -q --allow-empty -m one; git tag -a v1 -m v1; git tag both; git branch both; git branch team/x; git rev-parse HEAD`)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	tip := fsm.Commit(strings.TrimSpace(string(out)))
	for name, want := range map[string]Ref{
		"main": {tip, "main", true}, "v1": {tip, "v1", false}, string(tip): {Commit: tip},
		"refs/tags/both": {tip, "both", false}, "refs/heads/both": {tip, "both", true},
		"both": {}, "x": {}, "ma*": {}, "-main": {}, "refs/heads/v1": {}, tip.Short(): {},
	} {
		got, err := FindRef(t.Context(), forge.Remote{URL: dir}, name)
		if got != want || errors.Is(err, ErrBadRef) != (want == Ref{}) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
	}
}
