package fsm

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"iter"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// key is an encoded tuple. Keys sort in the same order as their tuples, and one key is a
// prefix of another only if its tuple is a prefix of the other's.
type key []byte

// maxKey is well below bbolt's own limit, which would stop the node.
const maxKey = 16 << 10

func (k key) str(s string) key {
	k = slices.Grow(slices.Clip(k), len(s)+1)
	for i := range len(s) {
		if s[i] <= 1 {
			k = append(k, 1, s[i]+1)
		} else {
			k = append(k, s[i])
		}
	}
	return append(k, 0)
}

func (k key) num(n uint64) key { return binary.BigEndian.AppendUint64(slices.Clip(k), n) }
func (k key) repo(r Repo) key  { return k.str(r.Host).str(r.Name) }
func (k key) pull(p PullID) key {
	return k.repo(p.Repo).num(uint64(p.Number))
}
func (k key) project(p Project) key { return k.str(p.Dir).str(p.Workspace).str(p.Name) }

// past returns a key that sorts after every key of this package that starts with k.
func (k key) past() key { return append(slices.Clip(k), bytes.Repeat([]byte{0xff}, 9)...) }

func idKey[N ~uint64](n N) key  { return key{}.num(uint64(n)) }
func strKey[S ~string](s S) key { return key{}.str(string(s)) }
func pullKey(p PullID) key      { return key{}.pull(p) }

// View reads one consistent state. It is valid only inside Machine.Read.
// A storage error makes reads come back empty, and Read return that error.
type View struct {
	tx  *bolt.Tx
	err error
}

func (v *View) fail(err error) {
	if v.err == nil {
		v.err = err
	}
}

// txn is a View that one command writes through.
type txn struct {
	View
	now     time.Time
	digest  uint64
	undo    []write
	changes []Change
	// refused is set by a write that is out of bounds.
	refused *Refusal
	// deadlockChecked has the pairs that this command has checked for a deadlock, so that none
	// is checked twice.
	deadlockChecked map[[2]PullID]bool
	// touched are the pull requests whose workspaces the command has changed.
	touched []PullID
}

// write sets a key, or deletes it if value is nil.
type write struct {
	bucket string
	key    key
	value  []byte
}

func (w write) sum() uint64 {
	if w.value == nil {
		return 0
	}
	h := fnv.New64a()
	_, _ = h.Write(strKey(w.bucket).num(uint64(len(w.key))))
	_, _ = h.Write(w.key)
	_, _ = h.Write(w.value)
	return h.Sum64()
}

// do performs w, keeps the digest in step, and returns the write that undoes it.
func (tx *txn) do(w write) write {
	b := tx.tx.Bucket([]byte(w.bucket))
	old := write{w.bucket, w.key, bytes.Clone(b.Get(w.key))}
	tx.digest += w.sum() - old.sum()
	var err error
	if w.value == nil {
		err = b.Delete(w.key)
	} else {
		err = b.Put(w.key, w.value)
	}
	if err != nil {
		tx.fail(fmt.Errorf("write to table %s: %w", w.bucket, err))
	}
	return old
}

func (tx *txn) rollback() {
	for _, w := range slices.Backward(tx.undo) {
		tx.do(w)
	}
	tx.undo, tx.changes = nil, nil
}

// table is a bucket of JSON records of one type.
type table[V any] struct{ name string }

// tableNames lists every bucket but the meta bucket.
var tableNames []string

func newTable[V any](name string) table[V] {
	tableNames = append(tableNames, name)
	return table[V]{name}
}

func (t table[V]) decode(v *View, data []byte) (record V) {
	if err := json.Unmarshal(data, &record); err != nil {
		v.fail(fmt.Errorf("read table %s: %w", t.name, err))
	}
	return record
}

func (t table[V]) get(v *View, k key) (record V, ok bool) {
	data := v.tx.Bucket([]byte(t.name)).Get(k)
	if data == nil {
		return record, false
	}
	return t.decode(v, data), true
}

// scan yields the records under prefix, from the first key at or after from.
// The table must not be written to meanwhile; see list.
func (t table[V]) scan(v *View, prefix, from key) iter.Seq2[key, V] {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	return func(yield func(key, V) bool) {
		c := v.tx.Bucket([]byte(t.name)).Cursor()
		for k, data := c.Seek(from); k != nil && bytes.HasPrefix(k, prefix); k, data = c.Next() {
			if !yield(k, t.decode(v, data)) {
				return
			}
		}
	}
}

func (t table[V]) list(v *View, prefix key) []V {
	var records []V
	for _, record := range t.scan(v, prefix, nil) {
		records = append(records, record)
	}
	return records
}

func (t table[V]) first(v *View, prefix, from key) (record V, ok bool) {
	for _, record := range t.scan(v, prefix, from) {
		return record, true
	}
	return record, false
}

func (t table[V]) put(tx *txn, k key, record V) {
	if len(k) > maxKey {
		tx.refused = refuse(Invalid, "a name is longer than %d bytes", maxKey)
		return
	}
	data, err := json.Marshal(record)
	if err != nil {
		tx.refused = refuse(Invalid, "encode a record of table %s: %v", t.name, err)
		return
	}
	tx.undo = append(tx.undo, tx.do(write{t.name, k, data}))
}

func (t table[V]) delete(tx *txn, k key) {
	tx.undo = append(tx.undo, tx.do(write{t.name, k, nil}))
}

// counter is a number in the state.
type counter string

var counters = newTable[uint64]("counters")

func (c counter) value(v *View) uint64 {
	n, _ := counters.get(v, strKey(c))
	return n
}

func (c counter) set(tx *txn, n uint64) { counters.put(tx, strKey(c), n) }

func (c counter) add(tx *txn, delta int) uint64 {
	n := c.value(&tx.View) + uint64(delta)
	c.set(tx, n)
	return n
}

func (c counter) next(tx *txn) uint64 { return c.add(tx, 1) }
