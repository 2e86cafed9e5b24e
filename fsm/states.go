package fsm

import (
	"path"
	"strings"
	"time"
)

// The Terraform states that the cluster keeps. A state's content is a blob, and its versions are records.

const (
	maxStates = 100_000
	// A version goes when maxStateVersions newer ones exist, or stateRetention after it was replaced.
	maxStateVersions = 100
	stateRetention   = 90 * 24 * time.Hour
)

// StateName names a Terraform state.
type StateName string

// StateAt names the state that would lie at a path in a repository's checkout.
func StateAt(repo Repo, file string) StateName { return StateName(repo.String() + ":" + file) }

// PathIn is the reverse of StateAt.
func (n StateName) PathIn(repo Repo) (file string, ok bool) {
	return strings.CutPrefix(string(n), string(StateAt(repo, "")))
}

// The names that Terraform gives to local state.
const (
	DefaultStateFile    = "terraform.tfstate"
	DefaultWorkspaceDir = "terraform.tfstate.d"
)

// ProjectWithStateIn returns the directory and workspace that use a file if they have no backend.
func ProjectWithStateIn(file string) Project {
	dir := path.Dir(file)
	if all := path.Dir(dir); path.Base(all) == DefaultWorkspaceDir {
		return Project{Dir: path.Dir(all), Workspace: path.Base(dir)}
	}
	return Project{Dir: dir, Workspace: DefaultWorkspace}
}

// StateContent is a state file.
type StateContent struct {
	Blob    BlobID `json:"blob,omitempty"`
	Size    int64  `json:"size,omitempty"`
	Serial  uint64 `json:"serial,omitempty"`
	Lineage string `json:"lineage,omitempty"`
	// Resources counts the instances of managed resources. It is unknown if OpenTofu has encrypted the state.
	Resources int  `json:"resources,omitempty"`
	Encrypted bool `json:"encrypted,omitempty"`
}

// StateAction is how a version came about.
type StateAction string

// The actions. After the last two, the state has no content.
const (
	StateWritten    StateAction = "write"
	StateSeeded     StateAction = "seed"
	StateReplaced   StateAction = "replace"
	StateRolledBack StateAction = "roll_back"
	StateMovedIn    StateAction = "move_in"
	StateMovedOut   StateAction = "move_out"
	StateDeleted    StateAction = "delete"
)

// StateVersion is one change of a state.
type StateVersion struct {
	// Number counts from 1.
	Number uint64      `json:"number"`
	Action StateAction `json:"action"`
	StateContent
	// Other is the state at the other end of a move.
	Other  StateName `json:"other,omitempty"`
	User   string    `json:"user,omitempty"`
	Run    RunID     `json:"run,omitempty"`
	Pull   PullID    `json:"pull,omitzero"`
	Commit Commit    `json:"commit,omitempty"`
	Time   time.Time `json:"time"`
}

// State is a Terraform state. It has a record while it has a version or a lock.
type State struct {
	Name   StateName    `json:"name"`
	Latest StateVersion `json:"latest,omitzero"`
	// Project and Branch are those of the last run that wrote it, if any has. Branch is a base branch.
	Project Project    `json:"project,omitzero"`
	Branch  string     `json:"branch,omitempty"`
	Lock    *StateLock `json:"lock,omitempty"`
	// OnlyImported is set while nothing but imports has written it.
	OnlyImported bool `json:"only_imported,omitempty"`
	// Released has the ids of the last few locks, so that a repeated unlock is known for one.
	Released []string `json:"released,omitempty"`
	// Unconfirmed is set by a restore or a recovery, after which it may be older than the world.
	Unconfirmed bool `json:"unconfirmed,omitempty"`
}

// Exists reports whether it has content.
func (s State) Exists() bool { return s.Latest.Blob != "" }

var (
	states        = newTable[State]("states")
	stateVersions = newTable[StateVersion]("state_versions")
)

const (
	stateRecords      counter = "state_records"
	existingStates    counter = "states"
	unconfirmedStates counter = "unconfirmed_states"
	// backupDueFrom is when the last backup was made or, if later, the first state was stored. It is in Unix seconds.
	backupDueFrom counter = "backup_due_from"
)

// State returns a state's record, which has only its name if there is none.
func (v *View) State(name StateName) State {
	s, _ := states.get(v, strKey(name))
	s.Name = name
	return s
}

// namePrefix is the start of the key of every name that starts with prefix.
func namePrefix(prefix StateName) key {
	k := strKey(prefix)
	return k[:len(k)-1]
}

// States lists the states whose names start with prefix, by name.
func (v *View) States(prefix StateName, p Page) Listing[State] {
	return states.page(v, namePrefix(prefix), p)
}

// AllStates is States without pages.
func (v *View) AllStates(prefix StateName) []State { return states.list(v, namePrefix(prefix)) }

