package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	goversion "github.com/hashicorp/go-version"
	"go.yaml.in/yaml/v3"
)

// maxDiagnostics limits each list of errors, warnings or advice.
const maxDiagnostics = 20

// decoder collects the problems in one file, so that they can all be shown at
// once.
type decoder struct {
	file string
	// lenient makes unknown keys warnings, and ignores the case of known ones.
	lenient bool
	// warnings are about settings that have no effect. advice is about settings
	// that work but may surprise.
	errs, warnings, advice diagnosticList
	// failures also counts repeated errors, since computing the suggestion for
	// each takes time.
	failures int
}

type diagnosticList struct {
	list diagnostics
	// more is set once the list is full. For errors, that stops the decoding.
	more bool
}

func (f *diagnosticList) add(v value, format string, args []any) {
	m := diagnostic{File: v.d.file, Line: v.line, Key: v.key, Text: fmt.Sprintf(format, args...)}
	switch {
	case slices.ContainsFunc(f.list, func(old diagnostic) bool { return old.Line == m.Line && old.Text == m.Text }):
		// An error in an anchor is listed once, however often the anchor is
		// used.
	case len(f.list) == maxDiagnostics:
		f.more = true
	default:
		f.list = append(f.list, m)
	}
}

func (f *diagnosticList) sorted() diagnostics {
	list := slices.SortedStableFunc(slices.Values(f.list), func(a, b diagnostic) int { return cmp.Compare(a.Line, b.Line) })
	if f.more {
		list = append(list, diagnostic{File: list[0].File, Text: "there may be more than are shown here"})
	}
	return list
}

func (d *decoder) err() error {
	if len(d.errs.list) == 0 {
		return nil
	}
	return d.errs.sorted()
}

// value is a node with its position in the file. If the node is not what one of
// its readers expects, the reader records an error and returns the zero value.
type value struct {
	d    *decoder
	node *yaml.Node
	key  string
	line int
}

func (d *decoder) top(n *yaml.Node) value { return value{d: d, node: n, line: n.Line} }

// given is false for the zero value, which stands for a key that is absent.
func (v value) given() bool { return v.node != nil }

func (v value) failf(format string, args ...any) {
	v.d.errs.add(v, format, args)
	if v.d.failures++; v.d.failures > 3*maxDiagnostics {
		v.d.errs.more = true
	}
}

func (v value) warnf(format string, args ...any)   { v.d.warnings.add(v, format, args) }
func (v value) advisef(format string, args ...any) { v.d.advice.add(v, format, args) }

func (v value) child(key, val *yaml.Node) value {
	name := key.Value
	if name == "" || shorten(name) != name || strings.ContainsFunc(name, func(r rune) bool { return !strconv.IsPrint(r) }) {
		name = quote(name)
	}
	if v.key != "" {
		name = v.key + "." + name
	}
	return value{v.d, val, name, key.Line}
}

// entries yields the keys and values of a mapping.
func (v value) entries(yield func(string, value) bool) {
	switch {
	case v.node.Kind == yaml.MappingNode:
		for key, val := range pairs(v.node) {
			if v.d.errs.more || !yield(key.Value, v.child(key, val)) {
				return
			}
		}
	case v.node.Kind == yaml.SequenceNode:
		v.failf(`expected lines of "key: value", not a list`)
	case !isNull(v.node):
		v.failf(`expected lines of "key: value", not %s`, quote(v.node.Value))
	}
}

// items yields the items of a list.
func (v value) items(yield func(value) bool) {
	switch v.node.Kind {
	case yaml.SequenceNode:
		for i, item := range v.node.Content {
			if v.d.errs.more || !yield(value{v.d, item, v.key + "[" + strconv.Itoa(i) + "]", item.Line}) {
				return
			}
		}
	case yaml.ScalarNode:
		v.failf("expected a list; write [%s]", quote(v.node.Value))
	default:
		v.failf(`expected a list; start each item with "- "`)
	}
}

// fields has a reader for each key that a mapping may hold.
type fields map[string]func(value)

// object reads a mapping. A key whose value is null counts as absent.
func (v value) object(known fields, required ...string) {
	for key, field := range v.entries {
		if v.d.lenient && known[key] == nil {
			key = strings.ToLower(key)
		}
		switch read := known[key]; {
		case read == nil:
			names := slices.Sorted(maps.Keys(known))
			suggestion, near := misspelt(key, names)
			// A misspelt required key gets one error, not a second one for
			// being absent.
			if near && !v.d.lenient {
				required = without(required, suggestion)
			}
			template := !near || v.has(suggestion) || strings.HasPrefix(key, "x-") || strings.IndexAny(key, "._") == 0
			switch {
			case v.key == "" && template && definesAnchor(field.node, field.line):
			case v.d.lenient:
				field.warnf("unknown key, ignored; %s", suggest(key, names))
			default:
				field.failf("unknown key; %s", suggest(key, names))
			}
		case !isNull(field.node):
			required = without(required, key)
			read(field)
		}
	}
	if !v.d.errs.more && (v.node.Kind == yaml.MappingNode || isNull(v.node)) {
		for _, key := range required {
			v.failf("the key %q is required", key)
		}
	}
}

