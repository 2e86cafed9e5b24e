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

func TestFilterDecide(t *testing.T) {
	allowlist, err := config.ParseAllowlist("git.example.com/ops/*")
	if err != nil {
		t.Fatal(err)
	}
	allowed := fsm.PullID{Repo: fsm.Repo{Host: "git.example.com", Name: "ops/infra"}, Number: 7}
	notAllowed := fsm.PullID{Repo: fsm.Repo{Host: "git.example.com", Name: "dev/app"}, Number: 7}
	received := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	commented := func(pull fsm.PullID, body string) forge.Delivery {
		return forge.Delivery{Kind: forge.Commented, Pull: pull, Access: fsm.AccessWrite, Comment: forge.Comment{
			ID: 42, Author: "author", Body: body, Written: received.Add(-time.Minute),
		}}
	}
	command := func(r fsm.Request) Decision {
		return Decision{Event: fsm.Event{
			Kind: fsm.EventComment, Pull: allowed, Key: "comment/42", User: "author", Request: r,
			Comment: 42, Written: received.Add(-time.Minute), Received: received, Access: fsm.AccessWrite,
		}}
	}
	const tooNew = "This command needs format 2, and the cluster is still at format 1: finish the upgrade. `atoll status` names the nodes that hold it back."
	const outside = "git.example.com/dev/app is not in --repo-allowlist"
	denied := func(key string) Decision {
		return Decision{fsm.Event{Kind: fsm.EventDenied, Pull: notAllowed, Key: key, User: "author"}, outside}
	}
	edited, notCommand := commented(allowed, "tf apply"), Decision{Ignored: "the comment is not a command"}
	edited.Comment.Edited = true
	_, usage := comment.Parser{Names: []string{"tf"}}.Parse("tf aply")

	for name, c := range map[string]struct {
		forge.Delivery
		want Decision
	}{
		"irrelevant":          {forge.Delivery{Reason: "a label"}, Decision{Ignored: "a label"}},
		"push":                {forge.Delivery{Kind: forge.Changed, Pull: allowed, Sender: "author"}, Decision{Event: fsm.Event{Kind: fsm.EventPullChanged, Pull: allowed, User: "author", Received: received}}},
		"command":             {commented(allowed, "tf plan -d db"), command(fsm.Request{Verb: fsm.VerbPlan, Selector: fsm.Selector{Dir: "db"}})},
		"mention":             {commented(allowed, "@bot apply"), command(fsm.Request{Verb: fsm.VerbApply})},
		"mistake":             {commented(allowed, "tf aply"), command(fsm.Request{Refusal: fsm.Reason{Cause: fsm.CauseUsage, Text: usage.Error()}})},
		"newer format":        {commented(allowed, "tf destroy -d db"), command(fsm.Request{Refusal: fsm.Reason{Cause: fsm.CauseForbidden, Text: tooNew}})},
		"replaced name":       {commented(allowed, "atoll apply"), notCommand},
		"edited":              {edited, notCommand},
		"own answer":          {commented(allowed, "tf apply "+comment.Marker("1")), notCommand},
		"outside: no command": {commented(notAllowed, "looks good"), notCommand},
		"outside: command":    {commented(notAllowed, "tf plan"), denied("comment/42")},
		"outside: opened":     {forge.Delivery{Kind: forge.Opened, Pull: notAllowed, Sender: "author"}, denied("opened")},
		"outside: push":       {forge.Delivery{Kind: forge.Changed, Pull: notAllowed}, Decision{Ignored: outside}},
	} {
		got := Filter{Allowlist: allowlist, Grammar: comment.Parser{Names: []string{"tf"}}}.Decide(botAccount{}, c.Delivery, received, fsm.Format1)
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
