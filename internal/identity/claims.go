// Package identity makes Atoll an OpenID Connect issuer. It keeps the signing
// keys, signs a token for each run, and writes the files and variables with
// which the clouds' libraries exchange that token for a role.
package identity

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
)

const (
	// tokenLifetime covers a whole plan, since some providers read their token only once.
	tokenLifetime = time.Hour
	// backdating allows for a verifier whose clock is behind.
	backdating = 30 * time.Second

	// maxSubject is Google Cloud's limit.
	maxSubject = 127
	// maxRepo leaves room for the fixed words and for a project's hash.
	maxRepo = 78
)

// Run is what a token says about its run.
type Run struct {
	ID   fsm.RunID   `json:"id"`
	Kind fsm.RunKind `json:"kind"`
	Pull fsm.PullID  `json:"pull"`
	// Project is zero for hooks.
	Project    fsm.Project `json:"project"`
	Commit     fsm.Commit  `json:"commit"`
	BaseBranch string      `json:"base_branch,omitempty"`
	Fork       bool        `json:"fork,omitempty"`
	User       string      `json:"user,omitempty"`
}

// changesState is false for a force-unlock, which executes the plan's steps.
func (r Run) changesState() bool {
	return r.Kind == fsm.RunApply || r.Kind == fsm.RunImport || r.Kind == fsm.RunStateRm
}

func (r Run) stage() string {
	if r.changesState() {
		return "apply"
	}
	return "plan"
}

// repoSubject is the start of the subject, in which a pull request chooses nothing.
func (r Run) repoSubject() string {
	return "repo:" + fit(escape(r.Pull.Repo.String()), maxRepo) + ":stage:" + r.stage()
}

// subject names the repository, the stage and the project. The project comes
// last and has no colon, so that no name can match a pattern for another stage.
func (r Run) subject() string {
	if r.Project == (fsm.Project{}) {
		return r.repoSubject() + ":hooks"
	}
	project := escape(r.Project.Dir) + "@" + escape(r.Project.Workspace)
	if r.Project.Name != "" {
		project += "@" + escape(r.Project.Name)
	}
	prefix := r.repoSubject() + ":project:"
	room := maxSubject - len(prefix) + len(r.stage()) - len("apply") // the same in both stages
	return prefix + fit(project, room)
}

// escape percent-encodes all but letters, digits and ._/-
func escape(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || strings.IndexByte("._/-", c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

// fit replaces the end of an escaped text that is too long with ~ and a hash of the whole.
func fit(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	end := "~" + base64.RawURLEncoding.EncodeToString(sum[:16])
	return text[:limit-len(end)] + end
}

// claims returns a token's content. Atoll's own claims are all strings, which every verifier can compare.
func (r Run) claims(issuer, subject, audience string, now time.Time) map[string]any {
	issued := now.Add(-backdating)
	return map[string]any{
		"iss": issuer, "sub": subject, "aud": audience, "jti": rand.Text(),
		"iat": issued.Unix(), "nbf": issued.Unix(), "exp": issued.Add(tokenLifetime).Unix(),

		"repository": r.Pull.Repo.String(), "stage": r.stage(),
		"dir": r.Project.Dir, "workspace": r.Project.Workspace, "project": r.Project.Name,
		"pull_request": strconv.FormatInt(max(r.Pull.Number, 0), 10), "commit": string(r.Commit), "base_branch": r.BaseBranch,
		"fork": strconv.FormatBool(r.Fork), "user": r.User, "run_id": fmt.Sprint(uint64(r.ID)),
	}
}
