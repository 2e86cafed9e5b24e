package fsm

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
)

// Format is a version of the log and the state: which ops and fields exist, and
// what they do. Two builds that share a format turn the same log into the same
// bytes.
//
// Each command names the format that it is written in. The cluster's format is
// the highest that any applied command has named, and it never falls.
//
// To change what the state machine does, add an op to the newest format's list
// in opTypes, or add a field with the tag `format:"N"`. When that field is
// absent, the op must do what it did before. Command.Encode refuses both until
// the cluster has reached their format.
type Format int

const (
	// Format1 is where every cluster starts.
	Format1 Format = 1
	// Format2 adds the comparison of replicas, and keeps the words of refusals out of the state.
	Format2 Format = 2
	// MaxFormat is the newest format that this build reads.
	MaxFormat = Format2
)

// ErrNewerFormat means that a later version of Atoll wrote what was read.
var ErrNewerFormat = errors.New("written by a newer version of Atoll: upgrade this node")

// CheckFormat returns ErrNewerFormat if this build cannot read something of that format.
func CheckFormat(what string, format Format) error {
	if format <= MaxFormat {
		return nil
	}
	return fmt.Errorf("%s has format %d and this build reads up to %d: %w", what, format, MaxFormat, ErrNewerFormat)
}

// Format is the cluster's format, as of this state.
func (v *View) Format() Format { return Format(v.header().Format) }

// RaiseFormat raises the cluster to the format that its command is written in.
// It has nothing else to do.
type RaiseFormat struct{}

func (RaiseFormat) name() string { return "raise_format" }

func (RaiseFormat) apply(tx *txn) Result {
	tx.changed(Change{Topic: TopicNodes})
	return Result{}
}

// RequireFormat returns a refusal that says what to do, unless the cluster has the format that a feature needs.
func RequireFormat(feature string, needed, cluster Format) *Refusal {
	if needed <= cluster {
		return nil
	}
	return refuse(Invalid, "%s needs format %d, and the cluster is still at format %d: finish the upgrade. `atoll status` names the nodes that hold it back",
		feature, needed, cluster)
}

// formatOfFields is the newest format that the tag of any set field in v names.
func formatOfFields(v reflect.Value) Format {
	newest := Format1
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return formatOfFields(v.Elem())
		}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			newest = max(newest, formatOfFields(element))
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if (field.IsExported() || field.Anonymous) && !value.IsZero() {
				newest = max(newest, formatOfField(field), formatOfFields(value))
			}
		}
	}
	return newest
}

// InFormat returns the outcome without the fields that are newer than format.
// It is for facts that a cluster in the middle of an upgrade can do without.
func (o Outcome) InFormat(format Format) Outcome {
	if format < MaxFormat {
		clearNewerFields(reflect.ValueOf(&o).Elem(), format)
	}
	return o
}

// clearNewerFields also changes the elements of v's slices, and what it points to.
func clearNewerFields(v reflect.Value, format Format) {
	switch v.Kind() {
	case reflect.Pointer:
		clearNewerFields(v.Elem(), format)
	case reflect.Slice:
		for _, element := range v.Seq2() {
			clearNewerFields(element, format)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if formatOfField(field) > format {
				value.SetZero()
			} else if field.IsExported() {
				clearNewerFields(value, format)
			}
		}
	}
}

func formatOfField(field reflect.StructField) Format {
	n, _ := strconv.Atoi(field.Tag.Get("format")) // 0 without the tag
	return max(Format1, Format(n))
}
