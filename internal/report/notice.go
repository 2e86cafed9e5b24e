package report

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
)

// Notices configures the notifications that are sent when an apply ends, and about drift.
type Notices struct {
	// Receivers are told of applies.
	Receivers, DriftReceivers []Receiver
	// Headers go with every HTTP notice.
	Headers    http.Header
	SlackToken string
	// SlackURL is the root of Slack's API; empty means slack.com's.
	SlackURL string
}

// Receiver is a Slack channel or a URL.
type Receiver struct {
	Channel, URL string
	// Workspace and Branch select projects by workspace and by base branch. nil matches all.
	Workspace, Branch *regexp.Regexp
}

func (r Receiver) wants(task fsm.OutboxTask) bool {
	return (r.Workspace == nil || r.Workspace.MatchString(task.Notice.Project.Workspace)) &&
		(r.Branch == nil || r.Branch.MatchString(task.State.BaseBranch))
}

const noticeTimeout = 15 * time.Second

func (n Notices) send(ctx context.Context, to Receiver, task fsm.OutboxTask) error {
	return deliverNotice(ctx, n, to, fmt.Sprintf("%d-%d", task.ID, task.Created.UnixNano()), newApplyNotice(task), newSlackMessage(to.Channel, task))
}

// deliverNotice sends body to a URL, or message to a channel.
func deliverNotice[Body applyNotice | driftNotice](ctx context.Context, n Notices, to Receiver, key string, body Body, message slackMessage) error {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	if to.URL != "" {
		header := http.Header{"Idempotency-Key": {key}}
		for name, values := range n.Headers {
			header[name] = values
		}
		_, err := postJSON(ctx, to.URL, header, body)
		return err
	}
	api := cmp.Or(n.SlackURL, "https://slack.com/api")
	data, err := postJSON(ctx, api+"/chat.postMessage", http.Header{"Authorization": {"Bearer " + n.SlackToken}}, message)
	var reply struct {
		OK    bool   `json:"ok"`
		Error string `json:"error"`
	}
	if err == nil && (json.Unmarshal(data, &reply) != nil || !reply.OK) {
		return fmt.Errorf("send a notice to Slack's %s: it answered %.100q", to.Channel, reply.Error)
	}
	return err
}

// postJSON names only the host in its errors, since such a URL is often a secret.
func postJSON[Body applyNotice | driftNotice | slackMessage](ctx context.Context, to string, header http.Header, body Body) ([]byte, error) {
	data, _ := json.Marshal(body) // plain data
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to, bytes.NewReader(data))
	if err != nil {
		return nil, errors.New("send a notice: its URL is not valid")
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json; charset=utf-8")
	// A redirect would turn the notice into a GET that seems to have worked.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("send a notice to %s: %w", req.URL.Host, failure.Err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return nil, fmt.Errorf("send a notice to %s: HTTP %d", req.URL.Host, resp.StatusCode)
	}
	reply, _ := io.ReadAll(io.LimitReader(resp.Body, 1<<20)) // the status code already shows success
	return reply, nil
}

// applyNotice is the body of an HTTP notice. Its field names are those that Atlantis
// sends, so that existing receivers keep working.
type applyNotice struct {
	Workspace, Directory, ProjectName string
	Success                           bool
	Repo                              noticeRepo
	Pull                              noticePull
	User                              struct{ Username string }
}

type noticeRepo struct {
	FullName, Owner, Name       string
	CloneURL, SanitizedCloneURL string
	VCSHost                     struct{ Hostname string }
}

type noticePull struct {
	Num                                 int64
	HeadCommit                          fsm.Commit
	URL, HeadBranch, BaseBranch, Author string
	BaseRepo                            noticeRepo
}

func newApplyNotice(task fsm.OutboxTask) applyNotice {
	name, project, s := task.Pull.Repo.Name, task.Notice.Project, task.State
	repo := noticeRepo{FullName: name, Owner: path.Dir(name), Name: path.Base(name)}
	repo.VCSHost.Hostname = task.Pull.Repo.Host
	if root, _, ok := strings.Cut(s.URL, "/"+name+"/"); ok {
		repo.CloneURL = root + "/" + name + ".git"
		repo.SanitizedCloneURL = repo.CloneURL
	}
	n := applyNotice{
		Workspace: project.Workspace, Directory: project.Dir, ProjectName: project.Name, Success: task.Notice.Succeeded, Repo: repo,
		Pull: noticePull{max(task.Pull.Number, 0), s.Head, s.URL, s.HeadBranch, s.BaseBranch, s.Author, repo},
	}
	n.User.Username = task.User
	return n
}

type slackMessage struct {
	Channel     string            `json:"channel"`
	Attachments []slackAttachment `json:"attachments"`
}

type slackAttachment struct {
	Color    string       `json:"color"`
	Fallback string       `json:"fallback"`
	Text     string       `json:"text"`
	Fields   []slackField `json:"fields"`
}

type slackField struct {
	Title string `json:"title"`
	Value string `json:"value"`
	Short bool   `json:"short"`
}

// slackText keeps a name from becoming a link or a mention.
var slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

func newSlackMessage(channel string, task fsm.OutboxTask) slackMessage {
	colour, outcome := "danger", "Apply failed for "
	if task.Notice.Succeeded {
		colour, outcome = "good", "Apply succeeded for "
	}
	pull := slackText(fmt.Sprintf("%s#%d", task.Pull.Repo.Name, task.Pull.Number))
	link := "<" + slackText(task.State.URL) + "|" + pull + ">"
	if !task.Pull.OnForge() {
		pull = slackText(fmt.Sprintf("%s at %s (%s)", task.Pull.Repo.Name, task.State.Head.Short(), task.Pull.Short()))
		link = pull
	}
	return slackMessage{channel, []slackAttachment{{
		Color: colour, Fallback: outcome + pull, Text: outcome + link,
		Fields: []slackField{
			{"Directory", slackText(task.Notice.Project.Dir), true},
			{"Workspace", slackText(task.Notice.Project.Workspace), true},
			{"Branch", slackText(task.State.BaseBranch), true},
			{"User", slackText(task.User), true},
		},
	}}}
}
