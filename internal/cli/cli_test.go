package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/internal/server"
	"github.com/atoll/atoll/transport"
)

const node = "server --repo-allowlist gitea.com/* --gitea-token t0ken --gitea-webhook-secret s3cret "

type outcome struct {
	code           int
	stdout, stderr string
	cfg            server.Config
}

// atoll runs a command line, whose leading NAME=VALUE words are its only Atoll
// variables. `atoll server` stops short of starting the node.
func atoll(t *testing.T, line, stdin string) (o outcome) {
	t.Run("", func(t *testing.T) {
		for _, entry := range os.Environ() {
			if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "ATOLL_") || strings.HasPrefix(name, "ATLANTIS_") {
				t.Setenv(name, "")
			}
		}
		t.Setenv("HOME", t.TempDir())
		args := strings.Fields(line)
		for ; len(args) > 0 && strings.Contains(args[0], "="); args = args[1:] {
			name, value, _ := strings.Cut(args[0], "=")
			t.Setenv(name, value)
		}
		var stdout, stderr strings.Builder
		app := newApp(strings.NewReader(stdin), &stdout, &stderr)
		app.Command("server").Action = func(c *cli.Context) (err error) {
			o.cfg, err = serverConfig(c)
			return err
		}
		o.code = run(t.Context(), app, append([]string{"atoll"}, args...))
		o.stdout, o.stderr = stdout.String(), stderr.String()
	})
	return o
}

