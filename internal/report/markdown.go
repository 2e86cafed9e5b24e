package report

import (
	"fmt"
	"html"
	"strings"
	"unicode"
	"unicode/utf8"
)

// All text from a pull request or from Terraform goes through one of the functions in
// this file, so that it can neither format the comment nor mention anyone.

// These limits on quoted text ensure that an answer without its lists fits on any forge.
const (
	maxName    = 200
	maxCommand = 1024
	maxQuote   = 2048
)

// longestRun is the length of the longest run of backticks in s.
func longestBackticks(s string) (longest int) {
	run := 0
	for i := range len(s) {
		if s[i] != '`' {
			run = 0
		} else if run++; run > longest {
			longest = run
		}
	}
	return longest
}

func unprintable(r rune) bool {
	return unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.Is(unicode.Bidi_Control, r)
}

func oneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unprintable(r) {
			return utf8.RuneError
		}
		return r
	}, s)
}

// code formats a name as inline code.
func code(s string) string { return codeUpTo(s, maxName) }

func codeUpTo(s string, limit int) string {
	s = shortenMiddle(oneLine(s), limit)
	ticks := strings.Repeat("`", longestBackticks(s)+1)
	if len(ticks) > 1 || s == "" {
		s = " " + s + " "
	}
	return ticks + s + ticks
}

// cell escapes Markdown for a table cell, where a | ends the cell even inside code.
func cell(s string) string { return strings.ReplaceAll(s, "|", `\|`) }

// htmlCode formats s as code inside an HTML element.
func htmlCode(s string) string {
	return "<code>" + html.EscapeString(shortenMiddle(oneLine(s), maxName)) + "</code>"
}

// block formats s as a fenced code block, which nothing in s can close.
func block(language, s string) string {
	s = printable(s)
	fence := strings.Repeat("`", max(longestBackticks(s)+1, 3))
	return fence + language + "\n" + strings.Trim(s, "\n") + "\n" + fence
}

// printable replaces control characters other than newlines and tabs. It turns a
// carriage return into a newline, because Markdown treats it as a line break that would
// end the quotation around a block.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case r != '\n' && r != '\t' && unprintable(r):
			return utf8.RuneError
		}
		return r
	}, strings.ReplaceAll(s, "\r\n", "\n"))
}

// quote formats a message, such as an error, as a code block.
func quote(s string) string { return block("text", shortenMiddle(printable(s), maxQuote)) }

// alert formats Markdown as a coloured box. Forges without alerts show a plain quotation.
func alert(kind, markdown string) string {
	return "> [!" + kind + "]\n> " + strings.ReplaceAll(markdown, "\n", "\n> ")
}

// shorten cuts s to at most limit bytes.
func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:max(limit-len("…"), 0)], "") + "…"
}

// shortenMiddle is like shorten, but removes the middle, because the end of a path or
// an error is often the part that matters.
func shortenMiddle(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return shorten(s, limit/2) + strings.ToValidUTF8(s[len(s)-limit/2:], "")
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
