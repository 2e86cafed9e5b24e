package terraform

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	tfjson "github.com/hashicorp/terraform-json"

	"github.com/atoll/atoll/fsm"
)

// Change is one line in a plan's list of changes, which is a stored format. It
// holds no values. Two plans make the same changes if their lists are equal.
type Change struct {
	// Dir is the root module's directory in the repository.
	Dir string `json:"dir"`
	// Address is that of a resource or an action, or output.NAME.
	Address string `json:"address"`
	// Actions are Terraform's, such as ["delete", "create"], or ["invoke"].
	Actions   tfjson.Actions `json:"actions"`
	MovedFrom string         `json:"moved_from,omitempty"`
	Deposed   string         `json:"deposed,omitempty"`
	Imported  bool           `json:"imported,omitempty"`
	// Digest is a hash of the values before and after. It would confirm a
	// guess of a secret value, so it must not be shown.
	Digest string `json:"digest"`
}

// Pattern hashes a project's list of changes without the project's directory.
func Pattern(list io.Reader, dir string) (string, error) {
	sum := sha256.New()
	for in, out := json.NewDecoder(list), json.NewEncoder(sum); in.More(); {
		var c Change
		if err := in.Decode(&c); err != nil {
			return "", err
		}
		c.Dir, _ = filepath.Rel(dir, c.Dir) // both are relative
		_ = out.Encode(c)                   // plain data
	}
	return hex.EncodeToString(sum.Sum(nil)[:16]), nil
}

// MaxDestroyed is how many destroyed resources a plan's outcome names.
const MaxDestroyed = 10

// planReader reads the output of `show -json`. That can take gigabytes, so the
// reader holds only one resource at a time.
type planReader struct {
	in   *jsontext.Decoder
	list *json.Encoder
	dir  string
	// details is nil if none are wanted. They have only names unless withValues is set.
	details    *json.Encoder
	withValues bool

	summary   fsm.Summary
	destroyed []fsm.Destroyed
	// changed is set by any change, existed by any resource that is there before, and kept by any that remains.
	changed, existed, kept, drifted bool
	// archives maps each data source's output_path to its checksum, if it has one.
	archives map[string]string
	// visitString is called for each string among the planned values.
	visitString func(string)
}

func (p *planReader) read(from io.Reader) error {
	p.in, p.archives = jsontext.NewDecoder(from, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), map[string]string{}
	var header tfjson.Plan
	isPlan := false
	err := p.members(func(name string) error {
		switch name {
		case "format_version":
			err := p.decode(&header.FormatVersion)
			// Before 1.0, the format may lack the marks of sensitive values.
			p.withValues = p.withValues && !strings.HasPrefix(header.FormatVersion, "0.")
			return err
		case "complete":
			return p.decode(&header.Complete)
		case "resource_changes":
			return p.elements(p.resourceChange)
		case "output_changes":
			return p.members(p.outputChange)
		case "action_invocations":
			return p.elements(p.action)
		case "prior_state":
			return p.state()
		case "resource_drift":
			p.drifted = true
		case "planned_values":
			isPlan = true
		}
		return p.in.SkipValue()
	})
	if err != nil || !isPlan {
		// The decoder's error could quote a value.
		return errors.New("its output is not a plan in JSON")
	}
	p.summary.NoChanges, p.summary.Partial = !p.changed, header.Complete != nil && !*header.Complete
	return header.Validate()
}

func (p *planReader) resourceChange() error {
	var rc tfjson.ResourceChange
	if err := p.decode(&rc); err != nil || rc.Change == nil {
		return err
	}
	actions, s := rc.Change.Actions, &p.summary
	change := Change{Address: rc.Address, Actions: actions, Deposed: rc.DeposedKey, Imported: rc.Change.Importing != nil}
	if rc.PreviousAddress != rc.Address {
		change.MovedFrom = rc.PreviousAddress
	}
	if rc.Mode != tfjson.ManagedResourceMode {
		if rc.Mode == tfjson.DataResourceMode && actions.Read() {
			return cmp.Or(p.add(change, rc.Change), p.addDetail(change, rc.Change, ""))
		}
		return nil
	}
	p.existed, p.kept = p.existed || rc.Change.Before != nil, p.kept || rc.Change.After != nil
	if actions.NoOp() && change.MovedFrom == "" && !change.Imported {
		return nil
	}
	creates, destroys := slices.Contains(actions, tfjson.ActionCreate), slices.Contains(actions, tfjson.ActionDelete)
	for count, applies := range map[*int]bool{
		&s.Add: creates, &s.Change: actions.Update(), &s.Destroy: destroys, &s.Import: change.Imported,
		&s.Forget: slices.Contains(actions, tfjson.ActionForget), &s.Move: change.MovedFrom != "",
	} {
		if applies {
			*count++
		}
	}
	if destroys && len(p.destroyed) < MaxDestroyed {
		p.destroyed = append(p.destroyed, fsm.Destroyed{Address: nameOf(rc), Replaced: creates})
	}
	eachString(rc.Change.After, p.visitString)
	return cmp.Or(p.add(change, rc.Change), p.addDetail(change, rc.Change, ""))
}

