package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// pullRecord is what one author did on one pull request.
type pullRecord struct {
	*harness.Pull
	heads []string
	// notes are the indexes of the heads that changed no project.
	notes    []int
	commands []comment
	closed   bool
	// complete is how many of commands are known to have been answered.
	complete int
}

// noState is a backend that forgets its state when Terraform ends.
const noState = "terraform {\n  backend \"inmem\" {}\n}\n"

// project keeps no state between applies, so that no state's lock or staleness check can hide an apply
// that overlaps or runs twice. Its apply leaves a state file that is no project's, which must be rescued.
func (w *world) project(name, version string) map[string]string {
	return map[string]string{name + "/main.tf": noState + w.journalResource(name, version) + w.trespass() + `
resource "terraform_data" "stray" {
  provisioner "local-exec" {
    command = "echo ${terraform_data.journal.input} > stray.tfstate"
  }
}
`}
}

// journalResource writes a label to the journal. The label is fixed when it is planned, and so names the plan.
func (w *world) journalResource(name, version string) string {
	return fmt.Sprintf(`resource "terraform_data" "journal" {
  input            = "plan-%[2]s-${plantimestamp()}"
  triggers_replace = %[2]q

  provisioner "local-exec" {
    command = "for word in begin tick tick tick tick tick tick tick tick end; do echo $word %[1]s ${self.input} >> '%[3]s'; sleep 0.3; done"
  }
}
`, name, version, w.journal.Path("journal"))
}

// open opens a pull request that the checkers will look at.
func (w *world) open(branch string, files map[string]string) *pullRecord {
	p := &pullRecord{Pull: w.repo.OpenPull(w.t, branch, files)}
	p.heads = []string{p.Head(w.t)}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pulls = append(w.pulls, p)
	return p
}

// await looks less often as the wait grows, since each look costs Gitea several git processes.
func await(ctx context.Context, done func() bool) {
	for wait := 500 * time.Millisecond; pause(ctx, wait) && !done(); {
		wait = min(2*wait, 3*time.Second)
	}
}

// author opens pull requests and works on them, mostly waiting for each answer
// and sometimes not. Authors contend for the projects.
func (w *world) author(ctx context.Context, id int) {
	t, r := w.t, w.random(uint64(id)+1)
	for n := 0; ctx.Err() == nil; n++ {
		name, branch := fmt.Sprintf("project%d", r.IntN(authors+1)), fmt.Sprintf("a%dn%d", id, n)
		p := w.open(branch, w.project(name, branch+"v0"))
		planned := func() bool { return p.planned(t) }
		await(ctx, planned)

		script := []string{"apply"}
		if r.IntN(3) == 0 { // the plan is kept, unless another author has applied since
			script = []string{"note", "apply"}
		}
		for range r.IntN(4) {
			step := []string{"apply", "apply", "plan", "plan", "push", "push", "cancel", "unlock", "help"}[r.IntN(9)]
			if script = append(script, step); (step == "plan" || step == "push") && r.IntN(3) > 0 {
				script = append(script, "apply")
			}
		}
		for _, step := range script {
			patient := r.IntN(4) > 0
			if ctx.Err() != nil {
				return
			}
			if step == "push" || step == "note" {
				files := w.project(name, fmt.Sprintf("%sv%d", branch, len(p.heads)))
				if step == "note" {
					files, p.notes = map[string]string{"notes.md": branch}, append(p.notes, len(p.heads))
				}
				p.heads = append(p.heads, p.Push(t, files))
				w.recordStop(ctx, p, `"synchronized"`, p.heads[len(p.heads)-1])
			} else {
				p.commands = append(p.commands, comment{ID: p.Comment(t, "atoll "+step), Body: step, Pushes: len(p.heads) - 1})
			}
			if step == "cancel" {
				w.recordStop(ctx, p, `"atoll cancel"`, fmt.Sprintf("#issuecomment-%d\"", p.commands[len(p.commands)-1].ID))
			}
			if patient {
				await(ctx, func() bool { return p.answered(t) })
			} else {
				pause(ctx, between(r, 0, time.Second))
			}
		}
		// A head that is closed before it is seen is rightly never planned.
		if await(ctx, planned); ctx.Err() == nil {
			p.close(t)
			w.recordStop(ctx, p, `"action": "closed"`, p.URL+`"`)
		}
	}
}

