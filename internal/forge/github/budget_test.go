package github

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

func TestWriteBudgetKeepsToTheLimitsAndReturnsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &call{credential: &credential{budget: &writeBudget{minute: time.Minute}}}
		sent := map[writeClass][]time.Time{}
		write := func(class writeClass) error {
			return c.write(class, func() error { sent[class] = append(sent[class], time.Now()); return nil })
		}
		// These are sent as fast as the budget allows, with a major one after every tenth.
		for class, count := range map[writeClass]int{minor: 3500, notifying: 1200} {
			for i := range count {
				if err := write(class); err != nil {
					time.Sleep(forge.RetryAfter(err) - time.Nanosecond)
					wantFault(t, write(class), forge.RateLimited)
					time.Sleep(time.Nanosecond)
					if err := write(class); err != nil {
						t.Fatalf("after the wait: %v", err)
					}
				}
				if i%10 == 0 {
					if err := write(major); err != nil {
						t.Fatalf("a major write was delayed: %v", err)
					}
				}
				time.Sleep(time.Millisecond)
			}
		}
		for class, limits := range map[writeClass]map[int]time.Duration{notifying: {80: time.Minute, 500: time.Hour}, minor: {140: time.Minute, 3000: time.Hour}} {
			for most, window := range limits {
				for i := most; i < len(sent[class]); i++ {
					if sent[class][i].Sub(sent[class][i-most]) < window {
						t.Fatalf("more than %d writes within %v", most, window)
					}
				}
			}
		}
	})
}

func TestOutageUsesNoWriteBudget(t *testing.T) {
	c := &call{credential: &credential{budget: &writeBudget{minute: time.Minute}}}
	for range 1000 {
		wantFault(t, c.write(minor, func() error { return &forge.Error{Fault: forge.Unavailable} }), forge.Unavailable)
	}
}

func TestMergeGoesAheadOfABacklogOfComments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &call{credential: &credential{budget: &writeBudget{minute: time.Minute}}}
		write := func(class writeClass) error { return c.write(class, func() error { return nil }) }
		postAll := func() {
			for write(notifying) == nil {
			}
		}
		postAll()
		time.Sleep(forge.RetryAfter(write(decisive)))
		postAll()
		if err := write(decisive); err != nil {
			t.Error(err)
		}
	})
}
