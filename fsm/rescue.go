package fsm

import "time"

// StateFile is Terraform state that an apply left in its checkout.
type StateFile struct {
	// Path is relative to the checkout.
	Path string `json:"path"`
	Blob BlobID `json:"blob"`
}

// Rescue is a saved Terraform state file, which may be the only copy. It never expires: it
// stays until a person discards it.
type Rescue struct {
	ID RescueID `json:"id"`
	StateFile
	Run     RunID     `json:"run"`
	Pull    PullID    `json:"pull,omitzero"`
	Project Project   `json:"project,omitzero"`
	Time    time.Time `json:"time"`
}

var rescues = newTable[Rescue]("rescues")

const (
	lastRescue  counter = "rescue"
	rescueCount counter = "rescues"
)

// Rescue returns a rescued state file's record.
func (v *View) Rescue(id RescueID) (Rescue, bool) { return rescues.get(v, idKey(id)) }

// Rescues lists the rescued state files, oldest first.
func (v *View) Rescues(p Page) Listing[Rescue] { return rescues.page(v, nil, p) }

// RescueCount is the length of that list.
func (v *View) RescueCount() int { return int(rescueCount.value(v)) }

func (tx *txn) rescue(run Run, files []StateFile) (ids []RescueID) {
	for _, f := range files {
		r := Rescue{ID: RescueID(lastRescue.next(tx)), StateFile: f, Run: run.ID, Pull: run.Pull, Project: run.Project, Time: tx.now}
		rescues.put(tx, idKey(r.ID), r)
		rescueCount.add(tx, 1)
		tx.refer([]BlobID{f.Blob}, 1)
		ids = append(ids, r.ID)
	}
	return ids
}

// DiscardRescue deletes a rescued state file.
type DiscardRescue struct {
	ID RescueID `json:"id"`
}

func (DiscardRescue) name() string { return "discard_rescue" }

func (op DiscardRescue) apply(tx *txn) Result {
	r, ok := tx.Rescue(op.ID)
	if !ok {
		return refused(NotFound, "there is no rescued state %d", op.ID)
	}
	rescues.delete(tx, idKey(r.ID))
	rescueCount.add(tx, -1)
	tx.refer([]BlobID{r.Blob}, -1)
	return Result{}
}
