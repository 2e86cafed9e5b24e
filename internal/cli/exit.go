package cli

import (
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/store"
)

// The exit codes, besides 0.
const (
	exitFailure = iota + 1
	exitUsage
	exitUnavailable
	exitDenied
	exitNotFound
	exitRefused
	exitLeaseLost
	exitDrift
)

const exitCodes = `Exit codes: 1 failed; 2 a mistake in the command line; 3 no node answers, or there is no quorum;
4 the credential is wrong or read-only; 5 not found; 6 refused in the current state; 7 a lease was lost;
8 a check found drift.`

// exitError is an error with its own exit code. If it has no cause, nothing is printed.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

// problemStatus returns the HTTP status of an error from the API, or 0 for any other error.
func problemStatus(err error) int {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Status
	}
	return 0
}

func hasStatus(err error, statuses ...int) bool { return slices.Contains(statuses, problemStatus(err)) }

func exitCodeOf(err error) int {
	if own, ok := errors.AsType[exitError](err); ok {
		return own.code
	}
	_, mistake := errors.AsType[usageError](err)
	_, unreachable := errors.AsType[*url.Error](err)
	// The library's only error with an exit code is for help on an unknown command.
	_, noTopic := err.(cli.ExitCoder) //nolint:errorlint // a wrapped one comes from a child process
	switch {
	case mistake || noTopic || hasStatus(err, http.StatusBadRequest):
		return exitUsage
	case unreachable || hasStatus(err, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout):
		return exitUnavailable
	case hasStatus(err, http.StatusUnauthorized, http.StatusForbidden):
		return exitDenied
	case hasStatus(err, http.StatusNotFound):
		return exitNotFound
	case hasStatus(err, http.StatusConflict) || errors.Is(err, store.ErrRemoved):
		return exitRefused
	}
	return exitFailure
}
