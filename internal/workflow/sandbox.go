package workflow

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/providers"
	"github.com/atoll/atoll/internal/sandbox"
)

// Sandbox is what contains a stage.
type Sandbox struct {
	Policy sandbox.Policy `json:"policy"`
	// Env has the job's HOME and TMPDIR.
	Env []string `json:"env,omitempty"`
	// Private is a directory for the provider cache's work, which the stage cannot write.
	Private string `json:"private,omitempty"`
}

// contain calls execute with only the stage's rights. That goes for this program's own use
// of files too, since a step decides which paths those are. All the steps are in the same
// sandbox, so one can signal a process that another has left running.
func (s Stage) contain(execute func() error) error {
	if s.Sandbox == nil {
		return execute()
	}
	proc.GuardMemory() // a step could otherwise attach to the thread that started it
	fetcher := s.fetcher()
	for _, entry := range s.Sandbox.Env {
		name, value, _ := strings.Cut(entry, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	box := sandbox.NewBox(s.Sandbox.Policy)
	defer box.Close()
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	return box.Do(func() error {
		proc.LowerPriority()
		if s.Providers.Dir != "" {
			listener, err := providers.Listen(s.Scratch)
			if err != nil {
				return err
			}
			serving.Go(func() { fetcher.Serve(ctx, listener) })
		}
		return execute()
	})
}

func startWatch(checkout string) (*sandbox.Watch, error) {
	proc.GuardStarts()
	return sandbox.StartWatch(checkout)
}

func (s Stage) fetcher() providers.Fetcher {
	f := providers.Fetcher{Cache: s.Providers, Private: s.Sandbox.Private, Env: os.Environ(), Programs: map[string]string{}}
	for distribution, program := range programs {
		if f.Programs[program] = s.Binary.Path; distribution != s.Binary.Tool.Distribution {
			f.Programs[program], _ = exec.LookPath(program)
		}
	}
	return f
}

// LastOutput returns the end of what a stage that failed has printed, with its filters applied.
func (s Stage) LastOutput(r Result, log *io.SectionReader) string {
	const limit = 16 << 10
	if s.runsHooks() {
		r = Result{State: fsm.RunFailed, Output: []LogRange{{From: max(log.Size()-limit, 0), To: log.Size(), Custom: true}}}
	}
	last := &lastBytes{limit: limit}
	_, _ = r.Show(last, log) // an explanation is optional
	return string(last.data)
}
