package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/atoll/atoll/internal/sandbox"
)

// Hiding such a pipe would hide /proc from every process that starts later.
func TestOnlyFilesOfSecretsAreHidden(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	fmt.Fprintln(w, "from a password manager")
	w.Close()
	password := file(t, "password", "a long enough password")
	o := atoll(t, fmt.Sprintf("%s--api-secret-file /dev/fd/%d --slack-token-file %s", node, r.Fd(), password), "")
	if o.code != 0 {
		t.Fatal(o.stderr)
	}
	hidden := false
	for path, access := range o.cfg.Sandbox.Policy() {
		if hidden = hidden || strings.HasSuffix(path, password) && access == sandbox.None; strings.HasPrefix(path, "/proc/") {
			t.Errorf("the policy has %s", path)
		}
	}
	if !hidden {
		t.Error("the file is not hidden")
	}
}
