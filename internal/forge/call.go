package forge

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"
)

const (
	// CallTimeout limits every call, so that a server that hangs cannot block a
	// caller that has no deadline.
	CallTimeout = 2 * time.Minute
	// maxErrorText limits a server's error text, so that a gateway's whole
	// error page does not end up in logs and comments.
	maxErrorText = 300
)

// NewTransport returns a transport for the calls to one forge.
func NewTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 32,
		IdleConnTimeout:     90 * time.Second,
	}
}

// Refusal returns a Refused error, for a request that can never succeed.
func Refusal(op string, err error) *Error { return &Error{Op: op, Fault: Refused, Err: err} }

// BadResponse returns a Broken error, for a response that is invalid or
// incomplete.
func BadResponse(op string, err error) *Error { return &Error{Op: op, Fault: Broken, Err: err} }

// Renamed returns the Gone error for a repository that has been renamed or
// transferred.
func Renamed(op string, status int) *Error {
	return &Error{Op: op, Fault: Gone, Status: status, Err: errors.New("the repository has been renamed or transferred")}
}

// IsDecodeError reports whether a response arrived but was not the expected
// JSON. It is false for a response that was cut off.
func IsDecodeError(err error) bool {
	_, syntax := errors.AsType[*json.SyntaxError](err)
	_, shape := errors.AsType[*json.UnmarshalTypeError](err)
	_, date := errors.AsType[*time.ParseError](err)
	return syntax || shape || date
}

// SanitizeText prepares a server's text for a log. It removes the token, which
// the text may quote, and shortens the text to one line.
func SanitizeText(text, token string) string {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, token, "[token]")), " ")
	if len(text) > maxErrorText {
		text = strings.ToValidUTF8(text[:maxErrorText], "") + "…"
	}
	return text
}
