package store

import (
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestWhoStandsInAnEarlyElection(t *testing.T) {
	orphan := func(node fsm.NodeID, term, index uint64) voterStatus {
		return voterStatus{Node: node, Leaderless: true, LastTerm: term, LastIndex: index}
	}
	canvassing, standing := orphan("c", 2, 9), orphan("a", 2, 8)
	canvassing.Candidate, standing.Campaigning = true, true
	for name, tt := range map[string]struct {
		heard []voterStatus
		want  fsm.NodeID
	}{
		"a node alone":                 {[]voterStatus{orphan("a", 1, 1)}, "a"},
		"the longest log":              {[]voterStatus{orphan("a", 2, 9), orphan("b", 2, 8), {}}, "a"},
		"the later term before that":   {[]voterStatus{orphan("a", 2, 9), orphan("b", 3, 8), {}}, "b"},
		"one that can be hurried":      {[]voterStatus{orphan("a", 2, 9), canvassing, {}}, "a"},
		"nobody, if one alone is deaf": {[]voterStatus{orphan("a", 2, 9), {Node: "b"}, {Node: "c"}}, ""},
		"nobody, in a minority":        {[]voterStatus{orphan("a", 2, 9), orphan("b", 2, 9), {}, {}, {}}, ""},
		"nobody, during a ballot":      {[]voterStatus{standing, orphan("b", 2, 9), {}}, ""},
	} {
		if got := successor(tt.heard); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}
