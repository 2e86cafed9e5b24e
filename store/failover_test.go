package store

import (
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestWhichVoterCampaignsInAnEarlyElection(t *testing.T) {
	leaderless := func(node fsm.NodeID, term, index uint64) voterStatus {
		return voterStatus{Node: node, Leaderless: true, LastTerm: term, LastIndex: index}
	}
	candidate, campaigning := leaderless("c", 2, 9), leaderless("a", 2, 8)
	candidate.Candidate, campaigning.Campaigning = true, true
	for name, tt := range map[string]struct {
		heard []voterStatus
		want  fsm.NodeID
	}{
		"a node alone":                            {[]voterStatus{leaderless("a", 1, 1)}, "a"},
		"the longest log":                         {[]voterStatus{leaderless("a", 2, 9), leaderless("b", 2, 8), {}}, "a"},
		"the later term before that":              {[]voterStatus{leaderless("a", 2, 9), leaderless("b", 3, 8), {}}, "b"},
		"a follower before a candidate":           {[]voterStatus{leaderless("a", 2, 9), candidate, {}}, "a"},
		"nobody, if only one has lost the leader": {[]voterStatus{leaderless("a", 2, 9), {Node: "b"}, {Node: "c"}}, ""},
		"nobody, in a minority":                   {[]voterStatus{leaderless("a", 2, 9), leaderless("b", 2, 9), {}, {}, {}}, ""},
		"nobody, during an election":              {[]voterStatus{campaigning, leaderless("b", 2, 9), {}}, ""},
	} {
		if got := bestCandidate(tt.heard); got != tt.want {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}
