package fsm

import "cmp"

var stateOps = []opDecoder{
	decoder[WriteState], decoder[SaveRunState], decoder[RollBackState], decoder[MoveState], decoder[DeleteState],
	decoder[DoubtStates], decoder[ConfirmState], decoder[LockState], decoder[UnlockState], decoder[RecordBackup],
}

// checkFollows refuses content that would take a state back, or make it another's.
func (s State) checkFollows(next StateContent) *Refusal {
	switch now := s.Latest; {
	case next.Blob == "" || next.Lineage == "":
		return refuse(Invalid, "a state needs content with a lineage")
	case s.Unconfirmed:
		return s.refuseUnconfirmed()
	case now.Action == StateMovedOut:
		return s.refuseMoved()
	case !s.Exists():
	case next.Lineage != now.Lineage:
		return refuse(Conflict, "state %s has lineage %s, and this file has %s, so it is another state", s.Name, now.Lineage, next.Lineage)
	case next.Serial < now.Serial:
		return refuse(Conflict, "state %s has serial %d, and this file has the older %d", s.Name, now.Serial, next.Serial)
	}
	return nil
}

func (s State) refuseUnconfirmed() *Refusal {
	return refuse(Conflict, "state %s is from before a restore or a recovery, and nobody has confirmed or replaced it", s.Name)
}

func (s State) refuseMoved() *Refusal {
	return refuse(Conflict, "state %s was moved to %s", s.Name, s.Latest.Other)
}

// WriteState stores a state for a person or their tool. Its blob must be on a majority.
type WriteState struct {
	Name    StateName    `json:"name"`
	Content StateContent `json:"content"`
	User    string       `json:"user"`
	// Lock is the id of the lock that the writer holds, if any.
	Lock string `json:"lock,omitempty"`
	// Replace takes any serial and lineage, and confirms the state.
	Replace bool `json:"replace,omitempty"`
	// Adopt is the rescued file that has this content. It is discarded.
	Adopt RescueID `json:"adopt,omitempty"`
	// IfLatest, if set, refuses the command unless that version is the latest.
	IfLatest uint64 `json:"if_latest,omitempty"`
}

func (WriteState) name() string { return "write_state" }

func (op WriteState) apply(tx *txn) Result {
	s, next := tx.State(op.Name), StateVersion{Action: StateWritten, StateContent: op.Content, User: op.User}
	basis := s
	if op.Replace {
		basis, next.Action, s.Unconfirmed = State{}, StateReplaced, false
	}
	refusal := cmp.Or(s.checkLatest(op.IfLatest), s.checkHolder(op.Lock), basis.checkFollows(op.Content))
	switch {
	case refusal != nil:
		return Result{Refusal: refusal}
	case basis.Latest.Blob == op.Content.Blob: // a repeat
	case basis.Exists() && op.Content.Serial == s.Latest.Serial:
		return refused(Conflict, "state %s has serial %d already, with other content", s.Name, s.Latest.Serial)
	default:
		tx.addVersion(s, next)
	}
	if op.Adopt != 0 {
		return DiscardRescue{ID: op.Adopt}.apply(tx)
	}
	return Result{}
}

// StateRef is a state as a run found it.
type StateRef struct {
	Name StateName `json:"name"`
	// Blob is empty if it had no content.
	Blob BlobID `json:"blob,omitempty"`
}

// SaveRunState stores what an apply, an import or a state rm has written to a state file so far.
// It is accepted only if nobody else has changed the state since the run found it. That holds
// however late it comes, so a run that was taken for dead cannot overwrite its successor's work.
type SaveRunState struct {
	Run     RunID        `json:"run"`
	Found   StateRef     `json:"found"`
	Content StateContent `json:"content"`
	// Seed marks a file that was committed to the repository.
	Seed bool `json:"seed,omitempty"`
}

func (SaveRunState) name() string { return "save_run_state" }

func (op SaveRunState) apply(tx *txn) Result {
	s := tx.State(op.Found.Name)
	run, ok := tx.Run(op.Run)
	_, inRepo := s.Name.PathIn(run.Pull.Repo)
	switch {
	case !ok || !run.Kind.Mutates() || run.Attempt == 0 || !inRepo:
		return refused(Invalid, "run %d may not write state %s", op.Run, s.Name)
	case s.Exists() && s.Latest.Blob == op.Content.Blob:
		return Result{}
	case s.Lock != nil && s.Lock.Run != run.ID:
		return Result{Refusal: s.refuseLocked()}
	case s.Latest.Blob != op.Found.Blob && s.Latest.Run != run.ID:
		return refused(Fenced, "state %s has changed since the run began", s.Name)
	}
	if refusal := s.checkFollows(op.Content); refusal != nil {
		return Result{Refusal: refusal}
	}
	job, _ := tx.Job(run.Job)
	next := StateVersion{Action: StateWritten, StateContent: op.Content, User: job.User, Run: run.ID, Pull: run.Pull, Commit: job.State.Head}
	if op.Seed {
		next.Action = StateSeeded
	}
	s.OnlyImported = run.Kind == RunImport && !op.Seed && (s.OnlyImported || !s.Exists())
	s.Project, s.Branch = run.Project, job.State.BaseBranch
	tx.addVersion(s, next)
	return Result{}
}

