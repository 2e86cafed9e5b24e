package store

import (
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestTransfersToANodeThatTakesNoEntriesDoNotWedgeTheLeader(t *testing.T) {
	leader, others := startCluster(t, 3).roles()
	gone := others[0].ID()
	stop(others[0])
	leader.enqueue(1, 1)
	for range 3 {
		if err := leader.transferLeadership(patient(t), gone); err == nil {
			t.Fatal("a node that is down took over")
		}
	}
	leader.propose(fsm.Enqueue{Events: []fsm.Event{comment(2)}})
}
