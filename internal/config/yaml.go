package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFile is the size of the largest file that this package reads.
const MaxFile = 8 << 20

// These limit what a file may hold, both as written and once its aliases are
// expanded.
const (
	maxWrittenValues  = 1_000_000
	maxExpandedValues = 2_000_000
	maxExpandedBytes  = 64 << 20
)

// ReadYAML parses a YAML or JSON file in UTF-8, or in UTF-16 with a byte-order
// mark, with any line ends. It returns the top value, which is null for an
// empty file. Aliases are replaced by the nodes that they name and merge keys
// are expanded, so nodes may be shared. Keys are unique scalars. Walking the
// whole result takes bounded time. Errors name the file and the line.
func ReadYAML(name string, data []byte) (*yaml.Node, error) {
	root, _, err := readDocument(name, data)
	return root, err
}

func readDocument(name string, data []byte) (root *yaml.Node, isJSON bool, err error) {
	if len(data) > MaxFile {
		return nil, false, errorAt(name, 0, "the file is larger than the limit of %d MiB", MaxFile>>20)
	}
	text, _, err := transform.Bytes(encoding.BOMOverride(encoding.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, false, errorAt(name, 0, "the file is not text (%v); save it as UTF-8", err)
	}
	// The counts of values and lines below look for "\n" only.
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	// A node takes a hundred times the memory of its text, so count the nodes
	// before parsing.
	var values int
	for _, mark := range []string{",", "[", "{", "- ", "-\n", "? ", "?\n", ": ", ":\n"} {
		values += bytes.Count(text, []byte(mark))
	}
	if values > maxWrittenValues {
		return nil, false, errorAt(name, 0, "the file has more values than the limit of %d", maxWrittenValues)
	}
	if root, isJSON = parseJSON(text); !isJSON {
		if root, err = parseYAML(name, text); err != nil {
			return nil, false, err
		}
	}
	e := expander{file: name, sizes: map[*yaml.Node]nodeSize{}}
	root, _, err = e.expand(root)
	return root, isJSON, err
}

func parseYAML(name string, text []byte) (*yaml.Node, error) {
	if bytes.IndexByte(text, 0) >= 0 || !utf8.Valid(text) {
		return nil, errorAt(name, 0, "the file is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8")
	}
	if at := bytes.IndexFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) }); at >= 0 {
		return nil, errorAt(name, 1+bytes.Count(text[:at], []byte("\n")), "the line holds a control character, such as a terminal's colour code; remove it")
	}
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: 1}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxDiagnostic(name, string(text), err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case !isNull(root):
			return nil, errorAt(name, document.Line, `a second document starts here; remove the "---" and join the two`)
		default:
			root = document.Content[0]
		}
	}
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

var (
	syntaxError   = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	// The parser blames the wrong line for these errors, or gives a misleading
	// message.
	syntaxHints = []struct {
		text *regexp.Regexp
		hint string
	}{
		{regexp.MustCompile(`(?m)^(<<<<<<< |>>>>>>> )`), "resolve the merge conflict"},
		{regexp.MustCompile(`(?m)(^ *-?|:)\x{a0}`), "replace the non-breaking space with an ordinary one"},
		{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
		{regexp.MustCompile(`(?m)^\s*//`), "remove the comment that starts with //"},
		{regexp.MustCompile(`(?m)^ *\t\s*\S`), "indent with spaces, not tabs"},
		{regexp.MustCompile(`(?m)(^ *- +|: +\[?)\*[*./]`), `put quotes around a value that starts with "*"`},
	}
)

// syntaxDiagnostic adds a line and a hint to the parser's error.
func syntaxDiagnostic(name, text string, err error) error {
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	lineOf := func(offset int) int { return 1 + strings.Count(text[:max(offset, 0)], "\n") }
	if anchor := unknownAnchor.FindStringSubmatch(parts[2]); anchor != nil {
		return errorAt(name, lineOf(strings.Index(text, "*"+anchor[1])), "no anchor %s is defined above this line", quote(anchor[1]))
	}
	hint := `check the indentation from here on, and put quotes around values that hold ": " or start with punctuation`
	for _, cause := range syntaxHints {
		if at := cause.text.FindStringIndex(text); at != nil {
			line, hint = lineOf(at[0]), cause.hint
			break
		}
	}
	return errorAt(name, max(line, 1), "this is not valid YAML (%s); %s", shorten(parts[2]), hint)
}

// nodeSize is the size of a node with its aliases expanded.
type nodeSize struct{ values, bytes int }

// expander expands aliases and merge keys in place, visiting each node once.
type expander struct {
	file string
	// sizes has the sizes of the anchored nodes. A node that is still being
	// visited has size zero.
	sizes map[*yaml.Node]nodeSize
}

func (e expander) expand(n *yaml.Node) (*yaml.Node, nodeSize, error) {
	if n.Kind == yaml.AliasNode {
		w := e.sizes[n.Alias]
		if w.values == 0 {
			return nil, w, errorAt(e.file, n.Line, "the alias %s lies within its own anchor, or in another document", quote(n.Value))
		}
		return n.Alias, w, nil
	}
	w := nodeSize{1, len(n.Value)}
	if strings.Contains(n.Value, "\uFFFD") { // the decoder's replacement for bytes that it cannot read
		return nil, w, errorAt(e.file, n.Line, "%s is not valid UTF-8; save the file as UTF-8", quote(n.Value))
	}
	if tag := n.Tag; n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(tag, "!!") {
		return nil, w, errorAt(e.file, n.Line, `YAML reads %s as a tag; put quotes around a value that starts with "!"`, quote(tag))
	}
	for i, child := range n.Content {
		expanded, cw, err := e.expand(child)
		if err != nil {
			return nil, w, err
		}
		n.Content[i], w = expanded, nodeSize{w.values + cw.values, w.bytes + cw.bytes}
		if w.values > maxExpandedValues || w.bytes > maxExpandedBytes {
			return nil, w, errorAt(e.file, child.Line, "aliases expand the file past the limit of %d values or %d MiB", maxExpandedValues, maxExpandedBytes>>20)
		}
	}
	if n.Anchor != "" {
		e.sizes[n] = w
	}
	if n.Kind == yaml.MappingNode {
		return n, w, e.merge(n)
	}
	return n, w, nil
}

// merge replaces a mapping's "<<" keys. Its own keys win, then earlier sources.
func (e expander) merge(n *yaml.Node) error {
	var content, sources []*yaml.Node
	lines := make(map[string]int, len(n.Content)/2)
	for key, val := range pairs(n) {
		first, repeated := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return errorAt(e.file, key.Line, `a key must be text; put quotes around a value that starts with "{"`)
		case key.ShortTag() == "!!merge" && val.Kind == yaml.SequenceNode:
			sources = append(sources, val.Content...)
		case key.ShortTag() == "!!merge":
			sources = append(sources, val)
		case repeated:
			return errorAt(e.file, key.Line, "the key %s is already set on line %d; keep one of the two", quote(key.Value), first)
		default:
			content, lines[key.Value] = append(content, key, val), key.Line
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return errorAt(e.file, n.Line, `"<<" merges only keys and values, as in "<<: *defaults"`)
		}
		for key, val := range pairs(source) {
			if _, set := lines[key.Value]; !set {
				content, lines[key.Value] = append(content, key, val), key.Line
			}
		}
	}
	n.Content = content
	return nil
}

// pairs yields a mapping's keys and values.
func pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, val *yaml.Node) bool) {
		for i := 0; i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

func errorAt(file string, line int, format string, args ...any) error {
	return diagnostics{{File: file, Line: line, Text: fmt.Sprintf(format, args...)}}
}
