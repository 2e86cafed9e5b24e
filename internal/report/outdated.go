package report

import (
	"context"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/forge"
)

// maxHidden limits how many comments are hidden after one answer, since each takes a write.
const maxHidden = 10

// hideOutdated hides the comments whose plans a new plan replaces. After a plan of all
// projects that is every earlier plan comment, and otherwise those about the same
// single project. It is not retried, because the next plan hides whatever was missed.
func (r *reporter) hideOutdated(ctx context.Context, f forge.Forge, m fsm.Message, newest fsm.CommentID) {
	var job fsm.Job
	var runs []fsm.Run
	_ = r.store.View(func(v *fsm.View) { job, _ = v.Job(m.Job); runs = v.RunsOf(m.Job) }) // a failed read also ends the leadership
	if job.Verb != fsm.VerbPlan || job.Invalidated != "" || len(runs) == 0 || runs[0].State != fsm.RunSucceeded {
		return
	}
	const opening = "Ran Plan for "
	replaced := func(title string) bool {
		return job.ReplacesAll() && strings.HasPrefix(title, opening) ||
			slices.ContainsFunc(runs, func(run fsm.Run) bool { return title == opening+longLabel(run.Project) })
	}
	own, err := f.OwnComments(ctx, m.Pull)
	own = slices.DeleteFunc(own, func(c forge.Comment) bool {
		title, _, _ := strings.Cut(c.Body, "\n")
		return c.ID >= newest || c.Hidden || !comment.Marked(c.Body) || !replaced(strings.TrimSpace(title))
	})
	for i := len(own) - 1; i >= max(len(own)-maxHidden, 0) && err == nil; i-- {
		err = f.HideComment(ctx, own[i])
	}
	if err != nil && ctx.Err() == nil {
		r.quiet.Warn("cannot hide outdated plans", "pull", m.Pull.String(), "error", err)
	}
}