func file(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestMistakesAreNamed(t *testing.T) {
	cases := map[string]string{
		"server":                  "--gitea-token is required: Atoll needs a forge",
		node + "--gitlab-token t": "atoll: --gitlab-webhook-secret is required",
		node + "--gh-app-id 1 --gh-webhook-secret s":                                       "needs both its id and its private key",
		node + "--gh-token t --gh-webhook-secret s --gh-hostname gitea.com":                "--gh-hostname names the host of another forge",
		node + "--repo-allowlist *,git.example.com/*,!gitea.com/a":                         "--gitea-base-url is required",
		node + `--repo-config-json {"repos":[{"id":"a/b/c","identity":{"audience":"a"}}]}`: "--identity-issuer is required",
		"serve":                          `no command "serve"`,
		"help serve":                     "serve",
		"runs lst":                       "see `atoll runs --help`",
		"keygen 32":                      `unexpected argument "32"; see`,
		"runs log":                       "takes one ID",
		"state discard 1 --yes 2":        "takes one ID",
		"states move a":                  "takes FROM TO",
		"states download a --version":    "needs an argument: --version",
		"states diff a 1 2 3":            "takes NAME [FROM [TO]]",
		"states diff --api-secret s a 0": "not a version's number",
		"states rollback --api-secret s a latest":  "not a version's number",
		"states confirm --api-secret s":            "either names or --all",
		"states confirm --api-secret s --all a":    "either names or --all",
		"states upload --api-secret s --force a -": "needs --yes",
		"status":                                "ATOLL_API_SECRET",
		"status --api-secret s --addr ftp://x":  "--addr",
		node + "--tf-download false":            "--flag=false",
		node + "--join a:4142":                  "--cluster-key is required",
		node + "--data-dir /a/b --work-dir /a":  "--work-dir",
		node + "--gitea-token-file /dev/null":   "both set",
		"ATOLL_RUN_SLOTS=many " + node:          `"ATOLL_RUN_SLOTS" for flag --run-slots`,
		"ATLANTIS_TF_DOWNLOAD=perhaps " + node:  "--tf-download",
		node + "--api-secret-file /nonexistent": "--api-secret-file: open /nonexistent",
	}
	for _, mistake := range []string{
		"--identity-issuer example.com", "--identity-issuer https://a?b", "--identity-key-rotation 1h", "--node-reserved", "--prot 1", "--port", "--port 0", "--port 65536", "--port tcp://a:1", "--cluster-port x", "--listen-addr 127.0.0.1:4141", "--node-name=",
		"--node-timeout 30", "--node-timeout 1ms", "--catch-up-interval 0s", "--run-slots -1", "--node-label prod", "--node-label a=1,a=2", "--run-slots x", "--tf-download=perhaps",
		"--bootstrap-expect 2", "--bootstrap-expect 3", "--join a", "--join :4142", "--join http://a:4142", "--cluster-key short",
		"--atoll-url example.com", "--log-level loud", "--log-format xml", "--default-tf-distribution pulumi", "--vcs-status-name=",
		"--repo-allowlist https://a/*", "--gitea-base-url example.com", "--gitea-token tökén", "--gitea-page-size -1",
	} {
		cases[node+mistake] = strings.FieldsFunc(mistake, func(r rune) bool { return r == ' ' || r == '=' })[0]
	}
	for line, want := range cases {
		if o := atoll(t, line, ""); o.code != 2 || !strings.Contains(o.stderr, want) || o.stdout != "" || strings.Contains(o.stderr, "s3cret") {
			t.Errorf("%s: got %d and %q, want 2 and %q", line, o.code, o.stdout+o.stderr, want)
		}
	}
}

func TestPrecedenceOfFlagsAndVariables(t *testing.T) {
	for line, want := range map[string]int{
		node:                                   4141,
		"ATLANTIS_PORT=1 " + node:              1,
		"ATLANTIS_PORT=1 ATOLL_PORT=2 " + node: 2,
		"ATOLL_PORT=2 " + node + "--port 3":    3,
		"ATOLL_PORT= ATLANTIS_PORT=1 " + node:  1,
		"ATOLL_PORT=tcp://192.0.2.1:80 ATLANTIS_PORT=1 " + node:                         1,
		"ATLANTIS_PORT=tcp://192.0.2.1:80 ATOLL_CLUSTER_PORT=tcp://192.0.2.1:1 " + node: 4141,
	} {
		if o := atoll(t, line, ""); o.code != 0 || o.cfg.Port != want || o.cfg.ClusterPort != 4142 {
			t.Errorf("%s: got port %d, want %d; %s", line, o.cfg.Port, want, o.stderr)
		}
	}
	cfg := atoll(t, "HOME=/home/atoll ATLANTIS_ATLANTIS_URL=https://atoll.example.com/ "+node, "").cfg
	if cfg.BaseURL != "https://atoll.example.com" || cfg.WorkDir != "/home/atoll/.atoll/work" {
		t.Errorf("got URL %q and work dir %q", cfg.BaseURL, cfg.WorkDir)
	}
}

func TestSecretFilesAsPeopleSaveThem(t *testing.T) {
	for content, complaint := range map[string]string{
		"ab": "", " ab\r\n\r\n": "", "\ufeffab\n": "", "\xff\xfea\x00b\x00\r\x00\n\x00": "", "\xfe\xff\x00a\x00b": "",
		"\n": "is empty", "a\x00b\x00": "UTF-8", "\xe9ab": "UTF-8", "# the secret\nab\n": "on one line",
	} {
		o := atoll(t, node+"--api-secret-file "+file(t, "secret", content), "")
		if complaint == "" && o.cfg.APISecret != "ab" || !strings.Contains(o.stderr, complaint) {
			t.Errorf("%q: got %q and %q", content, o.cfg.APISecret, o.stderr)
		}
	}
	first, second := atoll(t, "keygen", "").stdout, atoll(t, "keygen", "").stdout
	want, _ := transport.ParseKeys(first + second)
	if o := atoll(t, node+"--cluster-key-file "+file(t, "keys", first+second), ""); first == second || len(want) != 2 || !slices.Equal(o.cfg.Keys, want) {
		t.Errorf("two new keys, one a line, gave %d keys; %s", len(o.cfg.Keys), o.stderr)
	}
}

func TestRunsInheritAllButSecrets(t *testing.T) {
	const long = "0123456789abcdef"
	env := atoll(t, "ATLANTIS_GITEA_TOKEN=x ATOLL_API_SECRET_FILE="+file(t, "secret", long)+" COPY="+long+" WORD=s3cret AWS_PROFILE=ops "+node, "").cfg.RunEnv
	for name, want := range map[string]bool{"ATLANTIS_GITEA_TOKEN": false, "ATOLL_API_SECRET_FILE": false, "COPY": false, "WORD": true, "AWS_PROFILE": true} {
		if slices.ContainsFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }) != want {
			t.Errorf("%s is inherited: want %t", name, want)
		}
	}
}