func (p *pullRecord) close(t *testing.T) {
	p.Close(t)
	p.closed = true
}

// planned reports whether the head's plan has ended, or awaits a lock.
func (p *pullRecord) planned(t *testing.T) bool {
	return settledPlan(p.Statuses(t, p.heads[len(p.heads)-1]))
}

func (p *pullRecord) answered(t *testing.T) bool {
	if p.closed && p.complete == len(p.commands) {
		return true
	}
	answers := p.Answers(t)
	for p.complete < len(p.commands) && slices.ContainsFunc(answers, func(body string) bool { return repliesTo(body) == p.commands[p.complete].ID }) {
		p.complete++
	}
	return p.complete == len(p.commands) && (p.closed || p.planned(t))
}

func (p *pullRecord) evidence(t *testing.T, bot string) pullEvidence {
	e := pullEvidence{Number: p.Number, Closed: p.closed, Heads: p.heads, Notes: p.notes, Commands: p.commands, Statuses: map[string]map[string]harness.Status{}}
	for _, c := range p.Comments(t) {
		if c.Author == bot {
			e.Answers = append(e.Answers, comment{ID: c.ID, Body: c.Body})
		}
	}
	for _, head := range p.heads {
		e.Statuses[head] = p.Statuses(t, head)
	}
	return e
}

var epoch = time.Now()

// leaseClient works on the lease of the moment through random nodes. The name
// changes often, which keeps each history small enough to check.
func (w *world) leaseClient(ctx context.Context, id int) {
	r := w.random(uint64(id) + 100)
	var token uint64
	for n := 0; pause(ctx, between(r, 50*time.Millisecond, 300*time.Millisecond)); n++ {
		op := leaseOp{Lease: fmt.Sprintf("lease%d", time.Since(epoch)/(6*time.Second)), Kind: []string{"acquire", "wait", "get", "get", "renew", "release", "release"}[r.IntN(7)], Token: token}
		api := w.Nodes[r.IntN(len(w.Nodes))].API
		call, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		var lease wire.Lease
		var err error
		op.Call = time.Since(epoch)
		switch op.Kind {
		case "acquire", "wait":
			op.Holder = fmt.Sprintf("c%dn%d", id, n)
			req := wire.AcquireLease{Holder: op.Holder, TTLSeconds: 24 * 3600}
			if op.Kind == "wait" {
				req.WaitSeconds = 0.5
			}
			lease, err = api.AcquireLease(call, op.Lease, req)
		case "get":
			lease, err = api.Lease(call, op.Lease)
		case "renew":
			lease, err = api.RenewLease(call, op.Lease, token)
		case "release":
			err = api.ReleaseLease(call, op.Lease, token)
		}
		op.Return = time.Since(epoch)
		cancel()

		problem, _ := errors.AsType[*wire.Problem](err)
		dial, _ := errors.AsType[*net.OpError](err)
		switch {
		case err == nil:
			op.Result, op.SeenHolder, op.SeenToken = granted, lease.Holder, lease.Token
			token = max(token, lease.Token)
		case problem != nil && (problem.Status == http.StatusConflict || problem.Status == http.StatusNotFound):
			op.Result = denied
		case op.Kind == "get" || op.Kind == "renew" || dial != nil && dial.Op == "dial":
			continue // it cannot have changed anything
		default:
			op.Result = unknown
		}
		w.mu.Lock()
		w.leases = append(w.leases, op)
		w.mu.Unlock()
	}
}
