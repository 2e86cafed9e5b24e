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

// render gathers what a message is about, and writes its comment.
func (r *reporter) render(ctx context.Context, f forge.Forge, m fsm.Message) (string, error) {
	a := answer{Config: r.Config, late: m.Run != 0, inDoubt: map[fsm.RunID]bool{}}
	err := r.store.View(func(v *fsm.View) {
		a.job, _ = v.Job(m.Job)
		for _, g := range v.Guards() {
			run, _ := v.Run(g.Run)
			a.inDoubt[g.Run] = run.InDoubt
		}
		for _, run := range v.RunsOf(m.Job) {
			if a.late && run.ID != m.Run || !a.late && run.Hidden() || run.Kind == fsm.RunPostHooks {
				continue
			}
			result := result{Run: run}
			ws, _ := v.Workspace(run.Pull, run.Project)
			result.applicable = ws.Plan != nil && ws.Plan.Run == run.ID
			for _, id := range run.Rescued {
				if rescue, ok := v.Rescue(id); ok {
					result.rescued = append(result.rescued, rescue)
				}
			}
			if run.Kind == fsm.RunDiscover {
				a.resolve = run
			} else {
				a.results = append(a.results, result)
			}
		}
	})
	if err != nil {
		return "", err
	}
	end := "\n\n" + marker(m)
	if page := r.pullURL(m.Pull); page != "" && (a.resolve.ID != 0 || len(a.results) > 0) {
		end = "\n\n<sub>[Runs and logs](" + page + ")</sub>" + end
	}
	limit := f.Limits().Comment - len(end)
	if err := a.load(limit, func(id fsm.BlobID) (io.ReadCloser, error) { return r.openOutput(ctx, id) }); err != nil {
		return "", err
	}
	return a.fit(limit) + end, nil
}

func (r *reporter) openOutput(ctx context.Context, id fsm.BlobID) (io.ReadCloser, error) {
	output, err := r.store.Blobs().Open(ctx, id)
	if errors.Is(err, blob.ErrNotFound) || errors.Is(err, blob.ErrUnknownKey) {
		return io.NopCloser(strings.NewReader("The output cannot be read: " + err.Error())), nil
	}
	return output, err
}

const (
	// minExcerpt still holds an error's heading and its last lines.
	minExcerpt = 1024
	// Rows give way before the last minFolds do, or those of failures up to maxUrgentFolds.
	minFolds, maxUrgentFolds = 5, 25
)

// share is the most that one output may take of a comment. It bounds the
// memory that thousands of them need.
func (a answer) share(limit int) int {
	return max(min(limit, 8*limit/max(len(a.results), 1)), minExcerpt)
}

// load reads each output, once, for a comment of limit bytes.
func (a answer) load(limit int, open func(fsm.BlobID) (io.ReadCloser, error)) error {
	read := func(id fsm.BlobID, into *excerpt) error {
		if id == "" {
			return nil
		}
		output, err := open(id)
		if err == nil {
			*into, err = readExcerpt(output, a.share(limit))
			_ = output.Close()
		}
		return err
	}
	for i := range a.results {
		r := &a.results[i]
		if err := errors.Join(read(r.Output.Shown, &r.excerpt), read(r.Output.Policies, &r.policies)); err != nil {
			return fmt.Errorf("load the output of run %d: %w", r.ID, err)
		}
	}
	return nil
}

// fit writes the answer in at most limit bytes. The outputs give way first,
// then the folds, and then the table's rows; what needs attention goes last.
func (a answer) fit(limit int) string {
	if a.late {
		a.job.Skipped = nil // the first answer told of them
	}
	a.results = slices.Clone(a.results)
	a.rows = len(a.results) + len(a.job.Skipped) + len(a.job.Projects) + len(a.job.Confirmed) + len(a.job.Waivers)
	a.folds = a.rows
	keptFolds := min(max(a.count(func(r result) bool { return r.urgency() >= urgencyFailed }), minFolds), maxUrgentFolds)
	for share := a.share(limit); ; {
		body := a.markdown()
		switch {
		case len(body) <= limit:
			return body
		case share > minExcerpt:
			share = max(share*3/4, minExcerpt)
			for i, r := range a.results {
				a.results[i].excerpt, a.results[i].policies = r.excerpt.within(share), r.policies.within(share)
			}
		case a.folds > keptFolds:
			a.folds = max(a.folds*3/4, keptFolds)
		case a.rows > 0:
			a.rows = a.rows * 3 / 4
			a.folds = min(a.folds, a.rows)
		default: // no forge's limit is this low
			return shorten(body, limit)
		}
	}
}
