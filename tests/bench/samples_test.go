package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// samples are the times of one thing, in the order in which they were taken.
type samples []time.Duration

func (s samples) median() time.Duration {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s samples) String() string {
	var words []string
	for _, d := range s {
		words = append(words, fmt.Sprintf("%.3f", d.Seconds()))
	}
	return strings.Join(words, " ") + " s"
}

// isNext calls both, and lets each go first in every other round.
func inTurn(round int, one, other func()) {
	if round%2 == 1 {
		one, other = other, one
	}
	one()
	other()
}

func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}