func without(list []string, item string) []string {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Concat(list[:i], list[i+1:])
	}
	return list
}

func (v value) has(name string) bool {
	for key := range pairs(v.node) {
		if key.Value == name {
			return true
		}
	}
	return false
}

// definesAnchor reports whether n defines an anchor. Anchors that it only
// refers to are above the given line.
func definesAnchor(n *yaml.Node, line int) bool {
	return n.Line >= line && (n.Anchor != "" || slices.ContainsFunc(n.Content, func(c *yaml.Node) bool { return definesAnchor(c, line) }))
}

// to returns a field reader that stores the result of read in dst.
func to[T any](dst *T, read func(value) T) func(value) {
	return func(v value) { *dst = read(v) }
}

// toOptional is like to, for a field that stays nil unless the file sets it.
func toOptional[T any](dst **T, read func(value) T) func(value) {
	return func(v value) { *dst = new(read(v)) }
}

// keep saves a field for later.
func keep(dst *value) func(value) { return func(v value) { *dst = v } }

// listOf returns a reader whose result is never nil, so that "[]" differs from absence.
func listOf[T any](read func(value) T) func(value) []T {
	return func(v value) []T {
		list := []T{}
		for item := range v.items {
			list = append(list, read(item))
		}
		return list
	}
}

func oneOf[T ~string](choices ...T) func(value) T {
	var names []string
	for _, choice := range choices {
		names = append(names, string(choice))
	}
	return func(v value) T {
		word, ok := v.scalar()
		if ok && !slices.Contains(names, word) {
			v.failf("unknown value %s; %s", quote(word), suggest(word, names))
		}
		return T(word)
	}
}

// scalar returns a value as it was written, so that 1.10 stays "1.10".
func (v value) scalar() (string, bool) {
	switch {
	case v.node.Kind == yaml.SequenceNode:
		v.failf("expected one value, not a list")
	case v.node.Kind == yaml.MappingNode:
		v.failf(`expected one value; put quotes around text that holds ": "`)
	case isNull(v.node):
		v.failf("the value is missing")
	case strings.Contains(v.node.Value, "\x00"):
		v.failf("the value holds a NUL character")
	default:
		return v.node.Value, true
	}
	return "", false
}

func (v value) text() string {
	text, _ := v.scalar()
	return text
}

func (v value) texts() []string { return listOf(value.text)(v) }

// nonBlank reads text that must not be blank.
func (v value) nonBlank() string {
	text, ok := v.scalar()
	if ok && strings.TrimSpace(text) == "" {
		v.failf("the value is empty")
	}
	return text
}

func (v value) boolean() bool {
	text, ok := v.scalar()
	switch strings.ToLower(text) {
	case "true", "yes", "on", "y":
		return true
	case "false", "no", "off", "n":
	default:
		if ok {
			v.failf("expected true or false, not %s", quote(text))
		}
	}
	return false
}

func (v value) integer() int {
	text, ok := v.scalar()
	n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
	if ok && err != nil {
		v.failf("expected a whole number, not %s", quote(text))
	}
	return n
}

// version returns three numbers or more, without a "v".
func (v value) version() string {
	text := strings.TrimSpace(v.text())
	if text == "" {
		return ""
	}
	version, err := goversion.NewVersion(text)
	if err != nil {
		v.failf(`expected one version such as "1.9.2", not %s`, quote(text))
		return ""
	}
	return version.String()
}

// regex reads a regular expression, and checks that it compiles.
func (v value) regex() string {
	v.compile(v.text())
	return v.text()
}

func (v value) compile(expr string) *regexp.Regexp {
	re, err := compileRegex(expr)
	if err != nil {
		v.failf("%s is not a regular expression: %v", quote(expr), err)
	}
	return re
}

// slashRegex reads a /regex/. It returns nil for empty text.
func (v value) slashRegex() *regexp.Regexp {
	text := v.text()
	if !isSlashed(text) {
		if text != "" {
			v.failf("expected a regular expression between slashes; did you mean %s?", quote("/^"+strings.Trim(text, "/^$")+"$/"))
		}
		return nil
	}
	return v.compile(text[1 : len(text)-1])
}

func isSlashed(text string) bool { return len(text) > 1 && text[0] == '/' && text[len(text)-1] == '/' }
