package maintenance

import (
	"os"
	"path/filepath"
	"testing"
)

func TestZincatiIDNeedsAMachineID(t *testing.T) {
	path := filepath.Join(t.TempDir(), "machine-id")
	if id := ZincatiID(path); id != "" {
		t.Errorf("a missing file gives %q", id)
	}
	for _, text := range []string{"", "uninitialized\n", "abcd\n"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if id := ZincatiID(path); id != "" {
			t.Errorf("%q gives %q", text, id)
		}
	}
}
