package gitlab

import (
	"regexp"
	"strings"
	"sync"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/internal/forge"
)

// maxPathDepth is a top-level group, twenty subgroups and a project.
const maxPathDepth = 22

// namePattern accepts every name that GitLab does, and nothing with a special
// meaning in a URL or git's arguments.
var namePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[.\w][-.\w]{0,254}$`) })

// isName reports whether name could be a user's, or one part of a path.
func isName(name string) bool { return namePattern().MatchString(name) && name != "." && name != ".." }

func isGroupPath(path string) bool {
	for _, part := range strings.SplitN(path, "/", maxPathDepth) {
		if !isName(part) {
			return false
		}
	}
	return true
}

func isProjectPath(path string) bool { return strings.Contains(path, "/") && isGroupPath(path) }

func isCommit[S ~string](id S) bool { return forge.CheckCommit(string(id)) == nil }

func login(user *sdk.BasicUser) string {
	if user == nil {
		return ""
	}
	return user.Username
}
