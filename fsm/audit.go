package fsm

import "time"

// The audit trail keeps so many entries, for so long.
const (
	MaxAudit       = 500_000
	AuditRetention = 365 * 24 * time.Hour
)

// AuditEntry is something that a person or a token did.
type AuditEntry struct {
	User   string `json:"user"`
	Action string `json:"action"`
	// Target says what it was done to, besides the pull request.
	Target string `json:"target,omitempty"`
	Pull   PullID `json:"pull,omitzero"`
	Job    JobID  `json:"job,omitempty"`
	Commit Commit `json:"commit,omitempty"`
}

// AuditRecord is a deed on record.
type AuditRecord struct {
	ID uint64 `json:"id"`
	AuditEntry
	Time time.Time `json:"time"`
}

var (
	auditTrail   = newTable[AuditRecord]("audit")
	auditHistory = newHistory[uint64]("audit")
)

const lastAudit counter = "audit"

// Audit lists the trail, oldest first.
func (v *View) Audit(p Page) Listing[AuditRecord] { return pageOf(v, auditTrail, auditHistory, p) }

func (tx *txn) audit(d AuditEntry) {
	e := AuditRecord{lastAudit.next(tx), d, tx.now}
	auditTrail.put(tx, idKey(e.ID), e)
	auditHistory.add(tx, e.Pull, e.ID)
	tx.expireAfter(AuditRetention, auditTrail.name, idKey(e.ID))
	tx.dropAudit(idKey(e.ID - MaxAudit))
}

func (tx *txn) dropAudit(k key) {
	if e, ok := auditTrail.get(&tx.View, k); ok {
		auditTrail.delete(tx, k)
		auditHistory.drop(tx, e.Pull, e.ID)
		x := expiry{e.Time.Add(AuditRetention), auditTrail.name, k}
		expiries.delete(tx, x.key())
	}
}

func (j Job) auditEntry(target string) AuditEntry {
	return AuditEntry{User: j.User, Action: string(j.Verb), Target: target, Pull: j.Pull, Job: j.ID, Commit: j.State.Head}
}

// auditJob records a finished job, unless it did nothing. Each change of
// infrastructure has had an entry of its own as it started, and an operator's
// request has the one that came with it.
func (tx *txn) auditJob(job Job) {
	if job.Refusal.Given() || job.Trigger == EventOperator || job.Verb == VerbHelp || job.Verb == "" || job.Verb.RunKind().Mutates() {
		return
	}
	var target string
	if len(job.Projects) == 1 {
		target = job.Projects[0].String()
	}
	tx.audit(job.auditEntry(target))
}

// AuditOnly does nothing. It carries the Deed of something that was done outside the state.
type AuditOnly struct{}

func (AuditOnly) name() string { return "witness" }

func (AuditOnly) apply(*txn) Result { return Result{} }
