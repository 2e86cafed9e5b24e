package fsm

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
)

func applyCommand(t *testing.T, m *Machine, c Command) Result {
	c.Time = epoch
	data, err := c.Encode()
	check(t, err)
	var next uint64
	check(t, m.Read(func(v *View) { next = v.Position().Index + 1 }))
	out, _, err := m.Apply([]Entry{{next, 1, data}})
	check(t, err)
	return out[0]
}

func formatOf(t *testing.T, m *Machine) (format Format) {
	check(t, m.Read(func(v *View) { format = v.Format() }))
	return format
}

func TestFormatRisesWithItsFirstCommandAndNeverFalls(t *testing.T) {
	m := newMachine(t)
	for _, step := range []struct {
		command Command
		want    Format
	}{
		{Command{Format: Format1, Key: "before", Op: SetVoters{3}}, Format1},
		{Command{Format: Format2, Key: "raise", Op: RaiseFormat{}}, Format2},
		{Command{Format: Format1, Key: "in flight", Op: SetVoters{5}}, Format2},
	} {
		if r := applyCommand(t, m, step.command); r.Refusal != nil || formatOf(t, m) != step.want {
			t.Errorf("%s: format %d, refusal %v", step.command.Key, formatOf(t, m), r.Refusal)
		}
		restored := newMachine(t)
		check(t, restored.Restore(bytes.NewReader(snapshotOf(t, m))))
		if got := formatOf(t, restored); got != step.want {
			t.Errorf("%s: the snapshot has format %d", step.command.Key, got)
		}
	}
}

func TestNewOpsAndFieldsWaitForTheirFormat(t *testing.T) {
	_, err := Command{Format: Format1, Key: "k", Op: RaiseFormat{}}.Encode()
	if _, ok := errors.AsType[*Refusal](err); !ok || !strings.Contains(err.Error(), "needs format 2") {
		t.Errorf("a new op in an old format: %v", err)
	}

	type inner struct {
		Old int
		New int `format:"2"`
	}
	type outer struct {
		inner
		Pointer *inner
		List    []inner
		Map     map[string]inner
	}
	for want, values := range map[Format][]outer{
		Format1: {{}, {inner{Old: 1}, &inner{Old: 1}, []inner{{Old: 1}}, map[string]inner{"a": {Old: 1}}}},
		Format2: {{inner: inner{New: 1}}, {Pointer: &inner{New: 1}}, {List: []inner{{}, {New: 1}}}, {Map: map[string]inner{"a": {New: 1}}}},
	} {
		for _, v := range values {
			if got := formatOfFields(reflect.ValueOf(v)); got != want {
				t.Errorf("%+v needs format %d, want %d", v, got, want)
			}
		}
	}
}

func TestUnknownFieldIsNotDroppedFromFormat2On(t *testing.T) {
	_, err := DecodeCommand([]byte(`{"format":1,"key":"k","op":"set_voters","args":{"voters":3,"witnesses":1}}`))
	check(t, err)
	_, err = DecodeCommand([]byte(`{"format":2,"key":"k","op":"set_voters","args":{"voters":3,"witnesses":1}}`))
	if !errors.Is(err, ErrNewerFormat) || !strings.Contains(err.Error(), "witnesses") {
		t.Errorf("an unknown field ended with %v", err)
	}
}

func TestRefusalMessageStaysOutOfTheState(t *testing.T) {
	m := newMachine(t)
	drop := Command{Format: Format2, Key: "k", Op: ClearCordon{Name: "a"}}
	for _, attempt := range []string{"first", "repeated"} {
		if r := applyCommand(t, m, drop).Refusal; r == nil || r.Code != NotFound || r.Message != `there is no node "a"` {
			t.Errorf("%s: %v", attempt, r)
		}
	}
	if bytes.Contains(snapshotOf(t, m), []byte("there is no")) {
		t.Error("the state holds the message")
	}

	// The command would succeed now, and must still get its first answer.
	applyCommand(t, m, Command{Format: Format2, Key: "register", Op: Register{Node: Node{ID: "a", Name: "a"}}})
	applyCommand(t, m, Command{Format: Format2, Key: "cordon", Op: SetCordon{Cordon: Cordon{Name: "a"}}})
	if r := applyCommand(t, m, drop).Refusal; r == nil || r.Code != NotFound || r.Message == "" {
		t.Errorf("after the state has changed: %v", r)
	}
	check(t, m.Read(func(v *View) {
		if !v.Cordoned("a") {
			t.Error("the dry run took effect")
		}
	}))
}

func TestOutcomeLosesOnlyItsNewerFields(t *testing.T) {
	outcome := Outcome{State: RunSucceeded, Output: Output{Summary: Summary{Add: 1, Partial: true}}}
	if got := outcome.InFormat(Format2); !reflect.DeepEqual(got, outcome) {
		t.Errorf("in format 2 it is %+v", got)
	}
	if got := outcome.InFormat(Format1); got.State != RunSucceeded || got.Output.Summary != (Summary{Add: 1}) {
		t.Errorf("in format 1 it is %+v", got)
	}
}
