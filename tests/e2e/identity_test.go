package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/atoll/atoll/tests/harness"
)

// vault is the URL of a real Vault.
type vault string

func startVault(t *testing.T) vault {
	dir, addr := t.TempDir(), fmt.Sprint("127.0.0.1:", harness.FreePort(t))
	config := filepath.Join(dir, "config.hcl")
	must(t, os.WriteFile(config, []byte("disable_clustering = true\n"), 0o600)) // or it would also take the next port
	cmd := exec.Command(harness.Tool(t, "vault"), "server", "-config", config, "-dev", "-dev-no-store-token", "-dev-root-token-id=root", "-dev-listen-address="+addr)
	cmd.Env = []string{"HOME=" + dir, "AWS_EC2_METADATA_DISABLED=true", "DBUS_SESSION_BUS_ADDRESS=/dev/null"}
	harness.StartProcess(t, cmd, filepath.Join(dir, "log"))
	return vault("http://" + addr)
}

func (v vault) post(path, body string) error {
	req, _ := http.NewRequest(http.MethodPost, string(v)+"/v1/"+path, strings.NewReader(body))
	req.Header.Set("X-Vault-Token", "root")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if text, _ := io.ReadAll(resp.Body); resp.StatusCode/100 != 2 {
		return fmt.Errorf("%s: %s %s", path, resp.Status, text)
	}
	return nil
}

func (v vault) trust(t *testing.T, issuer string) {
	harness.Eventually(t, "Vault to start", func() bool { return v.post("sys/auth/jwt", `{"type": "jwt"}`) == nil })
	must(t, v.post("auth/jwt/config", fmt.Sprintf(`{"oidc_discovery_url": %q, "bound_issuer": %[1]q}`, issuer)))
	for role, subject := range map[string]string{"read": "repo:*", "write": "repo:*:stage:apply:project:db@default"} {
		must(t, v.post("auth/jwt/role/"+role, fmt.Sprintf(
			`{"role_type": "jwt", "user_claim": "repository", "bound_audiences": ["vault"], "bound_claims_type": "glob", "bound_claims": {"sub": %q}}`, subject)))
	}
}

func (v vault) logIn(role, token string) error {
	return v.post("auth/jwt/login", fmt.Sprintf(`{"role": %q, "jwt": %q}`, role, token))
}

const withIdentity = `
repos:
- id: /.*/
  identity:
    audience: vault
    aws: {plan: "arn:aws:iam::1:role/reader", apply: "arn:aws:iam::1:role/writer"}
  spread: true
  pre_workflow_hooks: [{run: 'cp "$ATOLL_IDENTITY_TOKEN_FILE" JOURNAL/hook-token', commands: apply}]
workflows:
  default:
    plan:
      steps:
      - run: cp "$ATOLL_IDENTITY_TOKEN_FILE" JOURNAL/plan-token
      - &login
        run: |
          for role in read write; do
            curl -s --noproxy '*' -o /dev/null -w "$role=%{http_code} " "$VAULT_ADDR/v1/auth/jwt/login" \
              -d "{\"role\": \"$role\", \"jwt\": \"$(cat "$ATOLL_IDENTITY_TOKEN_FILE")\"}"
          done
          echo "${AWS_ROLE_ARN##*/} ${AWS_ACCESS_KEY_ID-without a key}"
      - init
      - plan
    apply:
      steps: [*login, apply]
`

