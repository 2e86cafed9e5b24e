package config

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"
)

// diagnostic is an error, a warning or advice about one position in a file.
type diagnostic struct {
	File string
	// Line is 0 if the diagnostic is about the whole file.
	Line int
	// Key is a path such as "projects[0].dir", or empty.
	Key  string
	Text string
}

// String is one line of plain text.
func (m diagnostic) String() string {
	where := m.File
	if m.Line > 0 {
		where += ":" + strconv.Itoa(m.Line)
	}
	if m.Key != "" {
		where += ": " + m.Key
	}
	return where + ": " + m.Text
}

// diagnostics is the error for a file that its author must fix, as opposed to
// one that could not be read.
type diagnostics []diagnostic

func (ms diagnostics) Error() string { return strings.Join(ms.lines(), "\n") }

func (ms diagnostics) lines() []string {
	var lines []string
	for _, m := range ms {
		lines = append(lines, m.String())
	}
	return lines
}

// commandError is an error written in whole sentences, for a command's author.
type commandError string

func (r commandError) Error() string { return string(r) }

func commandErrorf(format string, args ...any) error {
	return commandError(fmt.Sprintf(format, args...))
}

// quote quotes a user's text on one line of bounded length.
func quote(text string) string { return strconv.Quote(shorten(text)) }

func shorten(text string) string {
	const most = 200
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// quoteAll lists the first few choices.
func quoteAll(choices []string) string {
	const most = 24
	var quoted []string
	for _, choice := range choices[:min(len(choices), most)] {
		quoted = append(quoted, quote(choice))
	}
	if len(choices) > most {
		quoted = append(quoted, "…")
	}
	return strings.Join(quoted, ", ")
}

// suggest returns the end of a message about a word that is not one of the
// choices.
func suggest(word string, choices []string) string {
	if suggestion, ok := misspelt(word, choices); ok {
		return "did you mean " + quote(suggestion) + "?"
	}
	return "use one of " + quoteAll(choices)
}

// misspelt returns the choice that word is probably a misspelling of.
func misspelt(word string, choices []string) (string, bool) {
	best, distance := closestSpelling(word, choices)
	return best, best != "" && distance <= max(2, len(best)/4)
}

// closestSpelling returns "" if there is no choice.
func closestSpelling(word string, choices []string) (best string, least int) {
	const compared = 200 // bounds the quadratic cost
	budget := 20_000_000 // bounds the cost of many long choices
	word = strings.ToLower(word[:min(len(word), compared)])
	for _, choice := range choices {
		short := choice[:min(len(choice), compared)]
		if budget -= len(word) * len(short); budget < 0 {
			break
		}
		d := levenshtein.Distance(word, strings.ToLower(short), nil)
		if best == "" || d < least {
			best, least = choice, d
		}
	}
	return best, least
}
