// Package tfstate reads Terraform's state files as streams, in memory that does not grow with their values.
package tfstate

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/atoll/atoll/fsm"
)

// MaxSize is the size in bytes beyond which a state is refused.
const MaxSize = 256 << 20

var (
	// ErrTooLarge means that a state is larger than MaxSize.
	ErrTooLarge = fmt.Errorf("the state is over the limit of %d MiB", MaxSize>>20)
	// ErrInvalid means that a file is no state, or is cut short.
	ErrInvalid = errors.New("it is not a whole Terraform state: that is JSON with a serial and a lineage")
)

// Digest stands for the values of a resource instance or an output.
type Digest [sha256.Size]byte

// Read reads a state to its end, and returns all but its blob. Unless visit is
// nil, it is called for each instance of a managed resource, and for each output.
func Read(from io.Reader, visit func(address string, values Digest)) (fsm.StateContent, error) {
	source := &limited{from: from}
	in := bufio.NewReader(&abridged{from: source})
	if start, _ := in.Peek(3); string(start) == "\uFEFF" {
		return fsm.StateContent{}, fmt.Errorf("%w, and without a byte-order mark", ErrInvalid)
	}
	r := &reader{in: jsontext.NewDecoder(in, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), visit: visit, sum: sha256.New()}
	hasSerial := false
	r.members(func(name string) {
		switch name {
		case "serial":
			serial, err := strconv.ParseUint(r.scalar(), 10, 64)
			r.state.Serial, hasSerial = serial, err == nil
		case "lineage":
			r.state.Lineage = r.scalar()
		case "resources":
			r.elements(r.resource)
		case "outputs":
			r.members(func(name string) { r.emit("output."+name, r.digest()) })
		default:
			r.state.Encrypted = r.state.Encrypted || name == "encrypted_data"
			r.fail(r.in.SkipValue())
		}
	})
	_, end := r.in.ReadToken()
	switch r.state.Size = source.size; {
	case source.err != nil:
		return fsm.StateContent{}, source.err
	case r.err != nil || end != io.EOF || !hasSerial || r.state.Lineage == "" || len(r.state.Lineage) > 256: //nolint:errorlint // a wrapped EOF is an early one
		return fsm.StateContent{}, ErrInvalid // the decoder's error could quote a value
	}
	return r.state, nil
}

// reader does nothing after its first error.
type reader struct {
	in    *jsontext.Decoder
	err   error
	state fsm.StateContent
	visit func(string, Digest)
	sum   hash.Hash
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *reader) token() jsontext.Token {
	t, err := r.in.ReadToken()
	r.fail(err)
	return t
}

// within calls each until the object or array that comes next has ended. A null is an empty one.
func (r *reader) within(opening, closing jsontext.Kind, each func()) {
	if kind := r.token().Kind(); kind == 'n' {
		return
	} else if kind != opening {
		r.fail(ErrInvalid)
	}
	for r.err == nil && r.in.PeekKind() != closing {
		each()
	}
	r.token()
}

func (r *reader) elements(each func()) { r.within('[', ']', each) }

func (r *reader) members(each func(name string)) {
	r.within('{', '}', func() { each(r.token().String()) })
}

func (r *reader) scalar() string {
	t := r.token()
	if kind := t.Kind(); kind == '{' || kind == '[' {
		r.fail(ErrInvalid)
	}
	return t.String()
}

// absorb adds the next value to the sum, if anyone is going to look at that.
func (r *reader) absorb() {
	if r.visit == nil {
		r.fail(r.in.SkipValue())
		return
	}
	for depth, first := r.in.StackDepth(), true; r.err == nil && (first || r.in.StackDepth() > depth); first = false {
		t := r.token()
		_, _ = fmt.Fprintf(r.sum, "%c%q", t.Kind(), t.String())
	}
}

func (r *reader) digest() Digest {
	r.sum.Reset()
	r.absorb()
	return Digest(r.sum.Sum(nil))
}

func (r *reader) emit(address string, values Digest) {
	if r.visit != nil && r.err == nil {
		r.visit(address, values)
	}
}

func (r *reader) resource() {
	type instance struct {
		suffix string
		values Digest
	}
	var instances []instance
	count, fields := 0, map[string]string{}
	r.members(func(name string) {
		switch name {
		case "module", "mode", "type", "name":
			fields[name] = r.scalar()
		case "instances":
			r.elements(func() {
				suffix := r.instance()
				if count++; r.visit != nil {
					instances = append(instances, instance{suffix, Digest(r.sum.Sum(nil))})
				}
			})
		default:
			r.fail(r.in.SkipValue())
		}
	})
	if fields["mode"] != "managed" {
		return
	}
	address := fields["type"] + "." + fields["name"]
	if fields["module"] != "" {
		address = fields["module"] + "." + address
	}
	r.state.Resources += count
	for _, i := range instances {
		r.emit(address+i.suffix, i.values)
	}
}

// instance returns what follows the resource's address, and leaves the values in the sum.
func (r *reader) instance() string {
	var index, deposed string
	r.sum.Reset()
	r.members(func(name string) {
		switch {
		case name == "index_key" && r.in.PeekKind() == '"':
			index = fmt.Sprintf("[%q]", r.scalar())
		case name == "index_key":
			index = "[" + r.scalar() + "]"
		case name == "deposed":
			deposed = " (deposed object " + r.scalar() + ")"
		case name == "attributes", name == "attributes_flat", name == "status":
			r.absorb()
		default:
			r.fail(r.in.SkipValue())
		}
	})
	return index + deposed
}

// limited counts what it reads, and remembers why it could not go on.
type limited struct {
	from io.Reader
	size int64
	err  error
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.from.Read(p)
	if l.size += int64(n); l.size > MaxSize {
		err = ErrTooLarge
	}
	if err != io.EOF {
		l.err = cmp.Or(l.err, err)
	}
	return n, err
}