// Guarantee: Runs are contained.
func TestVaultGivesEachStageItsRole(t *testing.T) {
	long(t)
	r := configured(t, 3, withIdentity, "--janitor-interval", "2s") // which also sets how often tokens are renewed
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(req *httputil.ProxyRequest) {
		node, _ := url.Parse(r.Up()[0].URL)
		req.SetURL(node)
	}})
	t.Cleanup(front.Close)
	v, issuer := startVault(t), front.URL
	for _, n := range r.Nodes {
		n.Args, n.Env = append(n.Args, "--identity-issuer", issuer), append(n.Env, "VAULT_ADDR="+string(v), "AWS_ACCESS_KEY_ID=static")
	}
	harness.Start(t, r.Nodes...)
	for _, n := range r.Nodes {
		harness.Eventually(t, "the first key", func() bool { status, _ := n.Get("/.well-known/jwks.json"); return status == http.StatusOK })
	}
	v.trust(t, issuer)
	parse := func(token string) (keyID string, claims jwt.MapClaims) {
		parsed, _, err := jwt.NewParser().ParseUnverified(token, &claims)
		must(t, err)
		return parsed.Header["kid"].(string), claims
	}

	pull := r.open(t, "feature", "db")
	pull.Answer(t, 1, "read=200 write=400 reader without a key")
	planToken := r.read(t, "plan-token")
	firstKey, claims := parse(planToken)
	equal(t, "the plan's claims", fmt.Sprintln(claims["stage"], claims["dir"], claims["pull_request"], claims["commit"]), fmt.Sprintln("plan db 1", pull.Head(t)))

	contains(t, r.cli(t, "identity", "rotate", "--after", "0s"), "retiring", "signing")
	former := r.Leader(t)
	former.Kill()
	r.Leader(t)
	release := r.journal.Hold(t, "db")
	pull.Comment(t, "atoll apply")
	r.journal.Await(t, "begin db 1")
	must(t, v.logIn("read", planToken))
	must(t, v.logIn("read", r.read(t, "hook-token")))
	if v.logIn("write", r.read(t, "hook-token")) == nil {
		t.Error("the apply's hook has the writing role")
	}

	// The apply's token is renewed without a quorum, and also by a server that has crashed since.
	runner := r.runner(t, "apply")
	other := r.Others(former, runner)[0]
	other.Kill()
	runner.Kill()
	path := glob(t, runner.Dir, "runs", "*", "credentials", "identity-token")[0]
	token := func() string { text, _ := os.ReadFile(path); return string(text) }
	before := token()
	runner.Launch(t)
	harness.Eventually(t, "a renewed token", func() bool { return token() != before })
	renewed := token()
	if key, _ := parse(renewed); key == firstKey {
		t.Error("the old key still signs")
	}
	harness.Start(t, former, other)
	must(t, v.logIn("write", renewed))
	release()
	pull.Answer(t, 2, "read=200 write=200 writer without a key")

	exported := func() string {
		dir := t.TempDir()
		r.cli(t, "identity", "export", dir)
		keys, err := os.ReadFile(filepath.Join(dir, ".well-known", "jwks.json"))
		must(t, err)
		return string(keys)
	}
	contains(t, exported(), firstKey)
	r.cli(t, "identity", "rotate", "--revoke", "--yes")
	equal(t, "the keys after a revocation", strings.Count(exported(), `"kid"`), 1)
}

// Guarantee: Runs are contained.
func TestApplyHasNoTokenUntilItsStartIsCommitted(t *testing.T) {
	long(t)
	r := configured(t, 3, "repos: []", "--identity-issuer", "https://atoll.invalid", "--janitor-interval", "1s")
	// A node asks a changed binary for its version while it prepares a run, which lets the test pause it there.
	bin := t.TempDir()
	install := func(first string) {
		must(t, os.RemoveAll(bin+"/tofu"))
		must(t, os.WriteFile(bin+"/tofu", fmt.Appendf(nil, "#!/bin/sh\n%s\nexec %s \"$@\"\n", r.expand(first), harness.Tool(t, "tofu")), 0o755))
	}
	install("")
	for _, n := range r.Nodes {
		n.Env = append(n.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	}
	harness.Start(t, r.Nodes...)
	pull := r.planned(t, "feature", "db")
	r.AwaitIdle(t)

	release := r.journal.Hold(t, "version")
	install("echo asked >>JOURNAL/journal; while [ -e JOURNAL/hold-version ]; do sleep 0.05; done")
	pull.Comment(t, "atoll apply")
	r.journal.Await(t, "asked")
	runner := r.runner(t, "apply")
	for _, n := range r.Others(runner) {
		n.Kill()
	}
	release()
	inRun := func(parts ...string) []string { return glob(t, runner.Dir, "runs", "*", filepath.Join(parts...)) }
	harness.Eventually(t, "the apply to be prepared", func() bool { return len(inRun("record.json")) > 0 })
	record, err := os.ReadFile(inRun("record.json")[0])
	must(t, err)
	contains(t, string(record), `"kind":"apply"`, `"grant":`)
	// An election takes longer than the interval at which tokens are renewed.
	awaitLostElection := func() {
		const line = "Election timeout reached"
		before := strings.Count(runner.Log(), line)
		harness.Eventually(t, "the node to lose an election", func() bool { return strings.Count(runner.Log(), line) > before })
	}
	awaitLostElection()
	equal(t, "the tokens before the start", len(inRun("credentials", "*")), 0)

	runner.Kill()
	runner.Launch(t)
	awaitLostElection()
	contains(t, runner.Log(), "resuming a run")
	equal(t, "the tokens after a crash", len(inRun("credentials", "*")), 0)
	equal(t, "the runs that were kept", len(inRun("record.json")), 1)
}
