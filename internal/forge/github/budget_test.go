package github

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

func TestWriteBudgetKeepsToTheLimitsAndReturnsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &call{credential: &credential{budget: &writeBudget{}}}
		var sent []time.Time
		send := func() error { sent = append(sent, time.Now()); return nil }
		// Minor writes are sent as fast as the budget allows, with a major one
		// after every tenth.
		for i := range 1500 {
			if err := c.write(minor, send); err != nil {
				time.Sleep(forge.RetryAfter(err) - time.Nanosecond)
				wantFault(t, c.write(minor, send), forge.RateLimited)
				time.Sleep(time.Nanosecond)
				if err := c.write(minor, send); err != nil {
					t.Fatalf("after the wait: %v", err)
				}
			}
			if i%10 == 0 {
				if err := c.write(major, send); err != nil {
					t.Fatalf("a major write was delayed: %v", err)
				}
			}
			time.Sleep(time.Millisecond)
		}
		for most, window := range map[int]time.Duration{80: time.Minute, 500: time.Hour} {
			for i := most; i < len(sent); i++ {
				if sent[i].Sub(sent[i-most]) < window {
					t.Fatalf("more than %d writes within %v", most, window)
				}
			}
		}
	})
}

func TestOutageUsesNoWriteBudget(t *testing.T) {
	c := &call{credential: &credential{budget: &writeBudget{}}}
	for range 1000 {
		wantFault(t, c.write(minor, func() error { return &forge.Error{Fault: forge.Unavailable} }), forge.Unavailable)
	}
}
