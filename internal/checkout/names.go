package checkout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/atoll/atoll/fsm"
)

var (
	// dirPattern matches the directories of checkouts. Atoll touches nothing
	// else in the work dir.
	dirPattern = regexp.MustCompile(`^[a-z0-9_-]+_[0-9a-f]{16}(~[a-z0-9-]+)*$`)
	unreadable = regexp.MustCompile(`[^a-z0-9]+`)
)

func dirName(pull fsm.PullID, p fsm.Project) string {
	number := strconv.FormatInt(pull.Number, 10)
	return strings.Join([]string{
		slug(path.Base(pull.Repo.Name)), number, slug(p.Dir), slug(p.Workspace),
		digest(pull.Repo.Host, pull.Repo.Name, number, p.Dir, p.Workspace, p.Name),
	}, "_")
}

func mirrorName(repo fsm.Repo) string {
	return slug(repo.Name) + "_" + digest(repo.Host, repo.Name) + mirrorSuffix
}

// slug returns the readable part of a directory's name. It keeps the end of a
// long text, which is where paths differ.
func slug(text string) string {
	const limit = 32
	s := unreadable.ReplaceAllString(strings.ToLower(text), "-")
	if s = strings.Trim(s[max(0, len(s)-limit):], "-"); s == "" {
		return "root"
	}
	return s
}

// digest is the part of a name that makes it unique.
func digest(fields ...string) string {
	h := sha256.New()
	for _, field := range fields {
		_, _ = fmt.Fprintf(h, "%d:%s", len(field), field)
	}
	return hex.EncodeToString(h.Sum(nil)[:8])
}
