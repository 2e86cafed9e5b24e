// Package comment owns the grammar of the commands that people write on pull
// requests: which comments are meant for Atoll, what they ask, and how a
// command is written so that it reads back the same.
//
// A command is one line: a trigger word, a verb and flags, split as a shell
// would but with nothing expanded. People also talk on pull requests, so a
// comment that reads as prose gets no reply.
package comment

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// ErrNotCommand means that a comment is not for Atoll.
var ErrNotCommand = errors.New("not a command")

const (
	maxLine      = 4 << 10
	markerPrefix = "<!-- atoll:"
)

var defaultNames = []string{"atoll", "atlantis"}

// Parser reads and writes the commands of one forge. The zero value is usable.
type Parser struct {
	// Names are the trigger words, matched without regard to case. Nil means
	// atoll and atlantis. "run" is always a trigger word too.
	Names []string
	// Bot is Atoll's login on the forge. @Bot, in upper or lower case, is a
	// trigger word.
	Bot string
	// Regexp makes -p a regular expression.
	Regexp bool
	Rules
}

// Name is the trigger word to show in suggested commands.
func (p Parser) Name() string { return p.names()[0] }

func (p Parser) names() []string {
	if len(p.Names) == 0 {
		return defaultNames
	}
	return p.Names
}

// Marker is the hidden HTML comment by which Atoll knows its own comments.
// A body that carries any marker is never a command.
func Marker(id string) string { return markerPrefix + url.PathEscape(id) + " -->" }

// Marked reports whether a body carries a marker.
func Marked(body string) bool { return strings.Contains(body, markerPrefix) }

// Parse reads a comment. Any error but ErrNotCommand is one paragraph of plain
// text for the comment's author. The error is a Forbidden if the command is
// well formed but the Rules do not allow it.
func (p Parser) Parse(body string) (fsm.Request, error) {
	line, ok := singleLine(body)
	if !ok || Marked(body) {
		return fsm.Request{}, ErrNotCommand
	}
	if err := p.checkAddressee(strings.FieldsFunc(line[:min(len(line), maxLine)], isBlank)); err != nil {
		return fsm.Request{}, err
	}
	if len(line) > maxLine {
		return fsm.Request{}, p.withUsage(nil, syntaxErrorf("The command is longer than %d KiB.", maxLine>>10))
	}
	words, err := split(line)
	if err != nil {
		return fsm.Request{}, p.withUsage(nil, err)
	}
	if len(words) < 2 || isHelpFlag(words[1]) {
		return fsm.Request{Verb: fsm.VerbHelp}, nil
	}
	v, err := p.verb(words[1])
	if err != nil {
		return fsm.Request{}, p.withUsage(nil, err)
	}
	if !p.Allows(v.name) {
		return fsm.Request{}, p.notAllowed(v.name)
	}
	cmd, err := p.parseWords(v, words[2:])
	if err != nil {
		return fsm.Request{}, p.withUsage(v, err)
	}
	return cmd, p.check(cmd)
}

// Format writes the comment that Parse reads back as c.
func (p Parser) Format(c fsm.Request) string {
	words := []string{p.Name(), string(c.Verb)}
	if c.Verb == fsm.VerbState {
		words = append(words, "rm")
	} else if c.Destroy {
		words[1], c.Args = string(verbDestroy), c.Args[1:]
	}
	add := func(flag, value string) {
		if value != "" {
			words = append(words, flag, quote(value))
		}
	}
	set := func(flag string, given bool) {
		if given {
			words = append(words, flag)
		}
	}
	for _, sel := range c.Selections() {
		if !sel.Pattern {
			if sel.Dir = escapeGlob(sel.Dir); p.Regexp {
				sel.Name = regexp.QuoteMeta(sel.Name)
			}
		}
		add("-d", sel.Dir)
		add("-p", sel.Name)
	}
	add("-w", c.Selector.Workspace)
	add("--auto-merge-method", string(c.MergeMethod))
	add("--policy-set", c.PolicySet)
	set("--auto-merge-disabled", c.NoAutomerge)
	set("--clear-policy-approval", c.ClearApprovals)
	set("--verbose", c.Verbose)
	for _, operand := range c.Operands {
		words = append(words, quote(operand))
	}
	set("--", len(c.Args) > 0)
	for _, arg := range c.Args {
		words = append(words, quote(arg))
	}
	return strings.Join(words, " ")
}

// syntaxError is an error written in whole sentences, for a comment's author.
type syntaxError string

func (r syntaxError) Error() string { return string(r) }

func syntaxErrorf(format string, args ...any) error { return syntaxError(fmt.Sprintf(format, args...)) }

// excerpt quotes the author's own text for an error message, short and on one
// line.
func excerpt(text string) string {
	const limit = 80
	if runes := []rune(text); len(runes) > limit {
		text = string(runes[:limit]) + "…"
	}
	return fmt.Sprintf("%q", text)
}
