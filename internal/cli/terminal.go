package cli

import (
	"bytes"
	"io"
	"os"

	"github.com/urfave/cli/v2"
)

// filterTerminalOutput removes escape sequences other than colours if the output is a
// terminal, so that text from a repository cannot control it.
func filterTerminalOutput(c *cli.Context) {
	if f, ok := c.App.Writer.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			c.App.Writer = &coloursOnly{to: f}
		}
	}
}

// coloursOnly is a writer that passes text and colour codes through. It removes the ESC
// from any other escape sequence, so that the rest shows as text.
type coloursOnly struct {
	to io.Writer
	// code buffers an unfinished escape sequence that may be a colour.
	code []byte
}

func (w *coloursOnly) Write(p []byte) (int, error) {
	const escape, longest = 0x1b, 64
	var out []byte
	for _, b := range p {
		switch n := len(w.code); {
		case n == 1 && b == '[', n > 1 && n < longest && (b == ';' || b >= '0' && b <= '9'):
			w.code = append(w.code, b)
			continue
		case n > 1 && b == 'm':
			out = append(out, w.code...)
		case n > 0:
			out = append(out, w.code[1:]...)
		}
		if w.code = w.code[:0]; b == escape {
			w.code = append(w.code, b)
		} else if b >= ' ' || bytes.IndexByte([]byte("\n\t"), b) >= 0 {
			out = append(out, b)
		}
	}
	_, err := w.to.Write(out)
	return len(p), err
}
