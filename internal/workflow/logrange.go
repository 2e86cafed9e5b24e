package workflow

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/terraform"
)

// LogRange is the range of the log that one program wrote, and how to show it.
type LogRange struct {
	From  int64           `json:"from"`
	To    int64           `json:"to"`
	Modes []config.Output `json:"modes,omitempty"`
	// Custom is set unless the program is known to be one call of Terraform.
	Custom bool `json:"custom,omitempty"`
	// Set names the policy set whose result this is.
	Set string `json:"set,omitempty"`
}

// raw reads the range, without its middle if it is longer than proc.MaxLog.
func (s LogRange) raw(log io.ReaderAt) io.Reader {
	length := max(s.To-s.From, 0)
	if length <= proc.MaxLog {
		return io.NewSectionReader(log, s.From, length)
	}
	return io.MultiReader(
		io.NewSectionReader(log, s.From, proc.MaxLog/2),
		strings.NewReader(fmt.Sprintf("\n[%d bytes are left out here: a log is limited to %d MiB]\n", length-proc.MaxLog, proc.MaxLog>>20)),
		io.NewSectionReader(log, s.To-proc.MaxLog/2, proc.MaxLog/2))
}

// source is a text that can be read more than once.
type source func() io.Reader

func sourceOf(text []byte) source { return func() io.Reader { return bytes.NewReader(text) } }

// filtered applies the modes in order.
func (s LogRange) filtered(log io.ReaderAt) (text source, err error) {
	text = func() io.Reader { return s.raw(log) }
	for _, o := range s.Modes {
		switch o.Mode {
		case config.OutputHide:
			return sourceOf(nil), nil
		case config.OutputStripRefreshing:
			text, err = stripRefreshing(text)
		case config.OutputFilterRegex:
			// A match may span many lines, so only this mode needs the whole
			// text in memory.
			var whole []byte
			if whole, err = io.ReadAll(text()); err == nil {
				whole, err = redact(plain(whole), []config.Output{o})
			}
			text = sourceOf(whole)
		}
		if err != nil {
			return nil, err
		}
	}
	return text, nil
}

// redact applies the filter_regex modes.
func redact(text []byte, modes []config.Output) ([]byte, error) {
	for _, o := range filtersOf(modes) {
		expression, err := regexp.Compile(o.Regex)
		if err != nil {
			return nil, fmt.Errorf("filter_regex: %w", err)
		}
		text = expression.ReplaceAll(text, []byte("${1}<redacted>${2}"))
	}
	return text, nil
}

var (
	// Terragrunt begins each of Terraform's lines with a time, a level, the unit
	// if there are several, and the program.
	terragruntPrefix = regexp.MustCompile(`^\d\d:\d\d:\d\d\.\d{3} STD(?:OUT|ERR) +(?:\[(.*?)\] )?[\w.+-]+:(?: |$)`)
	// Terraform indents values, so none of them matches these.
	refreshing = regexp.MustCompile(`^[^\s│].*: Refreshing state\.\.\.`)
	progress   = regexp.MustCompile(`^([^\s│].*: (Refreshing state|Preparing import|Reading|Still \w+)\.\.\.|[^\s│].*: Read complete after|(Acquiring|Releasing) state lock\.|─+$)`)
	// The exception is an apply's output values, which are heredocs.
	heredoc = regexp.MustCompile(`^\S+ = <<(EOT_*)$`)
)

// withoutPrefix returns a line as Terraform printed it, and Terragrunt's unit.
func withoutPrefix(line []byte) (_ []byte, unit string) {
	if prefix := terragruntPrefix.FindSubmatch(line); prefix != nil {
		return line[len(prefix[0]):], string(prefix[1])
	}
	return line, ""
}

// stripRefreshing drops everything through the last line about refreshing, but
// nothing from the start of a plan on.
func stripRefreshing(text source) (source, error) {
	var skip int64
	planBegan := false
	err := eachLine(text(), func(line []byte, end int64) {
		line, _ = withoutPrefix(line)
		if planBegan = planBegan || bytes.HasSuffix(line, []byte("will perform the following actions:")); !planBegan && refreshing.Match(line) {
			skip = end
		}
	})
	return func() io.Reader {
		r := text()
		_, _ = io.CopyN(io.Discard, r, skip) // the next read fails alike
		return r
	}, err
}

// show writes the range as a reader of the pull request should see it. From
// Terraform's own output it removes progress lines and repeated blank lines.
// Terragrunt's prefixes give way to a heading wherever the unit changes. Errors
// of w are left for its Flush.
func (s LogRange) show(w *bufio.Writer, log io.ReaderAt) error {
	text, err := s.filtered(log)
	if err != nil {
		return err
	}
	blank, delimiter, lastUnit := true, "", ""
	return eachLine(text(), func(line []byte, _ int64) {
		switch {
		case s.Custom:
			var unit string
			if line, unit = withoutPrefix(line); unit != "" && unit != lastUnit {
				_, _ = w.WriteString("[" + unit + "]\n")
				lastUnit = unit
			}
		case delimiter != "":
			if string(line) == delimiter {
				delimiter = ""
			}
		case progress.Match(line), blank && len(line) == 0:
			return
		case heredoc.Match(line):
			delimiter = string(heredoc.FindSubmatch(line)[1])
		}
		blank = len(line) == 0
		_, _ = w.Write(line)
		_ = w.WriteByte('\n')
	})
}

// stateLock returns the id of the state lock that an error in the range names.
func (s LogRange) stateLock(log io.ReaderAt) (string, error) {
	var finder terraform.LockFinder
	err := eachLine(s.raw(log), func(line []byte, _ int64) {
		line, _ = withoutPrefix(line)
		finder.Read(string(line))
	})
	return finder.ID, err
}
