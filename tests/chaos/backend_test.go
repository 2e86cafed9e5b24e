package chaos

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

// People's own OpenTofu, with the cluster as its http backend.

const (
	backendClients = 3
	// roundsPerState keeps a state's writes well below the 100 versions that are kept, so that each can be looked for.
	roundsPerState = 10

	backendProject = `terraform {
  backend "http" {}
}

variable "label" {}

resource "terraform_data" "write" { input = var.label }
`
)

// useBackend has the clients apply to one state at the same moment, round after round.
func (w *world) useBackend(ctx context.Context) {
	t, r := w.t, w.random(200)
	proxy := httptest.NewServer(http.HandlerFunc(w.passToBackend))
	defer proxy.Close()
	program, rc := harness.Tool(t, "tofu"), harness.TerraformRC(t)
	var initialized [backendClients]bool
	for round := 0; pause(ctx, between(r, 2*time.Second, 6*time.Second)); round++ {
		address := fmt.Sprintf("%s/shared%d", proxy.URL, round/roundsPerState)
		var clients sync.WaitGroup
		var failed atomic.Bool
		for i := range backendClients {
			dir := filepath.Join(w.Dir, fmt.Sprint("client", i))
			must(t, os.MkdirAll(dir, 0o755))
			must(t, os.WriteFile(filepath.Join(dir, "main.tf"), []byte(backendProject), 0o644))
			tofu := func(args ...string) bool {
				cmd := exec.CommandContext(ctx, program, args...)
				cmd.Dir, cmd.Env = dir, []string{
					"HOME=" + dir, "TF_CLI_CONFIG_FILE=" + rc, "TF_CLI_ARGS=-no-color -input=false", "TF_HTTP_USERNAME=client", "TF_HTTP_PASSWORD=" + w.APISecret,
					"TF_HTTP_ADDRESS=" + address, "TF_HTTP_LOCK_ADDRESS=" + address, "TF_HTTP_UNLOCK_ADDRESS=" + address,
				}
				output, err := cmd.CombinedOutput()
				if err != nil {
					_ = os.WriteFile(filepath.Join(dir, fmt.Sprintf("round%d.log", round)), output, 0o644)
				}
				return err == nil
			}
			clients.Go(func() {
				initialized[i] = initialized[i] || tofu("init", "-reconfigure")
				if !initialized[i] || !tofu("apply", "-auto-approve", "-lock-timeout=5s", fmt.Sprintf("-var=label=c%dr%d", i, round)) {
					failed.Store(true)
				}
			})
		}
		// A client that failed may have left its lock. This is what Terraform's force-unlock sends.
		if clients.Wait(); failed.Load() {
			req, _ := http.NewRequestWithContext(ctx, "UNLOCK", address, http.NoBody)
			req.SetBasicAuth("operator", w.APISecret)
			w.passToBackend(httptest.NewRecorder(), req)
		}
	}
}

// A new connection for each request tells one that never left from one that may have arrived.
var backendCaller = &http.Client{Timeout: 8 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

// passToBackend sends a request on to a random node, and records it.
func (w *world) passToBackend(rw http.ResponseWriter, in *http.Request) {
	body, err := io.ReadAll(in.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	op := stateOp{State: in.URL.Path[1:], Method: in.Method}
	if in.Method == http.MethodPost {
		op.Lock, op.Content = in.URL.Query().Get("ID"), contentOf(body)
	} else {
		var lock struct{ ID string }
		_ = json.Unmarshal(body, &lock)
		op.Lock = lock.ID
	}
	out, _ := http.NewRequestWithContext(w.t.Context(), in.Method, w.Nodes[rand.IntN(len(w.Nodes))].URL+"/v1/states"+in.URL.RequestURI(), bytes.NewReader(body))
	out.Header = in.Header.Clone()

	op.Call = time.Since(epoch)
	resp, err := backendCaller.Do(out)
	if err == nil {
		body, err = io.ReadAll(resp.Body)
		resp.Body.Close()
	}
	op.Return = time.Since(epoch)
	status := http.StatusBadGateway
	if err == nil {
		status = resp.StatusCode
	}

	dial, _ := errors.AsType[*net.OpError](err)
	switch isRead := in.Method == http.MethodGet; {
	case isRead && status == http.StatusOK:
		op.Result, op.Content = granted, contentOf(body)
	case status == http.StatusOK, isRead && (status == http.StatusNoContent || status == http.StatusNotFound): // the last two mean "no state" to Terraform
		op.Result = granted
	case isRead || dial != nil && dial.Op == "dial": // it cannot have changed anything
	case status == http.StatusConflict || status == http.StatusLocked:
		op.Result = denied
	default:
		op.Result = unknown
	}
	if op.Result != "" {
		w.mu.Lock()
		w.stateOps = append(w.stateOps, op)
		w.mu.Unlock()
	}
	if rw.WriteHeader(status); err == nil {
		_, _ = rw.Write(body)
	}
}

// stateContent stands for a state file. The zero value is no state.
type stateContent struct {
	Digest  string
	Serial  uint64
	Lineage string
	// Step is the last one that a state of the kept project has.
	Step int
}

func contentOf(file []byte) (c stateContent) {
	if len(file) > 0 {
		_ = json.Unmarshal(file, &c)
		c.Digest, c.Step = fmt.Sprintf("%.8x", sha256.Sum256(file)), number(stepPattern.FindStringSubmatch(string(file)), 1)
	}
	return c
}
