package model

import (
	"cmp"
	"time"
)

// Pull is a pull request.
type Pull struct {
	ID, Number int64
	// Repo is where it was opened, and Source where Branch is: Repo, or a fork.
	Repo, Source       *Repo
	Branch, BaseBranch string
	// Head follows Branch while it is open. See also ShownHead.
	Head string
	// FirstBase was the tip of BaseBranch when that became the base.
	FirstBase           string
	Author              *Account
	Title               string
	Open, Merged, Draft bool
	// MergeCommit is the base's tip just after the merge.
	MergeCommit      string
	MergedBy         *Account
	MergedAt         time.Time
	Labels           []string
	Reviews          []*Review
	Created, Updated time.Time
	// Timeline is oldest first.
	Timeline []Event

	pushed     time.Time
	formerHead string
	verdict    verdict
}

// OpenPull opens a pull request from a branch of source to MainBranch.
func (r *Repo) OpenPull(by *Account, source *Repo, branch string, draft bool) (*Pull, error) {
	return r.open(&Pull{Source: source, Branch: branch, BaseBranch: MainBranch, Author: by, Title: branch, Draft: draft})
}

// OpenPullInto opens a pull request between two of the repository's branches.
func (r *Repo) OpenPullInto(by *Account, branch, base, title string) (*Pull, error) {
	return r.open(&Pull{Source: r, Branch: branch, BaseBranch: base, Author: by, Title: title})
}

func (r *Repo) open(p *Pull) (*Pull, error) {
	p.ID, p.Number, p.Repo, p.Open, p.Created = r.world.NewID(), r.NewNumber(), r, true, time.Now()
	p.Head, p.FirstBase = p.Source.Branches[p.Branch], r.Branches[p.BaseBranch]
	if err := p.setHeadRef(); err != nil {
		return nil, err
	}
	r.Pulls = append(r.Pulls, p)
	p.happen(Opened, p.Author, "")
	return p, nil
}

// Pull finds a pull request as an API does, or returns nil: see Delays.Unseen.
func (r *Repo) Pull(number int64) *Pull {
	return find(r.Pulls, func(p *Pull) bool { return p.Number == number && p.Seen() })
}

// Seen reports whether an API knows of the pull request yet.
func (p *Pull) Seen() bool { return time.Since(p.Created) >= p.Repo.world.Delays.Unseen }

// ShownHead is the head as an API shows it: see Delays.Head.
func (p *Pull) ShownHead() string {
	if p.Open && time.Since(p.pushed) < p.Repo.world.Delays.Head {
		return cmp.Or(p.formerHead, p.Head)
	}
	return p.Head
}

func (p *Pull) happen(kind EventKind, by *Account, before string) {
	p.Repo.happen(Event{Kind: kind, Actor: by, Pull: p, Before: before})
}

func (p *Pull) setHeadRef() (err error) {
	if ref := p.Repo.world.HeadRef(p.Number); p.Source == p.Repo {
		_, err = p.Repo.Git("update-ref", ref, p.Head)
	} else if !p.Repo.world.Delays.ForkCommits {
		_, err = p.Repo.Git("fetch", "--quiet", p.Source.Dir, "+"+p.Head+":"+ref)
	}
	return err
}

// follow moves the head to the branch's tip.
func (p *Pull) follow(by *Account) error {
	tip := p.Source.Branches[p.Branch]
	if tip == "" || tip == p.Head {
		return nil
	}
	p.formerHead, p.Head, p.pushed = p.Head, tip, time.Now()
	if err := p.setHeadRef(); err != nil {
		return err
	}
	p.happen(Pushed, by, p.formerHead)
	return nil
}

// ForcePush replaces the branch with one commit on top of MainBranch.
func (p *Pull) ForcePush(by *Account, files map[string]string) error {
	delete(p.Source.Branches, p.Branch)
	_, err := p.Source.Git("update-ref", "-d", "refs/heads/"+p.Branch)
	if err == nil {
		_, err = p.Source.Commit(by, p.Branch, files, nil)
	}
	p.happen(ForcePushed, by, "")
	return err
}

// SetDelays changes the delays. Commits that were held back in forks may then arrive.
func (w *World) SetDelays(d Delays) {
	arrive := w.Delays.ForkCommits && !d.ForkCommits
	w.Delays = d
	for _, r := range w.Repos {
		for _, p := range r.Pulls {
			if arrive {
				_ = p.setHeadRef() // its fork may be gone
			}
		}
	}
}

// Close closes the pull request without merging it.
func (p *Pull) Close(by *Account) {
	p.Open = false
	p.happen(Closed, by, "")
}

// Reopen undoes Close.
func (p *Pull) Reopen(by *Account) error {
	p.Open = true
	p.happen(Reopened, by, "")
	return p.follow(by)
}

// Retarget changes the base to another branch.
func (p *Pull) Retarget(by *Account, base string) {
	before := p.BaseBranch
	p.BaseBranch, p.FirstBase = base, p.Repo.Branches[base]
	p.happen(Retargeted, by, before)
}

// Retitle changes the title.
func (p *Pull) Retitle(by *Account, title string) {
	before := p.Title
	p.Title = title
	p.happen(Retitled, by, before)
}

// Label adds a label.
func (p *Pull) Label(by *Account, name string) {
	p.Labels = append(p.Labels, name)
	p.happen(Labelled, by, "")
}

// SetDraft makes the pull request a draft, or ready for review.
func (p *Pull) SetDraft(by *Account, draft bool) {
	kind := Readied
	if p.Draft = draft; draft {
		kind = Drafted
	}
	p.happen(kind, by, "")
}
