package workflow

import (
	"bytes"
	"cmp"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/atoll/atoll/fsm"
)

var (
	// Terragrunt begins each of Terraform's lines with a time, a level, the unit
	// if there are several, and the program.
	terragrunt = regexp.MustCompile(`^\d\d:\d\d:\d\d\.\d{3} [A-Z]+ +(?:\[(.*?)\] )?[\w.+-]+:(?: |$)`)

	totals      = regexp.MustCompile(`^(Plan|Apply complete! Resources): \d`)
	count       = regexp.MustCompile(`(\d+) (?:to )?(add|change|destroy|import|forg)`)
	noChanges   = regexp.MustCompile(`^No changes\. `)
	onlyOutputs = regexp.MustCompile(`^You can apply this plan to save these new output values`)
	actions     = regexp.MustCompile(`^\w+ will perform the following actions:$`)
	// Terraform, unlike OpenTofu, leaves these out of its totals.
	forgotten = regexp.MustCompile(`^ {1,2}# .* will no longer be managed by Terraform`)
	heredoc   = regexp.MustCompile(`^\S+ = <<(EOT_*)$`)

	lockError = regexp.MustCompile(`^(│ )?Error: .*(state lock|locking state)`)
	lockID    = regexp.MustCompile(`^[│\s]*(?:ID|Lock ID):\s+"?(\w[\w.:/-]{0,199})`)
)

// parsedOutput is what Atoll extracts from a program's output.
type parsedOutput struct {
	fsm.Output
	// changes is set if the output shows any change, even if only to output
	// values.
	changes bool
}

// followedBy combines the outputs of two steps. A later step often repeats the
// plan, so later totals replace earlier ones. But a later "No changes" does not
// override earlier changes.
func (r parsedOutput) followedBy(next parsedOutput) parsedOutput {
	if next.changes || next.Summary.NoChanges && !r.changes {
		r.Summary, r.changes = next.Summary, next.changes
	}
	r.StateLock = cmp.Or(next.StateLock, r.StateLock)
	return r
}

// plus adds up the outputs of two Terragrunt units.
func (r parsedOutput) plus(other parsedOutput) parsedOutput {
	a, b, changes := r.Summary, other.Summary, r.changes || other.changes
	r.Summary = fsm.Summary{
		Add: a.Add + b.Add, Change: a.Change + b.Change, Destroy: a.Destroy + b.Destroy, Import: a.Import + b.Import, Forget: a.Forget + b.Forget,
		NoChanges: (a.NoChanges || b.NoChanges) && !changes,
	}
	r.changes, r.StateLock = changes, cmp.Or(r.StateLock, other.StateLock)
	return r
}

// maxUnits limits the memory that parsing an output can use. Further units
// count as one.
const maxUnits = 10_000

// parseOutput parses one step's output. A custom step may have run Terraform
// many times, and through Terragrunt.
func parseOutput(output io.Reader, custom bool) (sum parsedOutput, _ error) {
	units := map[string]*outputParser{}
	err := eachLine(output, func(line []byte, _ int64) {
		unit := ""
		if prefix := terragrunt.FindSubmatch(line); custom && prefix != nil {
			if line = line[len(prefix[0]):]; len(units) < maxUnits {
				unit = string(prefix[1])
			}
		}
		if units[unit] == nil {
			units[unit] = &outputParser{several: custom}
		}
		units[unit].read(line)
	})
	for _, unit := range slices.Sorted(maps.Keys(units)) {
		sum = sum.plus(units[unit].parsedOutput)
	}
	return sum, err
}

// outputParser parses an output one line at a time.
//
// Values can contain text that looks like totals. Terraform indents values,
// with two exceptions: a resource's id, which comes before the totals, and an
// apply's output values, which come after them as heredocs. So the last totals
// count, and whatever was parsed inside a heredoc is undone when it closes. An
// id can look like the start of a heredoc, but in a plan no value can then
// close it.
type outputParser struct {
	parsedOutput
	// several is set if "No changes" may be about another plan than earlier totals.
	several     bool
	forgotten   int
	inLockError bool
	// boxOpened is set if the next line is a diagnostic's heading. A
	// configuration may choose the text below that.
	boxOpened bool

	delimiter     string
	beforeHeredoc parsedOutput
}

func (m *outputParser) read(line []byte) {
	inBox := bytes.HasPrefix(line, []byte("│")) && !m.boxOpened
	m.boxOpened = string(line) == "╷"
	switch {
	case m.delimiter != "" && string(line) == m.delimiter:
		m.parsedOutput, m.delimiter = m.beforeHeredoc, ""
	case m.delimiter == "" && heredoc.Match(line):
		m.beforeHeredoc, m.delimiter = m.parsedOutput, string(heredoc.FindSubmatch(line)[1])
	case string(line) == "╵":
		m.inLockError = false
	case !inBox && lockError.Match(line):
		m.inLockError = true
	case m.inLockError && lockID.Match(line):
		m.StateLock, m.inLockError = string(lockID.FindSubmatch(line)[1]), false
	case actions.Match(line):
		m.parsedOutput, m.forgotten = parsedOutput{changes: true}, 0
	case forgotten.Match(line):
		m.forgotten++
	case noChanges.Match(line) && (!m.several || !m.changes):
		m.parsedOutput = parsedOutput{Output: fsm.Output{Summary: fsm.Summary{NoChanges: true}}}
	case onlyOutputs.Match(line):
		m.parsedOutput = parsedOutput{changes: true}
	case totals.Match(line):
		m.Summary, m.changes = parseTotals(line), true
		m.Summary.Forget = max(m.Summary.Forget, m.forgotten)
	}
}

func parseTotals(line []byte) (s fsm.Summary) {
	fields := map[string]*int{"add": &s.Add, "change": &s.Change, "destroy": &s.Destroy, "import": &s.Import, "forg": &s.Forget}
	for _, m := range count.FindAllSubmatch(line, -1) {
		*fields[string(m[2])], _ = strconv.Atoi(string(m[1]))
	}
	return s
}