// nameOf returns an address as Terraform prints it, of bounded length.
func nameOf(rc tfjson.ResourceChange) string {
	const limit = 300
	name := rc.Address
	if rc.DeposedKey != "" {
		name += " (deposed object " + rc.DeposedKey + ")"
	}
	if len(name) > limit {
		name = strings.ToValidUTF8(name[:limit], "") + "…"
	}
	return name
}

func eachString(value any, visit func(string)) {
	switch value := value.(type) {
	case string:
		visit(value)
	case []any:
		for _, element := range value {
			eachString(element, visit)
		}
	case map[string]any:
		for _, element := range value {
			eachString(element, visit)
		}
	}
}

func (p *planReader) outputChange(name string) error {
	var change tfjson.Change
	if err := p.decode(&change); err != nil || change.Actions.NoOp() {
		return err
	}
	p.summary.Outputs++
	output := Change{Address: "output." + name, Actions: change.Actions}
	return cmp.Or(p.add(output, change), p.addDetail(output, &change, "value"))
}

func (p *planReader) action() error {
	var action tfjson.ActionInvocation
	if err := p.decode(&action); err != nil {
		return err
	}
	p.summary.Invoke++
	change := Change{Address: action.Address, Actions: tfjson.Actions{"invoke"}}
	return cmp.Or(p.add(change, action), p.addDetail(change, nil, ""))
}

func (p *planReader) add(change Change, values any) error {
	text, err := json.Marshal(values) // sorts keys
	p.changed, change.Dir, change.Digest = true, p.dir, hashText(string(text))
	return cmp.Or(err, p.list.Encode(change))
}

// state finds the archives in the prior state, which has the data sources that
// the plan has read.
func (p *planReader) state() error {
	return p.members(func(name string) error {
		switch name {
		case "values", "root_module":
			return p.state()
		case "child_modules":
			return p.elements(p.state)
		case "resources":
			return p.elements(func() error {
				var r struct {
					Mode   tfjson.ResourceMode
					Values struct {
						Path     any `json:"output_path"`
						Checksum any `json:"output_base64sha256"`
					}
				}
				err := p.decode(&r)
				if path, ok := r.Values.Path.(string); ok && r.Mode == tfjson.DataResourceMode {
					p.archives[path], _ = r.Values.Checksum.(string)
				}
				return err
			})
		}
		return p.in.SkipValue()
	})
}

func (p *planReader) decode(into any) error {
	value, err := p.in.ReadValue()
	if err != nil {
		return err
	}
	d := json.NewDecoder(bytes.NewReader(value))
	d.UseNumber()
	return d.Decode(into)
}

// members calls read for each member of an object. read must consume its value.
func (p *planReader) members(read func(name string) error) error {
	return p.each('{', '}', func() error {
		name, err := p.in.ReadToken()
		if err != nil {
			return err
		}
		return read(name.String())
	})
}

// elements calls read for each element of an array. read must consume it.
func (p *planReader) elements(read func() error) error { return p.each('[', ']', read) }

func (p *planReader) each(open, end jsontext.Kind, read func() error) error {
	first, err := p.in.ReadToken()
	if err != nil || first.Kind() == 'n' {
		return err
	} else if first.Kind() != open {
		return errors.New("unexpected value")
	}
	for p.in.PeekKind() != end {
		if err := read(); err != nil {
			return err
		}
	}
	_, err = p.in.ReadToken()
	return err
}
