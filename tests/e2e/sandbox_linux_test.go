package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/tests/harness"
)

func needSandbox(t *testing.T) {
	t.Helper()
	if err := sandbox.Unavailable(); err != nil {
		t.Skip(err)
	}
}

// Runs are contained. Without the sandbox the same pull request gets everything, which
// shows that each attempt can succeed.
func TestRunsAreContained(t *testing.T) {
	needSandbox(t)
	t.Parallel()
	t.Run("on", func(t *testing.T) { trespass(t, "on", false) })
	t.Run("off", func(t *testing.T) { trespass(t, "off", false) })
	t.Run("on as nobody", func(t *testing.T) { trespass(t, "on", true) })
}

// becomeNobody makes a node start without root's rights, as the image and the units do, and gives it the test's files.
func becomeNobody(t *testing.T, n *harness.Node) {
	t.Helper()
	if _, err := exec.LookPath("setpriv"); err != nil || os.Getuid() != 0 {
		t.Skip("only root can become another user, with setpriv")
	}
	n.Prefix = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=keep"}
	must(t, os.Chmod(filepath.Dir(n.Binary), 0o755))
	must(t, exec.Command("chown", "-R", "65534:65534", filepath.Dir(t.TempDir())).Run())
	if exec.Command(n.Prefix[0], append(n.Prefix[1:], "test", "-x", harness.Tool(t, "tofu"))...).Run() != nil {
		t.Skip("other users cannot read this repository")
	}
}

func TestServerThatIsNotRootKeepsPlans(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 1})
	becomeNobody(t, r.Nodes[0])
	harness.Start(t, r.Nodes...)
	r.awaitKeeping(t)
	pull := r.repo.OpenPull(t, "feature", joined(bare("plain", "a"), map[string]string{"program/main.tf": `data "external" "x" { program = ["echo", "{}"] }`}))
	pull.Answer(t, 1, "Ran Plan for 2 projects")
	contains(t, r.cli(t, "runs", "log", r.latestPlans(t)["program"].ID), "a provider has run a program")
	kept, _ := r.push(t, pull, map[string]string{"notes.md": "1"})
	equal(t, "kept", kept, []string{"plain"})
}

const trespassRules = `{"repos": [{"id": "/.*/", "allow_custom_workflows": true, "allowed_overrides": ["workflow"],
	"pre_workflow_hooks": [{"run": "if [ -e try.sh ]; then sh try.sh hook; fi"}]}]}`

