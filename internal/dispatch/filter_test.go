package dispatch

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
)

// botAccount is a forge of which only Login is used.
type botAccount struct{ forge.Forge }

func (botAccount) Login() string { return "bot" }

func TestJudge(t *testing.T) {
	allowlist, err := config.ParseAllowlist("git.example.com/ops/*")
	if err != nil {
		t.Fatal(err)
	}
	ours := fsm.PullID{Repo: fsm.Repo{Host: "git.example.com", Name: "ops/infra"}, Number: 7}
	theirs := fsm.PullID{Repo: fsm.Repo{Host: "git.example.com", Name: "dev/app"}, Number: 7}
	heard := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	said := func(pull fsm.PullID, body string) forge.Delivery {
		return forge.Delivery{Kind: forge.Commented, Pull: pull, Access: fsm.AccessWrite, Comment: forge.Comment{
			ID: 42, Author: "author", Body: body, Written: heard.Add(-time.Minute),
		}}
	}
	command := func(r fsm.Request) Decision {
		return Decision{Event: fsm.Event{
			Kind: fsm.EventComment, Pull: ours, Key: "comment/42", User: "author", Request: r,
			Comment: 42, Written: heard.Add(-time.Minute), Received: heard, Access: fsm.AccessWrite,
		}}
	}
	const outside = "git.example.com/dev/app is not in --repo-allowlist"
	denied := func(key string) Decision {
		return Decision{fsm.Event{Kind: fsm.EventDenied, Pull: theirs, Key: key, User: "author"}, outside}
	}
	edited, talk := said(ours, "tf apply"), Decision{Ignored: "the comment is not a command"}
	edited.Comment.Edited = true
	_, usage := comment.Parser{Names: []string{"tf"}}.Parse("tf aply")

	for name, c := range map[string]struct {
		forge.Delivery
		want Decision
	}{
		"irrelevant":      {forge.Delivery{Reason: "a label"}, Decision{Ignored: "a label"}},
		"push":            {forge.Delivery{Kind: forge.Changed, Pull: ours, Sender: "author"}, Decision{Event: fsm.Event{Kind: fsm.EventSync, Pull: ours, User: "author", Received: heard}}},
		"command":         {said(ours, "tf plan -d db"), command(fsm.Request{Verb: fsm.VerbPlan, Selector: fsm.Selector{Dir: "db"}})},
		"mention":         {said(ours, "@bot apply"), command(fsm.Request{Verb: fsm.VerbApply})},
		"mistake":         {said(ours, "tf aply"), command(fsm.Request{Refusal: fsm.Reason{Cause: fsm.CauseUsage, Text: usage.Error()}})},
		"replaced name":   {said(ours, "atoll apply"), talk},
		"edited":          {edited, talk},
		"own answer":      {said(ours, "tf apply "+comment.Marker("1")), talk},
		"outside: talk":   {said(theirs, "looks good"), talk},
		"outside: asked":  {said(theirs, "tf plan"), denied("comment/42")},
		"outside: opened": {forge.Delivery{Kind: forge.Opened, Pull: theirs, Sender: "author"}, denied("opened")},
		"outside: push":   {forge.Delivery{Kind: forge.Changed, Pull: theirs}, Decision{Ignored: outside}},
	} {
		got := Filter{Allowlist: allowlist, Grammar: comment.Parser{Names: []string{"tf"}}}.Decide(botAccount{}, c.Delivery, heard)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
