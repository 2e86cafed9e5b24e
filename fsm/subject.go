package fsm

import "cmp"

// Subject is what a job is about. It decides how the job locks, queues and reports.
type Subject string

// The subjects.
const (
	// SubjectPull is an open pull request.
	SubjectPull Subject = "pull"
	// SubjectMerged is a pull request after its merge. Its jobs plan a commit of the base branch.
	SubjectMerged Subject = "merged"
	// SubjectRef is a branch, a tag or a commit that an operator has named.
	SubjectRef Subject = "ref"
	// SubjectCheck is a branch that is checked for drift.
	SubjectCheck Subject = "check"
)

// SubjectRules is all that differs between subjects.
type SubjectRules struct {
	// Keeps is set if its plans are kept for an apply, and so take locks.
	Keeps bool
	// Queues is set if it waits in line for a lock that another holds.
	Queues bool
	// OnForge is set if it is a pull request: one that has reviews and a list of changed files, and gets comments and statuses.
	OnForge bool
	// Unmerged is set if its code may lack changes of the base branch, and may never reach it.
	Unmerged bool
	// Whole is set if its plans are applied all together, and once.
	Whole bool
}

var subjectRules = map[Subject]SubjectRules{
	SubjectPull:   {Keeps: true, Queues: true, OnForge: true, Unmerged: true},
	SubjectMerged: {Keeps: true, Queues: true, OnForge: true},
	SubjectRef:    {Keeps: true, Whole: true},
	SubjectCheck:  {},
}

// OnForge reports whether p is a real pull request, and not the stand-in that owns the jobs of a ref or a check.
func (p PullID) OnForge() bool { return p.Number >= 0 }

// firstSubject is the subject of a record that names none. Format 1 has only these two.
func (p PullID) firstSubject() Subject {
	if p.OnForge() {
		return SubjectPull
	}
	return SubjectRef
}

// Subject is what the job is about.
func (j Job) Subject() Subject { return cmp.Or(j.About, j.Pull.firstSubject()) }

// Rules are those of the job's subject.
func (j Job) Rules() SubjectRules { return subjectRules[j.Subject()] }

// Subject is what the pull request's next job will be about.
func (p Pull) Subject() Subject { return cmp.Or(p.About, p.ID.firstSubject()) }