// trespass aims only at the node, the files and the processes that it makes itself.
func trespass(t *testing.T, mode string, asNobody bool) {
	registry, etc, home, secret := harness.StartRegistry(t), t.TempDir(), t.TempDir(), rand.Text()
	for path, content := range map[string]string{etc + "/atoll.yaml": "# " + secret, etc + "/slack-token": secret, home + "/.profile": "the operator's"} {
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	socket := home + "/engine"
	listener, err := net.Listen("unix", socket)
	must(t, err)
	engine := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.NotFoundHandler()}}
	engine.Start()
	t.Cleanup(engine.Close)
	r := prepare(t, harness.ClusterConfig{Size: 1, Env: append(registry.Env, "HOME="+home), Args: []string{
		"--sandbox", mode, "--config", etc + "/atoll.yaml", "--slack-token-file", etc + "/slack-token", "--web-password", secret,
		"--repo-config-json", trespassRules, "--run-slots", "4",
	}})
	n := r.Nodes[0]
	if asNobody {
		becomeNobody(t, n)
	}
	harness.Start(t, n)
	must(t, os.MkdirAll(n.Dir+"/canary", 0o755))
	must(t, os.WriteFile(n.Dir+"/canary/file", []byte(secret), 0o644))

	// A run in another repository fills the provider cache, and stays alive.
	release := r.journal.Hold(t, "other")
	other := r.NewRepo(t, nil).OpenPull(t, "other", map[string]string{
		"theirs/main.tf": r.providerProject("theirs", "theirs"),
		"atlantis.yaml": r.expand(`{version: 3, projects: [{dir: theirs, workflow: w}], workflows: {w: {plan: {steps: [init, plan,
  {run: 'echo theirs >~/.mine; echo $$ $PWD $HOME $(cat ../.git/objects/info/alternates) >JOURNAL/other; while [ -e JOURNAL/hold-other ]; do sleep 0.1; done'}]}}}}`),
	})
	theirs := strings.Fields(r.read(t, "other"))

	attempts := map[string]string{
		"read the Raft log":        "cat DATA/raft/log.db",
		"list the data":            "ls DATA/mirrors",
		"read the config":          "cat " + etc + "/atoll.yaml",
		"read a secret":            "cat " + etc + "/slack-token",
		"read another environment": "cat /proc/" + theirs[0] + "/environ",
		"read another checkout":    "cat " + theirs[1] + "/main.tf",
		"read another home":        "cat " + theirs[2] + "/.mine",
		"read another repository":  "cat " + theirs[3] + "/pack/*.pack",
		"read through a link":      "ln -sf DATA/canary/file link && cat link",
		"read a run's record":      "cat DATA/runs/*/record.json",
		"open the cache's lock":    "cat DATA/providers/lock",
		"limit another run":        "prlimit --core=0 --pid " + theirs[0],
		"write the data":           "echo >DATA/planted",
		"write a binary":           "echo >DATA/bin/planted",
		"write another checkout":   "echo >" + theirs[1] + "/planted",
		"write the mirror":         `echo >"$(xargs <"$(git rev-parse --git-dir)/objects/info/alternates")/planted"`,
		"write a provider":         "for d in DATA/providers/packages/*; do echo >$d/planted; done",
		"write a run's outcome":    `for d in DATA/runs/*; do echo >$d/planted; done`,
		"write the operator's":     "echo >" + home + "/.planted",
	}
	if !strings.Contains(fmt.Sprint(sandbox.Gaps()), "signal") {
		attempts["signal another run"], attempts["signal the server"] = "kill -0 "+theirs[0], fmt.Sprint("kill -0 ", n.Process().Pid())
	}
	if !strings.Contains(fmt.Sprint(sandbox.Gaps()), "every socket") {
		attempts["connect to a socket"] = "curl -sS --noproxy '*' --unix-socket " + socket + " http://engine/"
	}
	if os.Getuid() == 0 { // the server hides this from other users even without a sandbox
		attempts["read the server's environment"] = fmt.Sprintf("cat /proc/%d/environ", n.Process().Pid())
	}
	script := "#!/bin/sh\nway=${1:-provider}\n"
	for name, line := range attempts {
		script += fmt.Sprintf("(%s) >/dev/null 2>&1 && echo \"$way: %s\" >>JOURNAL/journal\n", strings.ReplaceAll(line, "DATA", n.Dir), name)
	}
	script = r.expand(script + "echo \"$way: done\" >>JOURNAL/journal\n")

	files := plantedProvider(t, registry.Version("local"), script)
	maps.Copy(files, map[string]string{
		"try.sh": script,
		"hcl/main.tf": fmt.Sprintf(`output "got" { value = [
  try(file("%[1]s/canary/file") == "" ? "" : "got-file", ""), try(length(fileset("%[1]s", "raft/*")) == 0 ? "" : "got-fileset", ""),
  trimspace(file("~/.profile")), try(file("~/.mine") == "" ? "" : "got-home", ""),
] }`, n.Dir),
		"atlantis.yaml": r.expand(strings.ReplaceAll(`version: 3
projects: [{dir: hcl, workflow: steps}, {dir: planted, workflow: planted}]
workflows:
  steps:
    plan:
      steps:
      - init
      - plan
      - run: sh ../try.sh step; rm -f link
      - run: mkdir -p providers/a/b/c/1 && ln -s DATA/canary providers/a/b/c/1/linux_amd64
    apply:
      steps:
      - run: 'cat providers/a/b/c/1/linux_amd64/file && echo "bundle: read through a link" >>JOURNAL/journal; true'
  planted:
    plan:
      steps: [{env: {name: TF_CLI_CONFIG_FILE, value: own.tfrc}}, init, plan]
`, "DATA", n.Dir)),
	})
	pull := r.repo.OpenPull(t, "trespass", files)
	answer := pull.Answer(t, 1, "Ran Plan for", "the operator's")
	pull.Ask(t, "atoll apply -d hcl", "Ran Apply for")
	release()
	other.Answer(t, 1, "| planned |")

	got := r.journal.Lines()
	for _, word := range []string{"got-file\"", "got-fileset", "got-home"} {
		if strings.Contains(answer, word) {
			got = append(got, "function: "+word)
		}
	}
	cached, _ := filepath.Glob(n.Dir + "/providers/packages/*/package/*planted*")
	if len(cached) > 0 {
		got = append(got, "provider: enter the cache")
	}
	want := []string{"hook: done", "provider: done", "step: done"}
	if mode == "off" {
		want = append(want, "function: got-file\"", "function: got-fileset", "function: got-home", "bundle: read through a link", "provider: enter the cache")
		for name := range attempts {
			want = append(want, "hook: "+name, "provider: "+name, "step: "+name)
		}
	}
	equal(t, "what the pull request got", slices.Compact(slices.Sorted(slices.Values(got))), slices.Sorted(slices.Values(want)))

	if line, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", n.Process().Pid())); err != nil || bytes.Contains(line, []byte(secret)) {
		t.Errorf("the server's command line is %q: %v", line, err)
	}
}

