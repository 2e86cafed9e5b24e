package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

// peerTimeout limits one call to other nodes. They keep any blobs that they fetch
// during it, so the next call makes more progress.
const peerTimeout = 30 * time.Second

func voterNames(members []store.Member) (names []string) {
	for _, m := range members {
		if m.Voter {
			names = append(names, m.Name)
		}
	}
	return names
}

// checkCanTakeDown returns an error if the cluster cannot do without a machine in
// addition to those already under maintenance. It also returns the voters that it based
// this on.
func (c *coordinator) checkCanTakeDown(ctx context.Context, machine string) (voters []string, err error) {
	members, err := c.store.Members()
	if err != nil {
		return nil, err
	}
	voters = voterNames(members)
	alone := slices.Equal(voters, []string{machine}) // a cluster with one voter has no quorum to protect
	if alone || !slices.ContainsFunc(members, func(m store.Member) bool { return m.Name == machine }) {
		return voters, nil
	}
	down := []string{machine}
	err = c.store.View(func(v *fsm.View) {
		for _, m := range members {
			if v.UnderMaintenance(m.Name) && !slices.Contains(down, m.Name) {
				down = append(down, m.Name)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	return voters, c.leader.CanTakeDown(ctx, down...)
}

// checkDrained returns an error that says why a node is not drained yet, or nil. If the
// node is the leader, it transfers the leadership, and the next leader continues with
// the slot.
func (c *coordinator) checkDrained(ctx context.Context, name string) error {
	var applying, leading bool
	err := c.store.View(func(v *fsm.View) {
		self, _ := v.Node(c.store.ID())
		applying, leading = v.Applying(name), self.Name == name
	})
	if err != nil {
		return err
	} else if applying {
		return errors.New("it has an apply to finish")
	}
	members, err := c.store.Members()
	if err != nil || !leading || len(voterNames(members)) == 1 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if err := c.leader.HandOver(ctx, ""); err != nil {
		return fmt.Errorf("it cannot hand the leadership over: %w", err)
	}
	return errors.New("it is handing the leadership over")
}
