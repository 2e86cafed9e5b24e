package fsm

import "time"

// An audit entry is deleted when it is AuditRetention old, or when maxAudit newer ones exist.
const (
	maxAudit       = 500_000
	AuditRetention = 365 * 24 * time.Hour
)

// AuditEntry is something that a person or a token did.
type AuditEntry struct {
	User   string `json:"user"`
	Action string `json:"action"`
	// Target is what the action was done to, such as a project or a node.
	Target string `json:"target,omitempty"`
	Pull   PullID `json:"pull,omitzero"`
	Job    JobID  `json:"job,omitempty"`
	Commit Commit `json:"commit,omitempty"`
}

// AuditRecord is a stored AuditEntry, with its id and time.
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
	tx.dropAudit(idKey(e.ID - maxAudit))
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

// auditJob adds a finished job to the audit trail, unless the job did nothing or is there
// already. An apply, an import or a state rm gets an entry as each of its runs starts, and
// an operator's request gets the one in its Command.
func (tx *txn) auditJob(job Job) {
	if job.Refusal.IsSet() || job.Trigger == EventOperator || job.Verb == VerbHelp || job.Verb == "" || job.Verb.RunKind().Mutates() {
		return
	}
	var target string
	if len(job.Projects) == 1 {
		target = job.Projects[0].String()
	}
	tx.audit(job.auditEntry(target))
}

// AuditOnly does nothing. Its command carries the AuditEntry of an action that did not
// change the state.
type AuditOnly struct{}

func (AuditOnly) name() string { return "witness" }

func (AuditOnly) apply(*txn) Result { return Result{} }
