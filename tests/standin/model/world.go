// Package model is what all forges have in common: accounts, repositories and
// pull requests, in memory, over real bare git repositories.
//
// It checks nobody's rights and no caps, which differ between forges. Nothing
// in it is safe for concurrent use: a standin.Site holds one lock over it all.
package model

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
)

// World is everything on one forge.
type World struct {
	// Dir holds the git repositories.
	Dir string
	// HeadRef names the ref, hidden from pushes, of a pull request's head.
	HeadRef func(number int64) string
	// Notify is told of each event, after it has taken effect.
	Notify func(Event)
	Delays Delays

	Accounts []*Account
	Teams    []*Team
	Repos    []*Repo

	lastID int64
}

// Delays are the ways in which a forge lags behind itself. A change holds for
// what is under way too, so a test can set an hour and end it at will.
type Delays struct {
	// Unseen is how long the API denies that a new pull request exists.
	Unseen time.Duration
	// Head is how long after a push a pull request still shows its old head.
	Head time.Duration
	// Verdict is how long mergeability takes to compute, once it is asked for.
	Verdict time.Duration
	// ForkCommits keeps a fork's commits from reaching the repository of its pull request.
	ForkCommits bool
}

// NewID returns an id that is greater than all before it, and needs more than 32 bits.
func (w *World) NewID() int64 {
	w.lastID++
	return 1<<32 + w.lastID
}

// Account is a person, a bot or an organisation.
type Account struct {
	ID   int64
	Name string
	Kind AccountKind
	// Token is empty once revoked.
	Token string
}

// AccountKind says what is behind an account.
type AccountKind int

// The kinds of account.
const (
	Person AccountKind = iota
	Organisation
	// Robot is an account that belongs to an integration.
	Robot
)

// NewAccount makes an account called name, or name-2 and so on if that is taken.
func (w *World) NewAccount(name string, kind AccountKind) *Account {
	a := &Account{ID: w.NewID(), Name: unique(name, func(n string) bool { return w.Account(n) != nil }), Kind: kind}
	if kind == Person {
		a.Token = rand.Text()
	}
	w.Accounts = append(w.Accounts, a)
	return a
}

// Account finds an account by its name in any case, or returns nil.
func (w *World) Account(name string) *Account {
	return find(w.Accounts, func(a *Account) bool { return strings.EqualFold(a.Name, name) })
}

// Bearer finds the account that a token is for, or returns nil.
func (w *World) Bearer(token string) *Account {
	return find(w.Accounts, func(a *Account) bool { return token != "" && a.Token == token })
}

// Team is a group within an organisation. Its members may write to all the
// organisation's repositories.
type Team struct {
	ID   int64
	Org  *Account
	Name string
	// Parent is nil at the top.
	Parent  *Team
	Members []*Account
}

// Team finds a team, or returns nil.
func (w *World) Team(org *Account, name string) *Team {
	return find(w.Teams, func(t *Team) bool { return t.Org == org && strings.EqualFold(t.Name, name) })
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

func unique(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = fmt.Sprintf("%s-%d", name, n)
	}
	return free
}
