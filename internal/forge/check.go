package forge

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var commitPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// CheckCommit accepts only a full commit id, which cannot have a special
// meaning in a URL or in git's arguments.
func CheckCommit(id string) error {
	if !commitPattern.MatchString(id) {
		return fmt.Errorf("%.80q is not a commit id", id)
	}
	return nil
}

// CheckToken accepts only a token that can be sent in a header. Its error is
// worded to follow "the token", and never quotes the token.
func CheckToken(token string) error {
	switch {
	case token == "":
		return errors.New("is empty")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("holds a space, a line break or another stray character")
	}
	return nil
}