// RollBackState makes the content of an earlier version the latest, as a new version.
type RollBackState struct {
	Name    StateName `json:"name"`
	Version uint64    `json:"version"`
	User    string    `json:"user"`
	// IfLatest, if set, refuses the command unless that version is the latest.
	IfLatest uint64 `json:"if_latest,omitempty"`
}

func (RollBackState) name() string { return "roll_back_state" }

func (op RollBackState) apply(tx *txn) Result {
	if refusal := tx.State(op.Name).checkLatest(op.IfLatest); refusal != nil {
		return Result{Refusal: refusal}
	}
	s := tx.State(op.Name)
	earlier, _ := tx.StateVersion(op.Name, op.Version)
	if earlier.Blob == "" {
		return refused(NotFound, "state %s has no version %d with content", op.Name, op.Version)
	} else if s.Lock != nil {
		return Result{Refusal: s.refuseLocked()}
	}
	s.Unconfirmed = false
	tx.addVersion(s, StateVersion{Action: StateRolledBack, StateContent: earlier.StateContent, User: op.User})
	return Result{}
}

// MoveState gives a state another name. The old name keeps the history, and says where the state has gone.
type MoveState struct {
	From StateName `json:"from"`
	To   StateName `json:"to"`
	User string    `json:"user"`
	// IfLatest, if set, refuses the command unless that version is the latest.
	IfLatest uint64 `json:"if_latest,omitempty"`
}

func (MoveState) name() string { return "move_state" }

func (op MoveState) apply(tx *txn) Result {
	if refusal := tx.State(op.From).checkLatest(op.IfLatest); refusal != nil {
		return Result{Refusal: refusal}
	}
	from, to := tx.State(op.From), tx.State(op.To)
	if refusal := cmp.Or(from.checkExists(), from.checkHolder(""), to.checkHolder("")); refusal != nil {
		return Result{Refusal: refusal}
	} else if to.Exists() {
		return refused(Conflict, "there is a state %s already: delete it first, or choose another name", to.Name)
	}
	to.Branch, to.Unconfirmed, from.Unconfirmed = from.Branch, from.Unconfirmed, false
	tx.addVersion(to, StateVersion{Action: StateMovedIn, StateContent: from.Latest.StateContent, Other: from.Name, User: op.User})
	tx.addVersion(from, StateVersion{Action: StateMovedOut, Other: to.Name, User: op.User})
	return Result{}
}

func (s State) checkLatest(expected uint64) *Refusal {
	if expected == 0 || expected == s.Latest.Number {
		return nil
	}
	return refuse(Conflict, "state %s has changed since version %d", s.Name, expected)
}

func (s State) checkExists() *Refusal {
	if s.Exists() {
		return nil
	}
	return refuse(NotFound, "there is no state %s", s.Name)
}

// DeleteState empties a state, or frees a name that a move has left. Its versions stay for their retention.
type DeleteState struct {
	Name StateName `json:"name"`
	User string    `json:"user"`
	// IfLatest, if set, refuses the command unless that version is the latest.
	IfLatest uint64 `json:"if_latest,omitempty"`
}

func (DeleteState) name() string { return "delete_state" }

func (op DeleteState) apply(tx *txn) Result {
	if refusal := tx.State(op.Name).checkLatest(op.IfLatest); refusal != nil {
		return Result{Refusal: refusal}
	}
	s := tx.State(op.Name)
	if s.Latest.Number == 0 {
		return Result{Refusal: s.checkExists()}
	} else if s.Lock != nil {
		return Result{Refusal: s.refuseLocked()}
	}
	if s.Unconfirmed = false; s.Latest.Action == StateDeleted {
		tx.putState(s)
	} else {
		tx.addVersion(s, StateVersion{Action: StateDeleted, User: op.User})
	}
	return Result{}
}

// DoubtStates marks every state as unconfirmed. It follows a Recover.
type DoubtStates struct{}

func (DoubtStates) name() string { return "doubt_states" }

func (DoubtStates) apply(tx *txn) Result {
	for _, s := range tx.AllStates("") {
		s.Unconfirmed = s.Exists() || s.Lock != nil // whoever held the lock may have written the first version since
		tx.putState(s)
	}
	return Result{}
}

// ConfirmState records that a person has found a state to be current.
type ConfirmState struct {
	Name StateName `json:"name"`
	// IfLatest, if set, refuses the command unless that version is the latest.
	IfLatest uint64 `json:"if_latest,omitempty"`
}

func (ConfirmState) name() string { return "confirm_state" }

func (op ConfirmState) apply(tx *txn) Result {
	if refusal := tx.State(op.Name).checkLatest(op.IfLatest); refusal != nil {
		return Result{Refusal: refusal}
	}
	s := tx.State(op.Name)
	if !s.hasRecord() {
		return Result{Refusal: s.checkExists()}
	}
	s.Unconfirmed = false
	tx.putState(s)
	return Result{}
}