// ReposWithStates lists the repositories of a host that have states. It reads one record for each.
func (v *View) ReposWithStates(host string) (list []Repo) {
	prefix := StateName(host + "/")
	for s, ok := states.first(v, namePrefix(prefix), nil); ok; {
		next := strKey(s.Name).past()
		if name, _, isOfRepo := strings.Cut(string(s.Name[len(prefix):]), ":"); isOfRepo {
			list = append(list, Repo{Host: host, Name: name})
			next = namePrefix(StateAt(Repo{Host: host, Name: name}, "")).past()
		}
		s, ok = states.first(v, namePrefix(prefix), next)
	}
	return list
}

// StateVersions lists a state's versions, oldest first.
func (v *View) StateVersions(name StateName, p Page) Listing[StateVersion] {
	return stateVersions.page(v, strKey(name), p)
}

// StateVersion returns a version, if it is still kept.
func (v *View) StateVersion(name StateName, number uint64) (StateVersion, bool) {
	return stateVersions.get(v, strKey(name).num(number))
}

// StateCounts returns how many states have content, and how many await a person's confirmation.
func (v *View) StateCounts() (existing, unconfirmed int) {
	return int(existingStates.value(v)), int(unconfirmedStates.value(v))
}

// TimeWithoutBackup is how long the cluster has kept state without a backup. It is 0 if it keeps none.
func (v *View) TimeWithoutBackup(now time.Time) time.Duration {
	if existingStates.value(v) == 0 {
		return 0
	}
	return max(now.Sub(time.Unix(int64(backupDueFrom.value(v)), 0)), 0)
}

func (s State) hasRecord() bool { return s.Latest.Number > 0 || s.Lock != nil }

// putState stores or removes a record, and keeps the counts.
func (tx *txn) putState(s State) {
	old := tx.State(s.Name)
	if !s.hasRecord() {
		s.Unconfirmed = false
	}
	count := func(c counter, was, is bool) (reached uint64) {
		if is && !was {
			return c.add(tx, 1)
		} else if was && !is {
			c.add(tx, -1)
		}
		return 0
	}
	count(unconfirmedStates, old.Unconfirmed, s.Unconfirmed)
	if count(existingStates, old.Exists(), s.Exists()) == 1 {
		backupDueFrom.set(tx, uint64(max(tx.now.Unix(), 0)))
	}
	if count(stateRecords, old.hasRecord(), s.hasRecord()) > maxStates {
		tx.refused = refuse(Conflict, "there are %d states, which is the limit", maxStates)
	}
	if s.hasRecord() {
		states.put(tx, strKey(s.Name), s)
	} else {
		states.delete(tx, strKey(s.Name))
	}
}

// addVersion makes a version the latest. A run writes many times while it works, which would soon
// push out the version from before it. So each of its writes takes the place of the one before.
func (tx *txn) addVersion(s State, next StateVersion) {
	next.Number, next.Time = s.Latest.Number+1, tx.now
	tx.refer([]BlobID{next.Blob}, 1)
	if next.Run != 0 && next.Run == s.Latest.Run && s.Latest.Action == StateWritten {
		next.Number--
		tx.dropVersion(strKey(s.Name).num(next.Number))
	} else if s.Latest.Number > 0 {
		tx.expireAfter(stateRetention, stateVersions.name, strKey(s.Name).num(s.Latest.Number))
	}
	stateVersions.put(tx, strKey(s.Name).num(next.Number), next)
	tx.dropVersion(strKey(s.Name).num(next.Number - maxStateVersions))
	s.OnlyImported = s.OnlyImported && next.Run != 0
	if s.Latest = next; !s.Exists() {
		s.Project, s.Branch = Project{}, ""
		tx.expireAfter(stateRetention, states.name, strKey(s.Name))
	}
	tx.putState(s)
}

func (tx *txn) dropVersion(k key) {
	if version, ok := stateVersions.get(&tx.View, k); ok {
		stateVersions.delete(tx, k)
		tx.refer([]BlobID{version.Blob}, -1)
	}
}

// expireState forgets a state that was deleted or moved long enough ago.
func (tx *txn) expireState(k key) {
	if s, ok := states.get(&tx.View, k); ok && !s.Exists() && tx.now.Sub(s.Latest.Time) >= stateRetention {
		tx.dropVersion(k.num(s.Latest.Number))
		s.Latest = StateVersion{}
		tx.putState(s)
	}
}

// RecordBackup notes that a backup has been sent in full.
type RecordBackup struct{}

func (RecordBackup) name() string { return "record_backup" }

func (RecordBackup) apply(tx *txn) Result { //nolint:unparam // the signature is that of Op
	backupDueFrom.set(tx, uint64(max(tx.now.Unix(), 0)))
	return Result{}
}
