package terraform

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	tfjson "github.com/hashicorp/terraform-json"
)

const (
	// maxAttributes is how many of a resource's attributes are listed.
	maxAttributes = 200
	// maxValue is the length in bytes at which a value or a path is cut.
	maxValue = 500
	// minSecret is the length from which a sensitive string is also looked for inside other strings.
	minSecret = 4
)

// attribute is one value that changes. Before and After are JSON, which may be cut, or empty for null.
type attribute struct {
	Path   string `json:"path"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Sensitive is set in place of both values.
	Sensitive bool `json:"sensitive,omitempty"`
	// Unknown is set in place of After.
	Unknown           bool `json:"unknown,omitempty"`
	ForcesReplacement bool `json:"forces_replacement,omitempty"`
}

// part is one place in a change. The last three fields are Terraform's marks, which have the
// shape of the values: true marks everything below that place.
type part struct{ before, after, wasSensitive, isSensitive, unknown any }

// at goes down to an object's member or a list's element.
func (p part) at(step any) part {
	down := func(value any) any {
		switch step := step.(type) {
		case string:
			object, _ := value.(map[string]any)
			return object[step]
		case int:
			if list, _ := value.([]any); step < len(list) {
				return list[step]
			}
		}
		return nil
	}
	return part{down(p.before), down(p.after), down(p.wasSensitive), down(p.isSensitive), down(p.unknown)}
}

func (p part) sensitive() bool { return p.wasSensitive == true || p.isSensitive == true }

// steps lists the members or elements of both values.
func (p part) steps() (steps []any) {
	names, length := map[string]any{}, 0
	for _, value := range []any{p.before, p.after, p.unknown} {
		switch value := value.(type) {
		case map[string]any:
			maps.Copy(names, value)
		case []any:
			length = max(length, len(value))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		steps = append(steps, name)
	}
	for i := range length {
		steps = append(steps, i)
	}
	return steps
}

// secrets visits the texts at or below a place that is sensitive on either side.
func (p part) secrets(visit func(string)) {
	if p.sensitive() {
		eachSecret([]any{p.before, p.after}, visit)
	} else if hasMark(p.wasSensitive) || hasMark(p.isSensitive) {
		for _, step := range p.steps() {
			p.at(step).secrets(visit)
		}
	}
}

// eachSecret visits a value's strings, also as JSON writes them, and its numbers and keys unless they are too short to be told from others.
func eachSecret(value any, visit func(string)) {
	switch value := value.(type) {
	case string:
		quoted, _ := json.Marshal(value) // plain data
		visit(value)
		visit(string(quoted[1 : len(quoted)-1]))
	case json.Number:
		if len(value) >= minSecret {
			visit(value.String())
		}
	case []any:
		for _, element := range value {
			eachSecret(element, visit)
		}
	case map[string]any:
		for key, element := range value {
			if eachSecret(element, visit); len(key) >= minSecret {
				visit(key)
			}
		}
	}
}

func hasMark(marks any) bool {
	switch marks := marks.(type) {
	case []any:
		return slices.ContainsFunc(marks, hasMark)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(marks)), hasMark)
	}
	return marks == true
}

// attributeLister lists what changes in one resource or output.
type attributeLister struct {
	// namesOnly leaves out the values, and also the keys of maps, which are as much the user's data.
	namesOnly bool
	// secrets are masked wherever they appear, since providers copy values to attributes that have no mark.
	secrets []string
	// replacing are the paths that force a replacement.
	replacing []string

	list    []attribute
	omitted int
}

// listAttributes returns a change's first attributes, and counts the rest. root is the path of
// the whole value, and is empty for a resource.
func listAttributes(c *tfjson.Change, root string, namesOnly bool) (_ []attribute, omitted int) {
	l := attributeLister{namesOnly: namesOnly}
	whole := part{c.Before, c.After, c.BeforeSensitive, c.AfterSensitive, c.AfterUnknown}
	whole.secrets(func(secret string) { l.secrets = append(l.secrets, secret) })
	for _, steps := range c.ReplacePaths {
		var path string
		list, _ := steps.([]any)
		for _, step := range list {
			path = pathTo(path, step)
		}
		l.replacing = append(l.replacing, path)
	}
	l.walk(root, whole)
	return l.list, l.omitted
}

func (l *attributeLister) walk(path string, p part) {
	sameMarks := p.before == nil || !hasMark(p.wasSensitive) && !hasMark(p.isSensitive) || reflect.DeepEqual(p.wasSensitive, p.isSensitive)
	if reflect.DeepEqual(p.before, p.after) && !hasMark(p.unknown) && sameMarks {
		return
	}
	sameType := p.before == nil || p.after == nil || reflect.TypeOf(p.before) == reflect.TypeOf(p.after)
	steps := p.steps()
	hideKeys := path != "" && (l.namesOnly || slices.ContainsFunc(steps, l.hasSecret))
	if len(steps) == 0 || !sameType || p.sensitive() || p.unknown == true || hideKeys {
		l.add(path, p)
		return
	}
	for _, step := range steps {
		l.walk(pathTo(path, step), p.at(step))
	}
}

func (l *attributeLister) add(path string, p part) {
	if len(l.list) == maxAttributes {
		l.omitted++
		return
	}
	a := attribute{
		Path: cut(path), Unknown: p.unknown == true,
		Sensitive: hasMark(p.wasSensitive) || hasMark(p.isSensitive) || l.hasSecret(p.before) || l.hasSecret(p.after),
		ForcesReplacement: slices.ContainsFunc(l.replacing, func(forcing string) bool {
			return isWithin(path, forcing) || isWithin(forcing, path)
		}),
	}
	if !a.Sensitive && !l.namesOnly {
		a.Before, a.After = cutBoth(valueText(p.before), valueText(p.after))
	}
	l.list = append(l.list, a)
}

// hasSecret looks in strings and in the keys of maps, at any depth.
func (l *attributeLister) hasSecret(value any) bool {
	switch value := value.(type) {
	case string:
		return slices.ContainsFunc(l.secrets, func(secret string) bool {
			return value == secret && secret != "" || len(secret) >= minSecret && strings.Contains(value, secret)
		})
	case json.Number:
		return l.hasSecret(value.String())
	case []any:
		return slices.ContainsFunc(value, l.hasSecret)
	case map[string]any:
		for key, element := range value {
			if l.hasSecret(key) || l.hasSecret(element) {
				return true
			}
		}
	}
	return false
}

var identifier = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

func pathTo(path string, step any) string {
	name, isName := step.(string)
	switch {
	case !isName:
		return fmt.Sprintf("%s[%v]", path, step)
	case !identifier.MatchString(name):
		return fmt.Sprintf("%s[%q]", path, name)
	case path == "":
		return name
	}
	return path + "." + name
}

func isWithin(path, outer string) bool {
	rest, ok := strings.CutPrefix(path, outer)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func valueText(value any) string {
	if value == nil {
		return ""
	}
	var text strings.Builder
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false)
	_ = out.Encode(value) // it was decoded from JSON
	return strings.TrimSuffix(text.String(), "\n")
}

// cutBoth shortens two values so that their first difference stays in view.
func cutBoth(before, after string) (_, _ string) {
	same := 0
	for same < min(len(before), len(after)) && before[same] == after[same] {
		same++
	}
	if skip := same - maxValue/5; skip > 0 && max(len(before), len(after)) > maxValue {
		before, after = "…"+before[skip:], "…"+after[skip:]
	}
	return cut(before), cut(after)
}

func cut(text string) string {
	if len(text) > maxValue {
		text = text[:maxValue] + "…"
	}
	return strings.ToValidUTF8(text, "")
}
