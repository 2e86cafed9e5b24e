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

// peerTimeout bounds one question to other nodes. What they fetch meanwhile
// stays, so the next gets further.
const peerTimeout = 30 * time.Second

func voterNames(members []store.Member) (names []string) {
	for _, m := range members {
		if m.Voter {
			names = append(names, m.Name)
		}
	}
	return names
}

// spare says why the cluster cannot do without a machine as well as those that
// are under maintenance. It returns the voters that it counted on.
func (k *keeper) spare(ctx context.Context, machine string) (voters []string, err error) {
	members, err := k.store.Members()
	if err != nil {
		return nil, err
	}
	voters = voterNames(members)
	alone := slices.Equal(voters, []string{machine}) // it has no quorum to keep
	if alone || !slices.ContainsFunc(members, func(m store.Member) bool { return m.Name == machine }) {
		return voters, nil
	}
	away := []string{machine}
	err = k.store.View(func(v *fsm.View) {
		for _, m := range members {
			if v.UnderMaintenance(m.Name) && !slices.Contains(away, m.Name) {
				away = append(away, m.Name)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	return voters, k.leader.CanTakeDown(ctx, away...)
}

// drained says what a node has yet to give up. If that is the leadership, it
// hands it over, and the next leader takes the slot from there.
func (k *keeper) drained(ctx context.Context, name string) error {
	var applying, leading bool
	err := k.store.View(func(v *fsm.View) {
		self, _ := v.Node(k.store.ID())
		applying, leading = v.Applying(name), self.Name == name
	})
	if err != nil {
		return err
	} else if applying {
		return errors.New("it has an apply to finish")
	}
	members, err := k.store.Members()
	if err != nil || !leading || len(voterNames(members)) == 1 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if err := k.leader.HandOver(ctx, ""); err != nil {
		return fmt.Errorf("it cannot hand the leadership over: %w", err)
	}
	return errors.New("it is handing the leadership over")
}
