package gitea

import (
	"regexp"
	"strings"
)

// draftPrefix matches the prefixes that make a title a draft's by default.
var draftPrefix = regexp.MustCompile(`(?i)^(WIP:|\[WIP\])`)

// endsDraft reports whether a change of title may have ended a draft. Gitea has
// no event for that, and does not show which prefixes it was configured with.
// So cutting anything from the start of a title counts too.
func endsDraft(before, after string) bool {
	cut := after != "" && before != after && strings.HasSuffix(before, after)
	return (cut || draftPrefix.MatchString(before)) && !draftPrefix.MatchString(after)
}
