package fsm

// Topic is a part of the state that can be watched.
type Topic uint8

// The topics.
const (
	// TopicQueue: a pull request may have an event to admit.
	TopicQueue Topic = iota + 1
	// TopicOutbox: a pull request has a comment or a status to send.
	TopicOutbox
	// TopicRuns: a run changed.
	TopicRuns
	// TopicNodes: a node's record changed.
	TopicNodes
	// TopicBlobs: a blob gained its first reference.
	TopicBlobs
	// TopicLeases: a lease changed.
	TopicLeases
	// TopicTasks: a pull request has an outbox task that may be due.
	TopicTasks
	// TopicMaintenance: a maintenance slot changed.
	TopicMaintenance
	// TopicDrift: a check for drift began or ended, or a repository's results changed.
	TopicDrift
)

// Change tells a watcher where to look.
type Change struct {
	Topic Topic
	// Pull is set for TopicQueue, TopicOutbox and TopicTasks. For TopicDrift it has only its Repo.
	Pull PullID
	// Lease is set for TopicLeases.
	Lease string
}

func (tx *txn) changed(c Change) { tx.changes = append(tx.changes, c) }
