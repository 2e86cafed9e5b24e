package e2e

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/transport"
)

func TestDoctor(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 3})
	n := r.Nodes[0]
	r.Nodes[1].Launch(t)
	harness.Eventually(t, "a peer to listen", func() bool { return strings.Contains(r.Nodes[1].Log(), "node started") })
	doctor := func(env []string, args ...string) (string, error) {
		cmd := n.Command(append(args, "--repo", "127.0.0.1/"+r.repo.FullName())...)
		cmd.Args[slices.Index(cmd.Args, "server")], cmd.Env = "doctor", append(cmd.Env, env...)
		out, err := cmd.CombinedOutput()
		return regexp.MustCompile(` +`).ReplaceAllString(string(out), " "), err
	}
	out, err := doctor(nil)
	contains(t, out, "ok sandbox", "ok git git version", "ok Terraform opentofu 1.", "has the same key", "no node listens there yet", "it may write", "clock it is within")
	if _, missing := os.Stat(n.Dir); err != nil || missing == nil {
		t.Errorf("a sound set-up: %v, or the data directory was made:\n%s", err, out)
	}

	readOnly := r.Gitea.NewToken(t, r.Gitea.Bot, "read:user", "read:issue", "read:repository")
	for want, c := range map[string]struct{ env, args []string }{
		"give it to --gitea-token": {env: []string{"ATOLL_GITEA_TOKEN=" + strings.Repeat("0", 40)}},
		"the scopes write:issue":   {env: []string{"ATOLL_GITEA_TOKEN=" + readOnly}},
		"the same --cluster-key":   {env: []string{"ATOLL_CLUSTER_KEY=" + transport.GenerateKey().Encode()}},
		"Install git":              {env: []string{"PATH=/nonexistent"}},
		"Put it on the PATH":       {args: []string{"--default-tf-version", "0.1.0"}},
		"with NTP":                 {args: []string{"--clock-offset", "-5m"}},
		"Stop what uses the port":  {args: []string{"--cluster-port", strings.Split(r.Nodes[1].PeerAddr(), ":")[1]}},
		"not the HTTP port":        {args: []string{"--join", strings.TrimPrefix(r.Nodes[1].URL, "http://")}},
		"may write to":             {args: []string{"--work-dir", "/dev/null/work"}},
		"Write it as HOST/OWNER":   {args: []string{"--repo-allowlist", "127.0.0.1/*,!ops/vault"}},
		"Add it to --repo-allow":   {args: []string{"--repo-allowlist", "127.0.0.1/other/*"}},
	} {
		if out, err := doctor(c.env, c.args...); err == nil || !strings.Contains(out, "FAIL") || !strings.Contains(out, want) || strings.Contains(out, readOnly) {
			t.Errorf("%v: want a failure with %q, got %v:\n%s", c, want, err, out)
		}
	}
}

func TestDoctorFailsAnAllowlistWithoutAHost(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 1})
	for rule, want := range map[string]int{"ops/*": 1, "ops/infra": 1, "127.0.0.1/ops/*": 0} {
		cmd := r.Nodes[0].Command("--run-slots", "0", "--repo-allowlist", rule)
		cmd.Args[slices.Index(cmd.Args, "server")] = "doctor"
		out, _ := cmd.CombinedOutput()
		equal(t, "the exit code after "+string(out), cmd.ProcessState.ExitCode(), want)
		if want != 0 {
			contains(t, string(out), `the rule "`+rule+`" matches no repository on 127.0.0.1:`, "Write it as HOST/OWNER/NAME, such as 127.0.0.1:")
		}
	}
}
