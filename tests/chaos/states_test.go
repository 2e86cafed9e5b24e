package chaos

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
)

// The Terraform states that the cluster keeps: one project's, and those of the clients in backend_test.go.

// keptDir is the one project without a backend.
const keptDir = "stateful"

var (
	stepPattern = regexp.MustCompile(`"step(\d+)"`)
	// plannedStepPattern finds the step that a plan saw in the state, if any, and its own.
	plannedStepPattern = regexp.MustCompile(`input\s+= (?:"step(\d+)" -> )?"step(\d+)"`)
)

func number(match []string, group int) (n int) {
	if match != nil {
		n, _ = strconv.Atoi(match[group])
	}
	return n
}

// awaitStates waits for the format from which the cluster keeps states, and reports whether that came before ctx ended.
func (w *world) awaitStates(ctx context.Context) bool {
	for i := 0; pause(ctx, 500*time.Millisecond); i++ {
		if status, _ := w.Nodes[i%len(w.Nodes)].Status(); status.Format >= int(fsm.Format2) {
			return true
		}
	}
	return false
}

// keptAuthor takes the kept project through one pull request after another. Each raises a number in its state.
func (w *world) keptAuthor(ctx context.Context) {
	t, r := w.t, w.random(201)
	for step := 1; pause(ctx, between(r, time.Second, 5*time.Second)); step++ {
		branch := fmt.Sprint("step", step)
		// It is never merged. If the other projects had a resource of its name, they would seem to be this one, moved.
		journal := strings.Replace(w.journalResource(keptDir, branch+"v0"), `"journal"`, `"kept"`, 1)
		p := w.open(branch, map[string]string{
			keptDir + "/main.tf": journal + fmt.Sprintf("resource \"terraform_data\" \"step\" { input = %q }\n", branch),
		})
		if await(ctx, func() bool { return p.planned(t) }); ctx.Err() != nil {
			return
		}
		p.commands = append(p.commands, comment{ID: p.Comment(t, "atoll apply"), Body: "apply"})
		if await(ctx, func() bool { return p.answered(t) }); ctx.Err() == nil {
			p.close(t)
		}
	}
}

// stateVersions downloads every version of every state. One that cannot be read has no content.
func (w *world) stateVersions() map[string][]stateContent {
	t, api, all := w.t, w.Leader(w.t).API, map[string][]stateContent{}
	for _, s := range harness.All(t, w.Cluster, (*client.Client).States) {
		if s.Latest == nil {
			continue
		}
		for _, v := range harness.Ask(t, w.Cluster, func(api *client.Client, ctx context.Context) ([]wire.StateVersion, error) {
			return api.StateVersions(ctx, wire.StateVersionQuery{State: s.Name})
		}) {
			var file []byte
			content, err := api.ReadState(t.Context(), s.Name, v.Version)
			if err == nil {
				file, err = io.ReadAll(content)
				content.Close()
			}
			if err != nil {
				t.Errorf("read version %d of %s: %v", v.Version, s.Name, err)
			}
			all[s.Name] = append(all[s.Name], contentOf(file))
		}
	}
	return all
}

// stateOp is one request of a backend's client.
type stateOp struct {
	State, Method, Lock string
	// Content is what was written or read.
	Content      stateContent
	Call, Return time.Duration
	Result       leaseResult
}

// backendState is the model.
type backendState struct {
	lock    string
	content stateContent
	// over is set once every request with a known result has had its turn.
	over bool
}

func (s backendState) step(op stateOp) (bool, backendState) {
	next, possible := s, true
	switch now := s.content; op.Method {
	case http.MethodGet:
		possible = op.Content == now
	case http.MethodPost:
		follows := now == stateContent{} || now == op.Content || now.Lineage == op.Content.Lineage && now.Serial < op.Content.Serial
		next.content, possible = op.Content, s.lock == op.Lock && follows
	case "LOCK":
		next.lock, possible = op.Lock, s.lock == "" || s.lock == op.Lock
	case "UNLOCK":
		next.lock, possible = "", s.lock == "" || s.lock == op.Lock || op.Lock == ""
		if !possible && op.Result == granted { // a repeat, which leaves the next holder's lock alone
			return true, s
		}
	default:
		next.over = true
	}
	switch op.Result {
	case denied:
		return !possible, s
	case unknown: // those without effect are left until the end, or the search would try them in every place
		return s.over || possible && next != s, next
	}
	return possible, next
}

