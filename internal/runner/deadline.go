package runner

import (
	"strconv"
	"time"
)

// A disk can hang between the moment when the cluster confirms an apply and its first step.
// When the disk returns, a person may long since have resolved that apply and made another.
// So the supervisor gets a deadline, after which it begins no apply.

const (
	deadlineVariable = "ATOLL_START_BY"
	startWithin      = 30 * time.Second
)

// startDeadline returns an entry for the supervisor's environment.
func startDeadline(now time.Time) string {
	return deadlineVariable + "=" + strconv.FormatInt(now.Add(startWithin).Unix(), 10)
}

// isTooLate judges the variable's value.
func isTooLate(deadline string, now time.Time) bool {
	seconds, err := strconv.ParseInt(deadline, 10, 64)
	return err == nil && now.Unix() > seconds
}
