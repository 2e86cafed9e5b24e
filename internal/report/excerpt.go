package report

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

// excerpt is what a comment shows of a run's output.
type excerpt struct {
	// lines are the lines that are kept, and size is their length in bytes. total
	// counts all the lines of the output.
	lines       []line
	total, size int
	// cut is set if anything is left out.
	cut bool
	// destroyed lists the first few resources that a plan destroys or replaces.
	destroyed []destroyed
}

type line struct {
	index int
	text  string
	// important is set on the summary line, and on the first lines of an error.
	important bool
}

type destroyed struct {
	address  string
	replaced bool
}

const (
	maxDestroyed = 10
	// errorLines is enough for an error's heading, its location, and the start of its detail.
	errorLines = 8
)

var (
	destroyedLine = regexp.MustCompile(`^  # (.+?) (will be destroyed|(?:is tainted, so (?:it )?)?must be replaced|will be replaced(?:, as requested| due to changes in \w+)?)$`)
	importantLine = regexp.MustCompile(`^((│ )?Error: |Plan: \d|Apply complete! )`)
	// resourceSign matches the +, - or ~ before a resource. It is moved to the first
	// column, where forges colour it as a diff.
	resourceSign = regexp.MustCompile(`^  [-+~] `)
	// nestedSign matches a change inside a resource, but not a list item in a heredoc.
	nestedSign = regexp.MustCompile(`(?m)^( +)([-+~])( (?:\S+ += .*|\S+ \{|".*",|[{\[])$)`)
)

// readExcerpt reads a run's filtered output, which may be of any length, and keeps at
// most limit bytes of it.
func readExcerpt(from io.Reader, limit int) (excerpt, error) {
	var e excerpt
	errorEnd := 0
	for r := bufio.NewReader(from); ; {
		text, err := r.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return excerpt{}, err
		}
		if text == "" {
			return e.within(limit), nil
		}
		if text = strings.TrimSuffix(text, "\n"); resourceSign.MatchString(text) {
			text = text[2:]
		}
		if m := destroyedLine.FindStringSubmatch(text); m != nil && len(e.destroyed) < maxDestroyed {
			e.destroyed = append(e.destroyed, destroyed{m[1], strings.Contains(m[2], "replaced")})
		}
		if strings.HasPrefix(text, "│ Error: ") {
			errorEnd = e.total + errorLines
		}
		important := importantLine.MatchString(text) || e.total < errorEnd && strings.HasPrefix(text, "│")
		e.lines = append(e.lines, line{e.total, text, important})
		e.total, e.size = e.total+1, e.size+len(text)+1
		if e.size > 2*limit {
			e = e.within(limit)
		}
	}
}

// within cuts e to limit bytes. It keeps the first important lines, then the start of
// the output, and leaves at least half of the room for the end, where errors are
// explained.
func (e excerpt) within(limit int) excerpt {
	if e.size <= limit {
		return e
	}
	all, kept := e.lines, make([]bool, len(e.lines))
	e.lines, e.size, e.cut = nil, 0, true
	keep := func(i, room int) bool {
		if size := min(len(all[i].text), limit/4-1) + 1; !kept[i] && e.size+size <= room {
			kept[i], e.size = true, e.size+size
		}
		return kept[i]
	}
	for i, l := range all {
		if l.important {
			keep(i, limit/4)
		}
	}
	// The start and the end each stop at any gap that an earlier cut left.
	for i := 0; i < len(all) && all[i].index == i && keep(i, limit/2); {
		i++
	}
	for i := len(all) - 1; i >= 0 && e.total-all[i].index == len(all)-i && keep(i, limit); {
		i--
	}
	for i, l := range all {
		if kept[i] {
			l.text = shorten(l.text, limit/4-1)
			e.lines = append(e.lines, l)
		}
	}
	return e
}

func (e excerpt) String() string {
	var b strings.Builder
	next := 0
	for _, l := range e.lines {
		if l.index > next {
			fmt.Fprintf(&b, "[… %s left out …]\n", plural(l.index-next, "line"))
		}
		b.WriteString(l.text + "\n")
		next = l.index + 1
	}
	return strings.TrimRight(b.String(), "\n")
}
