package forge

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"
)

var (
	// ErrSignature means that a webhook was not authenticated with the secret.
	ErrSignature = errors.New("the signature does not match the webhook secret")
	// ErrMalformed means that a signed webhook could not be read.
	ErrMalformed = errors.New("malformed webhook")
	// ErrAccessUnknown means that the forge does not show a user's permissions
	// to this credential.
	ErrAccessUnknown = errors.New("the forge does not show this account who has which rights")
)

// Fault classifies a failed call by what the caller should do next.
type Fault int

// The faults.
const (
	// Unavailable means no response, a gateway's error, or a credential that is
	// not accepted at all. The request itself may be fine, so try again.
	Unavailable Fault = iota
	// RateLimited means that the caller should try again after RetryAfter.
	RateLimited
	// Broken means that the forge failed on this request, and may keep failing
	// on it.
	Broken
	// Refused means that the forge understood the request and rejected it.
	Refused
	// Gone means that the pull request does not exist, or that its repository
	// has been renamed.
	Gone
)

// Error is a failed call to a forge.
type Error struct {
	// Op says what was tried, such as "post a comment".
	Op    string
	Fault Fault
	// Status is the HTTP status, or 0 if there was no answer.
	Status     int
	RetryAfter time.Duration
	Err        error
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return fmt.Sprintf("%s: %v", e.Op, e.Err)
	}
	return fmt.Sprintf("%s: HTTP %d: %v", e.Op, e.Status, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// InDoubt reports whether the forge may yet act on the request.
func (e *Error) InDoubt() bool {
	op, ok := errors.AsType[*net.OpError](e.Err)
	unsent := ok && op.Op == "dial"
	return e.Status == 0 && e.Fault == Unavailable && !unsent || e.Status == http.StatusBadGateway || e.Status == http.StatusGatewayTimeout
}

// Is reports whether err is a failed call with that fault.
func Is(err error, fault Fault) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Fault == fault
}

// hasStatus reports whether err is a call that the forge answered with that HTTP status.
func hasStatus(err error, status int) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == status
}

// Denied reports whether granting a permission may fix err. Forges answer 404
// for what a credential may not see.
func Denied(err error) bool {
	return Is(err, Refused) && (hasStatus(err, http.StatusForbidden) || hasStatus(err, http.StatusNotFound))
}

// MaxDenials is how often a denied call is tried. With a DenialPause after each
// try, an operator has about a day to grant the permission.
const MaxDenials = 300

// DenialPause returns the pause after a denied call. It grows, so that waiting
// for a permission costs few calls.
func DenialPause(denials int) time.Duration {
	return min(time.Second<<min(denials/2, 9), 5*time.Minute)
}

// RetryAfter is the pause that a forge asked for with err, or 0.
func RetryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.RetryAfter
	}
	return 0
}

// ConfirmFault returns err's fault if the request itself caused it, and
// otherwise Unavailable. A proxy in front of a forge that is down may return
// any status, so an error is believed only if the forge answers a ping. In that
// case a request that timed out or was cut off counts as Broken.
func ConfirmFault(ctx context.Context, f Forge, err error) Fault {
	e, ok := errors.AsType[*Error](err)
	switch {
	case !ok, e.Fault == RateLimited, e.Fault == Unavailable && !e.InDoubt(), f.Ping(ctx) != nil:
		return Unavailable
	case e.Fault == Unavailable:
		return Broken
	}
	return e.Fault
}

// NewError classifies a failed call by its response, which may be nil.
func NewError(op string, resp *http.Response, err error) *Error {
	e := &Error{Op: op, Err: err}
	if resp == nil {
		return e
	}
	e.Status = resp.StatusCode
	e.RetryAfter = retryAfter(resp.Header)
	switch s := resp.StatusCode; {
	case s == http.StatusTooManyRequests, s == http.StatusForbidden && e.RetryAfter > 0:
		e.Fault = RateLimited
	case s == http.StatusUnauthorized, s == http.StatusRequestTimeout, s > http.StatusNotImplemented:
		e.Fault = Unavailable
	case s >= 400 && s < 500:
		e.Fault = Refused
	default:
		e.Fault = Broken
	}
	return e
}

// maxRetryAfter is the longest window of any forge's rate limit. It keeps an
// absurd header from blocking a node's calls until the node is restarted.
const maxRetryAfter = time.Hour

// retryAfter reads the header in either of its forms: seconds, or a date.
func retryAfter(h http.Header) time.Duration {
	value := h.Get("Retry-After")
	if seconds, err := strconv.Atoi(value); err == nil {
		return time.Duration(min(max(seconds, 0), int(maxRetryAfter.Seconds()))) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(max(at.Sub(ServerTime(h)), 0), maxRetryAfter)
	}
	return 0
}

// ServerTime returns the time in a response's Date header, or the local time if
// there is none.
func ServerTime(h http.Header) time.Time {
	if now, err := http.ParseTime(h.Get("Date")); err == nil {
		return now
	}
	return time.Now()
}
