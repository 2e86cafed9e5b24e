package model

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MainBranch is every repository's default branch.
const MainBranch = "main"

// Right is what an account may do in a repository. Each includes those before it.
type Right int

// The rights.
const (
	None Right = iota
	Read
	Write
	Admin
)

// Repo is a private repository.
type Repo struct {
	ID    int64
	Owner *Account
	Name  string
	// FormerNames are the full names that it had before it was renamed.
	FormerNames []string
	// Parent is what it is a fork of, if anything.
	Parent  *Repo
	Deleted bool
	// Dir is the bare git repository.
	Dir string
	// Branches has the tip of each branch.
	Branches    map[string]string
	Grants      map[*Account]Right
	Protections map[string]Protection
	// Methods are the ways in which it may be merged into.
	Methods []Method
	Hooks   []Hook

	Pulls []*Pull
	// Comments, on pull requests and on issues, are oldest first.
	Comments []*Comment
	// Statuses has those of each commit, oldest first.
	Statuses map[string][]Status

	issues     []*Issue
	world      *World
	lastNumber int64
}

// Protection is what a pull request needs before it is merged into a branch.
type Protection struct {
	// Contexts must have succeeded on the head.
	Contexts  []string
	Approvals int
	// LinearHistory rules out merge commits.
	LinearHistory bool
}

// Status is a commit status.
type Status struct {
	ID      int64
	Context string
	// State is "pending", "success" or "failure", whatever the forge calls them.
	State            string
	Description, URL string
	Creator          *Account
	Created          time.Time
}

// NewRepo makes a repository called name, or name-2 and so on if that is
// taken. It is empty, or else a fork of parent.
func (w *World) NewRepo(owner *Account, name string, parent *Repo) (*Repo, error) {
	r := &Repo{
		ID: w.NewID(), Owner: owner, Parent: parent, world: w,
		Name:     unique(name, func(n string) bool { return w.Repo(owner.Name+"/"+n) != nil }),
		Branches: map[string]string{}, Grants: map[*Account]Right{}, Protections: map[string]Protection{},
		Statuses: map[string][]Status{}, Methods: []Method{MergeCommit, Rebase, Squash},
	}
	r.Dir = filepath.Join(w.Dir, strconv.FormatInt(r.ID, 10)+".git")
	if err := r.initGit(); err != nil {
		return nil, fmt.Errorf("make %s: %w", r.FullName(), err)
	}
	w.Repos = append(w.Repos, r)
	return r, nil
}

// Repo finds a repository by its full name in any case, or returns nil.
func (w *World) Repo(fullName string) *Repo {
	return find(w.Repos, func(r *Repo) bool { return !r.Deleted && strings.EqualFold(r.FullName(), fullName) })
}

// Moved finds the repository that once had a name, or returns nil.
func (w *World) Moved(fullName string) *Repo {
	return find(w.Repos, func(r *Repo) bool { return !r.Deleted && slices.Contains(r.FormerNames, strings.ToLower(fullName)) })
}

// FullName returns "owner/name".
func (r *Repo) FullName() string { return r.Owner.Name + "/" + r.Name }

// Rename changes the repository's name.
func (r *Repo) Rename(name string) {
	r.FormerNames, r.Name = append(r.FormerNames, strings.ToLower(r.FullName())), name
}

// Right is the most that an account, which may be nil, has been given in any way.
func (r *Repo) Right(a *Account) Right {
	if a == r.Owner {
		return Admin
	}
	if slices.ContainsFunc(r.world.Teams, func(t *Team) bool { return t.Org == r.Owner && slices.Contains(t.Members, a) }) {
		return max(Write, r.Grants[a])
	}
	return r.Grants[a]
}

// NewNumber takes the next number, of those that pull requests share with issues.
func (r *Repo) NewNumber() int64 {
	r.lastNumber++
	return r.lastNumber
}

// SetStatus adds a status to a commit, and returns it with its id and time.
func (r *Repo) SetStatus(commit string, s Status) Status {
	s.ID, s.Created = r.world.NewID(), time.Now()
	r.Statuses[commit] = append(r.Statuses[commit], s)
	return s
}

// NewestStatuses returns the newest status of each context on a commit.
func (r *Repo) NewestStatuses(commit string) map[string]Status {
	newest := map[string]Status{}
	for _, s := range r.Statuses[commit] {
		newest[s.Context] = s
	}
	return newest
}