func TestHelpAndVersion(t *testing.T) {
	for line, want := range map[string]string{
		"": "set-aside", "runs": "resolve", "state discard -h": "--yes", "version": "atoll " + currentVersion() + " ",
		"ATOLL_GITEA_TOKEN=s3cret server --help": "[$ATOLL_PORT, $ATLANTIS_PORT]",
	} {
		o := atoll(t, line, "")
		unwanted := slices.ContainsFunc([]string{"s3cret", " value  ", "supervise", "clock-offset"}, func(s string) bool { return strings.Contains(o.stdout, s) })
		if o.code != 0 || !strings.Contains(o.stdout, want) || unwanted {
			t.Errorf("%s: got %d and:\n%s", line, o.code, o.stdout)
		}
	}
}

func TestAdminCommands(t *testing.T) {
	writes := make(chan string, 8)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer s3cret":
			http.Error(w, `{"detail": "wrong secret"}`, http.StatusUnauthorized)
		case r.Method != http.MethodGet:
			writes <- r.Method + " " + r.URL.Path
		default:
			fmt.Fprint(w, `{"items": [{"id": "5", "repo": "ops/infra", "pull": 7, "dir": "a\u001b[2Jb"}]}`)
		}
	}))
	defer api.Close()
	addr := "ATOLL_ADDR=" + api.URL + " "
	admin, dataDir := addr+"ATOLL_API_SECRET=s3cret ", filepath.Dir(file(t, "api-secret", "s3cret\n"))
	for _, c := range []struct {
		line, stdin string
		code        int
		says, write string
	}{
		{admin + "runs list", "", 0, `ops/infra#7  "a\x1b[2Jb/"`, ""},
		{admin + "runs list --json", "", 0, `"pull": 7`, ""},
		{addr + "ATLANTIS_DATA_DIR=" + dataDir + " runs log 5", "", 0, "items", ""},
		{addr + "status --api-secret guess", "", 4, "atoll: wrong secret", ""},
		{admin + "runs resolve 5", "Y\r\n", 0, "apply 5 is no longer running on its node? [y/N]", "POST /v1/runs/5/resolve"},
		{admin + "state discard --yes 5", "", 0, "", "DELETE /v1/rescued/5"},
		{admin + "state discard 5", "\n", 1, "nothing was done", ""},
		{admin + "state discard 5", "no\n", 1, "nothing was done", ""},
		{admin + "state discard 5", "", 1, "--yes", ""},
	} {
		o, write := atoll(t, c.line, c.stdin), ""
		if len(writes) > 0 {
			write = <-writes
		}
		if o.code != c.code || !strings.Contains(o.stdout+o.stderr, c.says) || write != c.write {
			t.Errorf("%+v: got %d, %q and the write %q", c, o.code, o.stdout+o.stderr, write)
		}
	}
}

func TestALocalNodesSecretStaysOnThisMachine(t *testing.T) {
	for addr, want := range map[string]bool{
		defaultAddr: true, "localhost:1": true, "localhost.example.com": false, "localhost:1@example.com": false, "localhost:1,example.com": false,
	} {
		if isLocal(addr) != want {
			t.Errorf("%s is local: want %t", addr, want)
		}
	}
}
