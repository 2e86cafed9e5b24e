package report

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// excerpt is what a comment shows of a run's output.
type excerpt struct {
	// lines are the lines that are kept, and size is their length in bytes. total
	// counts all the lines of the output.
	lines       []line
	total, size int
	// cut is set if anything is left out.
	cut bool
	// destroyed lists the first few resources that the text says are destroyed or
	// replaced. It is used only for plans of format 1, which name none themselves.
	destroyed []fsm.Destroyed
	// firstError is the heading of Terraform's first error.
	firstError string
}

type line struct {
	index int
	text  string
	// important is set on the summary line, and on the first lines of an error.
	important bool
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
	// nestedSign matches a change inside a resource.
	nestedSign = regexp.MustCompile(`^( +)([-+~])( (?:\S+ += .*|\S+ \{|".*",|[{\[]|<<-EOT))$`)
	// heredocStart captures what comes before the name of a value of several lines.
	heredocStart = regexp.MustCompile(`^( +(?:[-+~] )?)(?:\S.* = )?<<-EOT(?: # .*)?$`)
)

// signMover moves the signs of changes to the first column, line by line.
type signMover struct {
	nested bool
	// indent is that of the line that will end the present heredoc, or "" outside one.
	indent string
}

func (m *signMover) move(text string) string {
	if m.indent != "" {
		// A line of a heredoc has its sign in one column. Anything to the right of that is text.
		rest, inside := strings.CutPrefix(text, m.indent+"  ")
		if inside && m.nested && (strings.HasPrefix(rest, "+") || strings.HasPrefix(rest, "-")) {
			return rest[:1] + m.indent + "  " + rest[1:]
		} else if inside || text == "" {
			return text
		}
		m.indent = ""
	}
	if start := heredocStart.FindStringSubmatch(text); start != nil {
		m.indent = strings.Repeat(" ", len(start[1]))
	}
	switch {
	case resourceSign.MatchString(text):
		return text[2:]
	case m.nested:
		return nestedSign.ReplaceAllString(text, "$2$1$3")
	}
	return text
}

// readExcerpt reads a run's filtered output, which may be of any length, and keeps at
// most limit bytes of it. If nested is set, changes inside resources are coloured too.
func readExcerpt(from io.Reader, limit int, nested bool) (excerpt, error) {
	var e excerpt
	errorEnd, signs := 0, signMover{nested: nested}
	for r := bufio.NewReader(from); ; {
		text, err := r.ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return excerpt{}, err
		}
		if text == "" {
			return e.within(limit), nil
		}
		text = signs.move(strings.TrimSuffix(text, "\n"))
		if m := destroyedLine.FindStringSubmatch(text); m != nil && len(e.destroyed) < maxDestroyed {
			e.destroyed = append(e.destroyed, fsm.Destroyed{Address: m[1], Replaced: strings.Contains(m[2], "replaced")})
		}
		if heading, ok := strings.CutPrefix(strings.TrimPrefix(text, "│ "), "Error: "); ok && e.firstError == "" {
			e.firstError = heading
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
