package forge

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Ignored is an Irrelevant delivery, with its reason.
func Ignored(format string, args ...any) Delivery {
	return Delivery{Kind: Irrelevant, Reason: fmt.Sprintf(format, args...)}
}

// DecodePayload reads a webhook's JSON into payload. Atoll ignores most of a
// webhook, and this decoder skips unused fields much faster than the standard
// one.
func DecodePayload(body []byte, payload any) error {
	err := json.Unmarshal(body, payload, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if _, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the body is not JSON: %w", err)
	}
	return err
}
