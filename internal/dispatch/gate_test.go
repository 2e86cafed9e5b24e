package dispatch

import (
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
)

func TestGateIgnores(t *testing.T) {
	repos, err := config.ParseServer("repos.yaml", []byte("repos: [{id: /.*/, branch: /^main$/}]"), config.Defaults{})
	if err != nil {
		t.Fatal(err)
	}
	main := fsm.PullState{BaseBranch: "main"}
	draft, fork := forge.Pull{State: main, Draft: true}, forge.Pull{State: fsm.PullState{BaseBranch: "main", Fork: true}}
	for name, c := range map[string]struct {
		gate          Gate
		pull          forge.Pull
		push, comment bool
	}{
		"an ordinary one":   {pull: forge.Pull{State: main, Labels: []string{""}}},
		"another base":      {pull: forge.Pull{State: fsm.PullState{BaseBranch: "release"}}, push: true, comment: true},
		"a draft":           {pull: draft, push: true},
		"an allowed draft":  {gate: Gate{AllowDrafts: true}, pull: draft},
		"no autoplan":       {gate: Gate{NoAutoplan: true}, pull: forge.Pull{State: main}, push: true},
		"its label":         {gate: Gate{NoAutoplanLabel: "manual"}, pull: forge.Pull{State: main, Labels: []string{"Manual"}}, push: true},
		"a fork is refused": {pull: fork},
		"a silenced fork":   {gate: Gate{SilenceForks: true}, pull: fork, push: true, comment: true},
		"an allowed fork":   {gate: Gate{SilenceForks: true, AllowForks: true}, pull: fork},
	} {
		c.gate.Repos = repos
		for kind, want := range map[fsm.EventKind]bool{fsm.EventPullChanged: c.push, fsm.EventComment: c.comment, fsm.EventLockGranted: false} {
			if got := c.gate.ignores(pullEvent{QueuedEvent: fsm.QueuedEvent{Event: fsm.Event{Kind: kind}}, pull: c.pull}); got != want {
				t.Errorf("%s: a %s is ignored: %t, want %t", name, kind, got, want)
			}
		}
	}
	if m := (Gate{Repos: repos, NoAutomergeLabel: "hold"}).jobOptions(pullEvent{pull: forge.Pull{Labels: []string{"hold"}}}, fsm.Format1); !m.KeepOpen {
		t.Error("the label does not prevent an automerge")
	}
}
