package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/store/blob"
)

// render returns the body of a message's comment.
func (r *reporter) render(ctx context.Context, f forge.Forge, m fsm.Message) (string, error) {
	var draft Draft
	if err := r.store.View(func(v *fsm.View) { draft = r.Draft(v, m) }); err != nil {
		return "", err
	}
	return draft.Markdown(f.Limits().Comment, func(id fsm.BlobID) (io.ReadCloser, error) { return r.openOutput(ctx, id) })
}

// Draft is all that the state says for one comment. It lacks only the runs' output.
type Draft struct {
	answer  answer
	message fsm.Message
}

// Draft reads the job and the runs that a message is about.
func (c Config) Draft(v *fsm.View, m fsm.Message) Draft {
	a := answer{Config: c, advisor: newAdvisor(v, c.Grammar, m.Pull), late: m.Run != 0, inDoubt: map[fsm.RunID]bool{}}
	a.job, _ = v.Job(m.Job)
	for i, s := range a.job.Skipped {
		a.job.Skipped[i].Reason = v.IfApplied(s.Reason)
	}
	for _, g := range v.Guards() {
		run, _ := v.Run(g.Run)
		a.inDoubt[g.Run] = run.InDoubt
	}
	for _, run := range v.RunsOf(m.Job) {
		switch {
		case a.late && run.ID != m.Run, !a.late && (run.Hidden() || run.Kind == fsm.RunPostHooks):
		case run.Kind == fsm.RunDiscover:
			a.discovery = run
		default:
			a.results = append(a.results, resultOf(v, run))
		}
	}
	return Draft{a, m}
}

func resultOf(v *fsm.View, run fsm.Run) result {
	r := result{Run: run}
	ws, _ := v.Workspace(run.Pull, run.Project)
	r.applicable = ws.Plan != nil && ws.Plan.Run == run.ID
	r.unreviewed = r.applicable && ws.Plan.Unreviewed
	for _, id := range run.Rescued {
		if rescue, ok := v.Rescue(id); ok {
			r.rescued = append(r.rescued, rescue)
		}
	}
	return r
}

// Markdown returns the comment in at most limit bytes. open opens a blob.
func (d Draft) Markdown(limit int, open func(fsm.BlobID) (io.ReadCloser, error)) (string, error) {
	a, footer := d.answer, "\n\n"+marker(d.message)
	if page := a.pullURL(d.message.Pull); page != "" && (a.discovery.ID != 0 || len(a.results) > 0) {
		footer = "\n\n<sub>[Runs and logs](" + page + ")</sub>" + footer
	}
	if err := a.load(limit-len(footer), open); err != nil {
		return "", err
	}
	return a.fit(limit-len(footer)) + footer, nil
}

func (r *reporter) openOutput(ctx context.Context, id fsm.BlobID) (io.ReadCloser, error) {
	output, err := r.store.Blobs().Open(ctx, id)
	if errors.Is(err, blob.ErrNotFound) || errors.Is(err, blob.ErrUnknownKey) {
		return io.NopCloser(strings.NewReader("The output cannot be read: " + err.Error())), nil
	}
	return output, err
}

const (
	// minExcerpt is the smallest excerpt, in bytes. It still holds an error's heading
	// and its last lines.
	minExcerpt = 1024
	// When a comment is shortened, the details of minDetails projects are kept in
	// preference to table rows. If more projects failed, up to maxUrgentDetails are
	// kept.
	minDetails, maxUrgentDetails = 5, 25
)

// excerptLimit returns how many bytes of one output to keep for a comment of limit
// bytes. It bounds the memory that a job with thousands of projects needs.
func (a answer) excerptLimit(limit int) int {
	return max(min(limit, 8*limit/max(len(a.results), 1)), minExcerpt)
}

// load reads an excerpt of each run's output, for a comment of limit bytes.
func (a answer) load(limit int, open func(fsm.BlobID) (io.ReadCloser, error)) error {
	read := func(id fsm.BlobID, into *excerpt) error {
		if id == "" {
			return nil
		}
		output, err := open(id)
		if err == nil {
			*into, err = readExcerpt(output, a.excerptLimit(limit), a.ColourNested)
			_ = output.Close()
		}
		return err
	}
	for i := range a.results {
		r := &a.results[i]
		r.loadDifferences(open)
		if err := errors.Join(read(r.Output.Shown, &r.excerpt), read(r.Output.Policies, &r.policies)); err != nil {
			return fmt.Errorf("load the output of run %d: %w", r.ID, err)
		}
	}
	return nil
}

// fit renders the answer in at most limit bytes. To make it fit, it first shortens the
// outputs, then drops projects' details, and then drops table rows. Projects that need
// attention are dropped last.
func (a answer) fit(limit int) string {
	if a.late {
		a.job.Skipped = nil // the first answer already listed them
	}
	a.results = slices.Clone(a.results)
	a.maxRows = len(a.results) + len(a.job.Skipped) + len(a.job.Projects) + len(a.job.Confirmed) + len(a.job.Waivers) + len(a.job.Unapplied) + len(a.job.Unmerged)
	a.maxDetails = a.maxRows
	keptDetails := min(max(a.count(func(r result) bool { return r.urgency() >= urgencyFailed }), minDetails), maxUrgentDetails)
	for perOutput := a.excerptLimit(limit); ; {
		body := a.markdown()
		switch {
		case len(body) <= limit:
			return body
		case perOutput > minExcerpt:
			perOutput = max(perOutput*3/4, minExcerpt)
			for i, r := range a.results {
				a.results[i].excerpt, a.results[i].policies = r.excerpt.within(perOutput), r.policies.within(perOutput)
			}
		case a.maxDetails > keptDetails:
			a.maxDetails = max(a.maxDetails*3/4, keptDetails)
		case a.maxRows > 0:
			a.maxRows = a.maxRows * 3 / 4
			a.maxDetails = min(a.maxDetails, a.maxRows)
		default: // no forge's limit is this low
			return shorten(body, limit)
		}
	}
}
