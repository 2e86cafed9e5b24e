package model

import (
	"slices"
	"time"
)

// Issue is an issue. It sends no webhook.
type Issue struct {
	ID, Number  int64
	Repo        *Repo
	Author      *Account
	Title, Body string
	Closed      bool
	Created     time.Time
}

// OpenIssue opens an issue.
func (r *Repo) OpenIssue(by *Account, title, body string) *Issue {
	i := &Issue{ID: r.world.NewID(), Number: r.NewNumber(), Repo: r, Author: by, Title: title, Body: body, Created: time.Now()}
	r.issues = append(r.issues, i)
	return i
}

// Issue finds an issue by its number, or returns nil.
func (r *Repo) Issue(number int64) *Issue {
	return find(r.issues, func(i *Issue) bool { return i.Number == number })
}

// OpenIssues lists the open issues, oldest first.
func (r *Repo) OpenIssues() []*Issue {
	return slices.DeleteFunc(slices.Clone(r.issues), func(i *Issue) bool { return i.Closed })
}
