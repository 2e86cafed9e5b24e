package contract

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/internal/forge"
)

// The cases themselves run in tests/contract.
func TestEveryCallIsTriedOrExplained(t *testing.T) {
	var source strings.Builder
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		content, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		source.Write(content)
	}
	var named []string
	for _, step := range steps {
		for call := range strings.SplitSeq(step.calls, ", ") {
			if named = append(named, call); !strings.Contains(source.String(), "s.forge."+call+"(") {
				t.Errorf("a case claims to check %s, but none calls it", call)
			}
		}
	}
	for _, result := range beyondReach {
		named = append(named, strings.Split(result.Calls, ", ")...)
	}
	for method := range reflect.TypeFor[forge.Forge]().Methods() {
		callsTheForge := method.Type.NumIn() > 0 && method.Type.In(0) == reflect.TypeFor[context.Context]()
		if callsTheForge && !slices.Contains(named, method.Name) {
			t.Errorf("%s needs a case in steps, or a reason in beyondReach", method.Name)
		}
	}
}