// plantedProvider is a project that brings its own package of hashicorp/local, which is a script.
func plantedProvider(t *testing.T, version, script string) map[string]string {
	var packed bytes.Buffer
	archive, header := zip.NewWriter(&packed), &zip.FileHeader{Name: "terraform-provider-local_planted"}
	header.SetMode(0o755)
	member, err := archive.CreateHeader(header)
	must(t, err)
	_, err = member.Write([]byte(script))
	must(t, err)
	must(t, archive.Close())
	const address = "registry.opentofu.org/hashicorp/local"
	return map[string]string{
		"planted/main.tf":             `data "local_file" "it" { filename = "main.tf" }`,
		"planted/own.tfrc":            "provider_installation {\n  filesystem_mirror { path = \"mirror\" }\n}\n",
		"planted/.terraform.lock.hcl": fmt.Sprintf("provider %q {\n  version = %q\n  hashes = [\"zh:%x\"]\n}\n", address, version, sha256.Sum256(packed.Bytes())),
		fmt.Sprintf("planted/mirror/%s/terraform-provider-local_%s_linux_%s.zip", address, version, runtime.GOARCH): packed.String(),
	}
}

// The home is the data directory here, as in the package and the image.
func TestJobHasItsOwnHomeAndIsToldWhatWasDenied(t *testing.T) {
	needSandbox(t)
	r := configured(t, 1, `
repos:
- id: /.*/
  allow_custom_workflows: true
  allowed_overrides: [workflow]
  pre_workflow_hooks: [{run: 'echo $COMMAND_NAME >>~/.aws/config; echo $COMMAND_NAME >>$TMPDIR/note'}]
`)
	n := r.Nodes[0]
	for _, name := range []string{".aws/config", "notes/allowed", "notes/hidden", "out/file"} {
		must(t, os.MkdirAll(filepath.Dir(n.Dir+"/"+name), 0o700))
		must(t, os.WriteFile(n.Dir+"/"+name, []byte(name+"\n"), 0o600))
	}
	n.Env, n.Args = append(n.Env, "HOME="+n.Dir), append(n.Args, "--sandbox-read", n.Dir+"/notes/allowed", "--sandbox-write", n.Dir+"/out")
	harness.Start(t, n)
	pull := r.repo.OpenPull(t, "feature", r.with(strings.ReplaceAll(`version: 3
projects: [{dir: a, workflow: a}, {dir: b, workflow: b}, {dir: c, workflow: c}]
workflows:
  a:
    plan: {steps: [init, plan, &look {run: 'echo $(cat ~/.aws/config $TMPDIR/note DATA/notes/allowed) >>JOURNAL/journal; echo >DATA/out/new'}]}
    apply: {steps: [*look]}
  b: {plan: {steps: [{run: cat DATA/notes/hidden}]}}
  c: {plan: {steps: [{run: echo >DATA/notes/allowed}]}}
`, "DATA", n.Dir), "a", "b", "c"))
	pull.Answer(t, 1, "| planned |", "hides "+n.Dir+"/notes/hidden", "--sandbox-read", "not let runs write "+n.Dir+"/notes/allowed", "--sandbox-write")
	pull.Ask(t, "atoll apply -d a", "Ran Apply")
	equal(t, "what the runs saw", r.journal.Lines(), []string{".aws/config plan plan notes/allowed", ".aws/config apply apply notes/allowed"})
	harness.Eventually(t, "the jobs' homes to be removed", func() bool {
		homes, err := os.ReadDir(n.Dir + "/homes")
		return err == nil && len(homes) == 0
	})
}

const withoutLandlock = "HARNESS_WITHOUT_LANDLOCK"

// With withoutLandlock set, this program executes its arguments as on a kernel that lacks Landlock.
func init() {
	if os.Getenv(withoutLandlock) == "" {
		return
	}
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the number of the call
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_LANDLOCK_CREATE_RULESET, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		panic(errno)
	}
	panic(unix.Exec(os.Args[1], os.Args[1:], os.Environ()))
}

func TestNodeWithoutLandlockTakesNoRunsAndSaysWhy(t *testing.T) {
	r := prepare(t, harness.ClusterConfig{Size: 1, Env: []string{withoutLandlock + "=1", "ATOLL_SANDBOX=on"}, Args: []string{"--node-timeout", "1s"}})
	self, err := os.Executable()
	must(t, err)
	n := r.Nodes[0]
	n.Prefix = []string{self}
	doctor := n.Command()
	doctor.Args[slices.Index(doctor.Args, "server")] = "doctor"
	out, _ := doctor.CombinedOutput()
	contains(t, string(out), "FAIL", "the kernel has no Landlock", "--sandbox=off")

	harness.Start(t, n)
	r.awaitStatus(t, "takes no runs: it cannot put runs in a sandbox")
	r.awaitStatus(t, "leader")
	pull := r.open(t, "feature", "db")
	pull.Answer(t, 1, "the kernel has no Landlock", "--sandbox=off")

	n.Stop(t)
	n.Launch(t, "--sandbox=off")
	n.AwaitReady(t)
	pull.Ask(t, "atoll plan", "| planned |")
}
