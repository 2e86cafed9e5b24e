package report

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workqueue"
)

const (
	// maxDriftNoticeFailures is how often a notice is tried. That takes about three minutes.
	maxDriftNoticeFailures = 25
	// maxSlackProjects is how many projects a message names.
	maxSlackProjects = 20
)

// sendDriftNotices tells the receivers whenever a repository's findings have changed.
func (r *reporter) sendDriftNotices(ctx context.Context) {
	if len(r.Notices.DriftReceivers) == 0 {
		return
	}
	type delivery struct {
		repo     fsm.Repo
		receiver int
	}
	// delivered has the revision that each receiver got last, so that one's failure repeats nothing for the others.
	var delivered sync.Map
	r.followDrift(ctx, func(d fsm.Drift) uint64 { return d.Notified }, func(ctx context.Context, found findings, failures int) workqueue.Again {
		var err error
		for i, to := range r.Notices.DriftReceivers {
			if last, _ := delivered.Load(delivery{found.Repo, i}); last == found.Revision {
				continue
			}
			failure := r.Notices.sendDrift(ctx, to, found)
			if err = errors.Join(err, failure); failure == nil {
				delivered.Store(delivery{found.Repo, i}, found.Revision)
			}
		}
		if err != nil && failures+1 >= maxDriftNoticeFailures {
			r.Log.Error("notice of drift given up", "repo", found.Repo.String(), "error", err)
			err = nil
		}
		if err == nil {
			_, err = r.leader.Propose(ctx, fsm.DriftReported{Repo: found.Repo, Revision: found.Revision, Notices: true})
		}
		if err == nil || ctx.Err() != nil {
			return workqueue.Again{}
		}
		r.quiet.Warn("cannot send a notice of drift yet", "repo", found.Repo.String(), "error", err)
		return workqueue.Retry(failures, 0)
	})
}

// sendDrift sends the part of the findings that a receiver wants, if there is one.
func (n Notices) sendDrift(ctx context.Context, to Receiver, found findings) error {
	all := len(found.projects)
	found.projects = found.where(func(p fsm.ProjectRecord) bool {
		return to.Workspace == nil || to.Workspace.MatchString(p.Project.Workspace)
	})
	if to.Branch != nil && !to.Branch.MatchString(found.Branch) || all > 0 && len(found.projects) == 0 {
		return nil
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%d", found.Repo, found.Revision, found.Finished.UnixNano()))
	return deliverNotice(ctx, n, to, fmt.Sprintf("drift-%x", key[:10]), newDriftNotice(found), newSlackDrift(to.Channel, found))
}

// driftNotice is the body of an HTTP notice. It has the fields that Atlantis sends, and Error.
type driftNotice struct {
	Repository        string               `json:"repository"`
	Ref               string               `json:"ref"`
	DetectionID       string               `json:"detection_id"`
	ProjectsWithDrift int                  `json:"projects_with_drift"`
	TotalProjects     int                  `json:"total_projects"`
	Projects          []driftNoticeProject `json:"projects"`
	Error             string               `json:"error,omitempty"`
}

type driftNoticeProject struct {
	Name      string `json:"project_name"`
	Path      string `json:"path"`
	Workspace string `json:"workspace"`
	HasDrift  bool   `json:"has_drift"`
	Add       int    `json:"to_add"`
	Change    int    `json:"to_change"`
	Destroy   int    `json:"to_destroy"`
	Import    int    `json:"to_import"`
	Forget    int    `json:"to_forget"`
	Summary   string `json:"summary"`
	Error     string `json:"error,omitempty"`
}

func newDriftNotice(found findings) driftNotice {
	n := driftNotice{
		Repository: found.Repo.Name, Ref: found.Branch, DetectionID: fmt.Sprint(found.Last), Error: describeCheckError(found),
		ProjectsWithDrift: len(found.drifted()), TotalProjects: len(found.projects), Projects: []driftNoticeProject{},
	}
	for _, p := range found.projects {
		out := driftNoticeProject{Name: p.Project.Name, Path: p.Project.Dir, Workspace: p.Project.Workspace, HasDrift: p.HasDrifted(), Summary: describeCheck(p)}
		if s := p.Checked.Summary; p.CheckFailed {
			out.Error = fmt.Sprintf("the check failed in run %d", p.Checked.Run)
		} else if out.HasDrift {
			out.Add, out.Change, out.Destroy, out.Import, out.Forget = s.Add, s.Change, s.Destroy, s.Import, s.Forget
		}
		n.Projects = append(n.Projects, out)
	}
	return n
}

func newSlackDrift(channel string, found findings) slackMessage {
	drifted, listed := len(found.drifted()), found.listed()
	a := slackAttachment{Color: "good", Text: "No drift", Fields: []slackField{{"Branch", slackText(found.Branch), true}}}
	if drifted > 0 {
		a.Color, a.Text = "danger", "Drift in "+plural(drifted, "project")
	} else if len(listed) > 0 || found.Error.IsSet() {
		a.Color, a.Text = "warning", "The check for drift failed"
	}
	a.Text = slackText(found.Repo.Name) + ": " + a.Text
	a.Fallback = a.Text
	if found.Error.IsSet() {
		a.Fields = append(a.Fields, slackField{"Error", slackText(shorten(describeCheckError(found), maxQuote)), false})
	}
	var lines []string
	for _, p := range listed[:min(len(listed), maxSlackProjects)] {
		lines = append(lines, slackText(label(p.Project, code))+": "+describeCheck(p))
	}
	if more := len(listed) - len(lines); more > 0 {
		lines = append(lines, "and "+plural(more, "more project"))
	}
	if len(lines) > 0 {
		a.Fields = append(a.Fields, slackField{"Projects", strings.Join(lines, "\n"), false})
	}
	return slackMessage{channel, []slackAttachment{a}}
}
