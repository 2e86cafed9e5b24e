package terraform

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	tfjson "github.com/hashicorp/terraform-json"
)

// A plan's details are its changes as a reviewer sees them. They are kept apart from the list of
// changes, whose bytes are compared. Whoever can read the log can read them, so they have values
// only if Terraform has printed the plan straight into the log.

const (
	// DetailsFile is in the scratch directory. It is a stored format, with the JSON of wire.Changes.
	DetailsFile = "details.json"
	// MaxDetails bounds its size in bytes.
	MaxDetails = 12 << 20
	// Up to attributesUntil bytes, changes are listed with their attributes. After that only their addresses are.
	attributesUntil = 8 << 20
)

// detail is the change of one resource, output or action.
type detail struct {
	Dir        string      `json:"dir"`
	Address    string      `json:"address"`
	Action     string      `json:"action"`
	MovedFrom  string      `json:"moved_from,omitempty"`
	Deposed    string      `json:"deposed,omitempty"`
	Imported   bool        `json:"imported,omitempty"`
	Attributes []attribute `json:"attributes,omitempty"`
	// Omitted counts the attributes that are left out.
	Omitted int `json:"omitted,omitempty"`
}

// Action names what a change does in one word.
func (c Change) Action() string {
	switch has := func(a tfjson.Action) bool { return slices.Contains(c.Actions, a) }; {
	case (has(tfjson.ActionDelete) || has(tfjson.ActionForget)) && has(tfjson.ActionCreate):
		return "replace"
	case has(tfjson.ActionForget):
		return "forget"
	case c.Actions.NoOp() && c.Imported:
		return "import"
	case c.Actions.NoOp():
		return "move"
	case len(c.Actions) == 0:
		return ""
	}
	return string(c.Actions[0])
}

// addDetail writes a change's detail. values is nil for an action, and root is as for listAttributes.
func (p *planReader) addDetail(c Change, values *tfjson.Change, root string) error {
	if p.details == nil {
		return nil
	}
	d := detail{Dir: p.dir, Address: cut(c.Address), Action: c.Action(), MovedFrom: cut(c.MovedFrom), Deposed: c.Deposed, Imported: c.Imported}
	if values != nil && d.Action != "forget" {
		d.Attributes, d.Omitted = listAttributes(values, root, !p.withValues)
	}
	return p.details.Encode(d)
}

// FileID identifies an open file or pipe across processes. It is empty if that fails.
func FileID(file *os.File) string {
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Dev, " ", stat.Ino)
}

// logsPlan reports whether a call prints its plan's values into the log, with no filter in between.
// A built-in step has no Stdout, and so prints to the log.
func (r Run) logsPlan(c *call) bool {
	stdout, isFile := c.cmd.Stdout.(*os.File)
	return !isOn(c.flags, "json") && (c.cmd.Stdout == nil || isFile && r.LogPipe != "" && FileID(stdout) == r.LogPipe)
}

// joinDetails writes DetailsFile. What is destroyed comes first, so that it is the last to be left out.
func (r Run) joinDetails(reports []*report) error {
	var all struct {
		Items          []json.RawMessage `json:"items"`
		Omitted        int               `json:"omitted,omitempty"`
		ValuesWithheld bool              `json:"values_withheld,omitempty"`
	}
	all.Items, all.ValuesWithheld = []json.RawMessage{}, slices.ContainsFunc(reports, func(rep *report) bool { return !rep.HasValues })
	if all.ValuesWithheld && r.Filtered {
		return nil // a filter may be meant for an address, too
	}
	size := 1 << 10 // for what is around the items
	add := func(d detail) {
		if size > attributesUntil {
			d.Attributes, d.Omitted = nil, d.Omitted+len(d.Attributes)
		}
		text, _ := json.Marshal(d) // plain data
		if size += len(text) + 1; size > MaxDetails {
			all.Omitted++
		} else {
			all.Items = append(all.Items, text)
		}
	}
	var err error
	for _, destructive := range []bool{true, false} {
		for _, rep := range reports {
			err = cmp.Or(err, rep.eachDetail(func(d detail) {
				if destructive == (d.Action == "delete" || d.Action == "replace") {
					add(d)
				}
			}))
		}
	}
	return cmp.Or(err, writeJSON(filepath.Join(r.Scratch, DetailsFile), all))
}

func (rep *report) eachDetail(visit func(detail)) error {
	file, err := os.Open(rep.path + ".details")
	if err != nil {
		return err
	}
	for in := json.NewDecoder(file); err == nil && in.More(); {
		var d detail
		if err = in.Decode(&d); err == nil {
			visit(d)
		}
	}
	return errors.Join(err, file.Close())
}
