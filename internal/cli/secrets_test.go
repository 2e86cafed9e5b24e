package cli

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSystemdCredentials(t *testing.T) {
	for _, name := range []string{"api-secret", "atoll_api-secret"} {
		env := "NOTIFY_SOCKET=@manager WATCHDOG_USEC=1 WATCHDOG_PID=1 CREDENTIALS_DIRECTORY=" + filepath.Dir(file(t, name, "credential\n")) + " "
		o := atoll(t, env+node, "")
		if o.cfg.APISecret != "credential" {
			t.Errorf("%s: the secret is %q: %s", name, o.cfg.APISecret, o.stderr)
		}
		for _, entry := range strings.Fields(env) {
			if slices.Contains(o.cfg.RunEnv, entry) {
				t.Errorf("runs get %s", entry)
			}
		}
		if o := atoll(t, env+node+"--api-secret flag", ""); o.cfg.APISecret != "flag" {
			t.Errorf("%s beats the flag: %s", name, o.stderr)
		}
	}
	dir := filepath.Dir(file(t, "atoll_gitlab-token", "t0ken"))
	if o := atoll(t, "CREDENTIALS_DIRECTORY="+dir+" "+node+"--gitlab-webhook-secret s", ""); len(o.cfg.Forges) != 2 {
		t.Errorf("a credential does not select its forge: %s", o.stderr)
	}
}

func TestSecretArgumentsAreBlanked(t *testing.T) {
	got := withoutSecrets(strings.Fields("atoll server --api-secret abc -gh-token=de --cluster-key-file key api-secret x --tfe-token"))
	if want := "atoll server --api-secret *** -gh-token=** --cluster-key-file key api-secret x --tfe-token"; strings.Join(got, " ") != want {
		t.Errorf("got %q", got)
	}
}
