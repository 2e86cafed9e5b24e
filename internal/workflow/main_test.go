package workflow_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/terraform"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/tests/harness"
)

// TestMain makes this binary a supervisor when it is called with: supervise DIR STAGE.
// The shims call it too.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == terraform.ShimCommand {
		os.Exit(terraform.Shim(os.Args[2:]))
	}
	if len(os.Args) != 4 || os.Args[1] != "supervise" {
		m.Run()
		return
	}
	var stage workflow.Stage
	err := json.Unmarshal([]byte(os.Args[3]), &stage)
	if err == nil {
		err = proc.Dir(os.Args[2]).Supervise(func(s *proc.Session) []byte {
			data, _ := json.Marshal(stage.Execute(s))
			return data
		})
	}
	if err != nil {
		fmt.Println(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func section(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func sh(line string, modes ...config.Output) config.Step {
	return config.Step{Kind: config.StepRun, Command: config.Command{Line: line}, Output: modes}
}

func builtIn(kind config.StepKind, extra ...string) config.Step {
	return config.Step{Kind: kind, ExtraArgs: extra}
}

func setEnv(name, value string) config.Step {
	return config.Step{Kind: config.StepEnv, Name: name, Value: value}
}

func envFrom(name, line string) config.Step {
	return config.Step{Kind: config.StepEnv, Name: name, Command: config.Command{Line: line}}
}

// project is a checkout with one project. Its Stage is the pattern for those that run there.
type project struct {
	*testing.T
	workflow.Stage
}

// newProject makes the test parallel. program may be empty. Steps can call it as $TF.
func newProject(t *testing.T, program string) *project {
	t.Parallel()
	p := &project{T: t}
	p.Checkout, p.BinDir = t.TempDir(), t.TempDir()
	p.Project = fsm.Project{Dir: "live/my db", Workspace: fsm.DefaultWorkspace}
	p.Facts.Pull = fsm.PullID{Repo: fsm.Repo{Host: "forge.test", Name: "ops/eu/infra"}, Number: 7}
	p.Env = []string{"TF_CLI_CONFIG_FILE=" + harness.TerraformRC(t), "CHECKPOINT_DISABLE=1"}
	must(t, os.MkdirAll(p.path("."), 0o755))
	if program != "" {
		distribution, err := workflow.ParseDistribution(program)
		must(t, err)
		p.Binary = workflow.Binary{Path: harness.Tool(t, program), Tool: fsm.Tool{Distribution: distribution, Version: "1.11.0"}}
		must(t, os.Symlink(p.Binary.Path, filepath.Join(p.BinDir, program+"1.11.0")))
		p.Env = append(p.Env, "TF="+program+"1.11.0")
	}
	return p
}

// withBoth runs a test with Terraform and with OpenTofu.
func withBoth(t *testing.T, test func(*project)) {
	t.Parallel()
	for _, program := range []string{"terraform", "tofu"} {
		t.Run(program, func(t *testing.T) { test(newProject(t, program)) })
	}
}

func (p *project) path(name string) string { return filepath.Join(p.Checkout, p.Project.Dir, name) }

func (p *project) write(name, content string) {
	must(p.T, os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	must(p.T, os.WriteFile(p.path(name), []byte(content), 0o755))
}

func (p *project) read(name string) string {
	data, _ := os.ReadFile(p.path(name))
	return string(data)
}

// run is a stage under a real supervisor.
type run struct {
	*testing.T
	workflow.Result
	stage  workflow.Stage
	dir    proc.Dir
	exited <-chan struct{}
	stop   func()
	ended  chan struct{}

	text, policies, log string
	output              fsm.Output
}

// start runs the given steps, or else the default workflow's.
func (p *project) start(kind fsm.RunKind, steps ...config.Step) *run {
	p.Helper()
	s, pattern := p.Stage, workflow.NewStage(kind, config.DefaultWorkflow())
	s.Kind, s.Steps, s.Grace, s.Scratch = kind, steps, harness.Patience, p.TempDir()
	if steps == nil {
		s.Steps = pattern.Steps
	}
	data, err := json.Marshal(s)
	must(p.T, err)
	stop := make(chan struct{})
	r := &run{T: p.T, stage: s, dir: proc.Dir(p.TempDir()), stop: sync.OnceFunc(func() { close(stop) }), ended: make(chan struct{})}
	lock, err := disk.TryLock(filepath.Join(string(r.dir), "checkout"))
	must(p.T, err)
	defer lock.Close()
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.Scratch, "GORACE=atexit_sleep_ms=0", "USER_NAME=the server's"}
	r.exited, err = r.dir.Spawn([]string{"supervise", string(r.dir), string(data)}, env, lock)
	must(p.T, err)
	go func() {
		defer close(r.ended)
		_ = r.dir.Await(context.Background(), stop, r.exited, s.Grace)
	}()
	p.Cleanup(func() { r.stop(); <-r.ended })
	return r
}

func (p *project) do(kind fsm.RunKind, steps ...config.Step) *run {
	p.Helper()
	return p.start(kind, steps...).wait()
}

func (r *run) readLog() string {
	data, _ := os.ReadFile(r.dir.Log())
	return string(data)
}

func (r *run) awaitLog(text string) {
	r.Helper()
	harness.Eventually(r, "the log to say "+text, func() bool { return strings.Contains(r.readLog(), text) })
}

func (r *run) wait() *run {
	r.Helper()
	select {
	case <-r.ended:
	case <-time.After(harness.Patience):
		r.Fatalf("the run does not end:\n%s", r.readLog())
	}
	if json.Unmarshal(r.dir.Result(), &r.Result) != nil {
		r.Result = r.stage.Killed("no result")
	}
	var text, policies strings.Builder
	var err error
	r.log = r.readLog()
	r.output, err = r.Show(&text, section(r.log))
	must(r.T, err)
	must(r.T, r.ShowPolicies(&policies, section(r.log)))
	r.text, r.policies = text.String(), policies.String()
	return r
}

// expect checks the state, and that the error, text or policies have each part.
func (r *run) expect(state fsm.RunState, parts ...string) *run {
	r.Helper()
	if r.State != state {
		r.Fatalf("the run is %s (%s), want %s:\n%.5000s", r.State, r.Error, state, r.log)
	}
	all := r.Error + "\n" + r.text + r.policies
	for _, part := range parts {
		if !strings.Contains(all, part) {
			r.Errorf("%q is missing from:\n%.5000s", part, all)
		}
	}
	return r
}

func (r *run) succeeds(parts ...string) *run {
	r.Helper()
	return r.expect(fsm.RunSucceeded, parts...)
}

func (r *run) fails(parts ...string) *run {
	r.Helper()
	return r.expect(fsm.RunFailed, parts...)
}

func (r *run) shows(want string) {
	r.Helper()
	if r.text != want {
		r.Errorf("it shows\n%s\nwant\n%s", r.text, want)
	}
}

func (r *run) sums(want fsm.Summary) *run {
	r.Helper()
	if r.output.Summary != want {
		r.Errorf("the summary is %+v, want %+v:\n%s", r.output.Summary, want, r.log)
	}
	return r
}
