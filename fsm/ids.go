package fsm

import (
	"fmt"
	"strconv"
)

type (
	// NodeID is a node's Raft id and Raft address. It is generated and kept in the node's data
	// directory, so a wiped disk makes a new node.
	NodeID string
	// BlobID is the SHA-256 of a blob's plain content, in lower-case hex.
	BlobID string
	// Commit is a full git object name.
	Commit string
	// CommentID is a forge's id for a comment. In one repository a later
	// comment has a greater id.
	CommentID int64
	// EventID numbers events in their order of arrival.
	EventID uint64
	// JobID numbers jobs in their order of creation.
	JobID uint64
	// RunID numbers runs in their order of creation.
	RunID uint64
	// MessageID numbers the comments in the outbox.
	MessageID uint64
	// RescueID numbers rescued state files.
	RescueID uint64
	// TaskID numbers outbox tasks.
	TaskID uint64
	// Token is a fencing token. Locks and assignments take their tokens from one counter,
	// which only grows. So a former holder that resumes after a pause cannot be mistaken for
	// the current one.
	Token uint64
)

// Short abbreviates a commit for people.
func (c Commit) Short() string { return string(c[:min(len(c), 10)]) }

// Repo names a repository on one forge.
type Repo struct {
	// Host is the forge's host name in lower case, with the port if its URL has one.
	Host string `json:"host"`
	// Name is the full path on the forge, such as "ops/infra".
	Name string `json:"name"`
}

func (r Repo) String() string { return r.Host + "/" + r.Name }

// PullID names a pull request. A negative Number names the stand-in pull request that owns
// the plan of a git ref: see refs.go.
type PullID struct {
	Repo   Repo  `json:"repo"`
	Number int64 `json:"number"`
}

func (p PullID) String() string {
	if !p.OnForge() {
		return p.Repo.String() + " (" + p.Short() + ")"
	}
	return p.Repo.String() + p.Short()
}

// Short names p to people within its repository.
func (p PullID) Short() string {
	if !p.OnForge() {
		return "API plan " + strconv.FormatInt(-p.Number, 10)
	}
	return "#" + strconv.FormatInt(p.Number, 10)
}

// DefaultWorkspace is the Terraform workspace of a project that names none.
const DefaultWorkspace = "default"

// Project is one Terraform root module in one workspace.
type Project struct {
	// Dir is clean, slash-separated and relative to the repository; "." is its root.
	Dir       string `json:"dir"`
	Workspace string `json:"workspace"`
	Name      string `json:"name,omitempty"`
}

// String is the project's name in commit statuses.
func (p Project) String() string {
	if p.Name != "" {
		return p.Name
	}
	return fmt.Sprintf("%s/%s", p.Dir, p.Workspace)
}

// Selector narrows a command to some projects. The zero value narrows nothing.
type Selector struct {
	Dir       string `json:"dir,omitempty"`
	Workspace string `json:"workspace,omitempty"`
	// Name is never set together with Dir or Workspace.
	Name string `json:"name,omitempty"`
	// Pattern is set if Dir is a glob, or Name a regular expression.
	Pattern bool `json:"pattern,omitempty"`
}

// All reports whether the command named no project.
func (s Selector) All() bool { return s == Selector{} }

// Project is the project that -d and -w select, with the default for whichever the command left out.
func (s Selector) Project() Project {
	p := Project{Dir: s.Dir, Workspace: s.Workspace}
	if p.Dir == "" {
		p.Dir = "."
	}
	if p.Workspace == "" {
		p.Workspace = DefaultWorkspace
	}
	return p
}

// Verb is what a job does.
type Verb string

// The verbs that people can write.
const (
	VerbPlan    Verb = "plan"
	VerbApply   Verb = "apply"
	VerbImport  Verb = "import"
	VerbState   Verb = "state"
	VerbVersion Verb = "version"
	VerbApprove Verb = "approve_policies"
	VerbUnlock  Verb = "unlock"
	VerbCancel  Verb = "cancel"
	VerbResolve Verb = "resolve"
	VerbHelp    Verb = "help"
	// VerbForceUnlock releases the backend's state lock. It needs Format2.
	VerbForceUnlock Verb = "force-unlock"
)

// The verbs of jobs that run nothing, and exist only to post a comment.
const (
	VerbClose Verb = "close"
	VerbMerge Verb = "merge"
)

// RunKind is what a job of this verb runs on each project, or empty if it runs nothing.
func (v Verb) RunKind() RunKind {
	switch v {
	case VerbPlan, VerbApply, VerbImport, VerbVersion:
		return RunKind(v)
	case VerbState:
		return RunStateRm
	case VerbForceUnlock:
		return RunForceUnlock
	}
	return ""
}

// Permission is the verb whose permissions, requirements and hooks apply to v.
// Configs that were written for Atlantis cannot name the verbs that only Atoll has.
func (v Verb) Permission() Verb {
	if v == VerbResolve || v == VerbForceUnlock {
		return VerbApply
	}
	return v
}

// PullState is a pull request as its forge reported it at one moment.
type PullState struct {
	Open   bool `json:"open,omitempty"`
	Merged bool `json:"merged,omitempty"`
	// Fork is set when the head comes from somewhere that people without
	// write access can push to.
	Fork       bool   `json:"fork,omitempty"`
	Head       Commit `json:"head,omitempty"`
	HeadBranch string `json:"head_branch,omitempty"`
	// HeadRepo is the full name of a fork, if the forge still knows it.
	HeadRepo string `json:"head_repo,omitempty"`
	// Base is the tip of BaseBranch. A plan stays valid when it moves.
	Base       Commit `json:"base,omitempty"`
	BaseBranch string `json:"base_branch,omitempty"`
	Author     string `json:"author,omitempty"`
	URL        string `json:"url,omitempty"`
	// Title is only for display.
	Title string `json:"title,omitempty"`
}

// SameChange reports whether a plan for s is also a plan for other.
func (s PullState) SameChange(other PullState) bool {
	return s.Head == other.Head && s.BaseBranch == other.BaseBranch
}

// Access is what a webhook says of its sender's rights on the repository.
type Access string

// The levels of access. Most deliveries leave it unknown.
const (
	AccessUnknown Access = ""
	AccessRead    Access = "read"
	AccessWrite   Access = "write"
)

// Bundle refers to the files that a plan left in its checkout.
type Bundle struct {
	Manifest BlobID `json:"manifest"`
	// Parts are the large files, which bundles share.
	Parts []BlobID `json:"parts,omitempty"`
}

// Blobs lists everything that the bundle needs.
func (b Bundle) Blobs() []BlobID {
	if b.Manifest == "" {
		return nil
	}
	return append([]BlobID{b.Manifest}, b.Parts...)
}