var backendModel = porcupine.Model{
	Init: func() any { return backendState{} },
	Step: func(state, input, _ any) (bool, any) { return state.(backendState).step(input.(stateOp)) },
}

func checkStateOutlivesNodes(e evidence) (v violations) {
	const guarantee = "State outlives nodes"
	var kept stateContent
	latest := map[string]stateContent{}
	for name, versions := range e.States {
		for i, version := range versions {
			if before := latest[name]; i > 0 && (version.Serial < before.Serial || version.Lineage != before.Lineage) {
				v.add(guarantee, "%s went back from %+v to %+v", name, before, version)
			}
			latest[name] = version
		}
		if strings.HasSuffix(name, ":"+keptDir+"/"+fsm.DefaultStateFile) {
			kept = latest[name]
		}
	}

	histories := map[string][]porcupine.Operation{}
	for _, op := range e.StateOps {
		if op.Method == http.MethodPost && op.Result == granted && !slices.Contains(e.States[op.State], op.Content) {
			v.add(guarantee, "the write of %+v to %s was acknowledged, and is not among its versions", op.Content, op.State)
		}
		end := int64(op.Return)
		if op.Result == unknown {
			end = math.MaxInt64
		}
		histories[op.State] = append(histories[op.State], porcupine.Operation{Input: op, Call: int64(op.Call), Return: end})
	}
	for name, history := range histories {
		history = append(history,
			porcupine.Operation{Input: stateOp{Method: http.MethodGet, Content: latest[name], Result: granted}, Call: math.MaxInt64 - 4, Return: math.MaxInt64 - 3},
			porcupine.Operation{Input: stateOp{Result: granted}, Call: math.MaxInt64 - 2, Return: math.MaxInt64 - 1})
		if result := porcupine.CheckOperationsTimeout(backendModel, history, time.Minute); result != porcupine.Ok {
			v.add(guarantee, "the history of state %s is not shown to be linearizable: %s", name, result)
		}
	}

	// Each plan must see what an earlier pull request saw or was told is applied. The end must also see what was applied late.
	least, last := 0, 0
	for _, p := range e.Pulls {
		step, floor := 0, least
		for _, a := range p.Answers {
			if m := plannedStepPattern.FindStringSubmatch(a.Body); m != nil {
				if step, least = number(m, 2), max(least, number(m, 1)); number(m, 1) < floor {
					v.add(guarantee, "#%d was planned on step %d, after the state had step %d", p.Number, number(m, 1), floor)
				}
			} else if strings.HasPrefix(a.Body, "Ran Apply") && repliesTo(a.Body) != 0 && strings.Contains(a.Body, "| applied |") {
				least = max(least, step)
			}
		}
		if slices.ContainsFunc(e.Runs, func(r wire.Run) bool { return r.Pull == p.Number && isKeptApply(r) }) {
			if last = max(last, step); step == 0 {
				v.add(guarantee, "#%d was applied, and no comment shows the step that it planned", p.Number)
			}
		}
	}
	if last = max(last, least); kept.Step < last {
		v.add(guarantee, "the state of %s ends at step %d, after it had step %d", keptDir, kept.Step, last)
	}
	return v
}

func isKeptApply(r wire.Run) bool {
	return r.Dir == keptDir && r.Kind == "apply" && r.State == "succeeded"
}

// isRightlyStale reports whether a run of the kept project was refused because of an earlier
// apply that was cut off or failed, and whose state may have been saved late, or rescued.
func isRightlyStale(e evidence, r wire.Run) bool {
	if r.Dir != keptDir || r.Cause != string(fsm.CauseStateChanged) && !strings.Contains(r.Detail, "the plan is held") {
		return false
	}
	return slices.ContainsFunc(e.Pulls, func(p pullEvidence) bool {
		return p.Number < r.Pull && slices.ContainsFunc(p.Answers, func(a comment) bool {
			return strings.HasPrefix(a.Body, "Ran Apply") && strings.Contains(a.Body, keptDir) && !strings.Contains(a.Body, "| applied |")
		})
	})
}
