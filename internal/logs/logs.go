// Package logs sends the logs of Atoll's libraries to log/slog, and quietens
// messages that repeat.
package logs

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// HCLog returns a logger for the Raft library.
func HCLog(to *slog.Logger) hclog.Logger {
	l := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	l.RegisterSink(sink{Quiet(to)})
	return l
}

type sink struct{ to *slog.Logger }

func (s sink) Accept(_ string, level hclog.Level, msg string, args ...any) {
	l := slog.LevelDebug
	switch {
	case level >= hclog.Warn: // Raft logs an unreachable peer as an error, but Atoll expects that
		l = slog.LevelWarn
	case level == hclog.Info:
		l = slog.LevelInfo
	}
	if !s.to.Enabled(context.Background(), l) {
		return
	}
	attrs := make([]slog.Attr, 0, len(args)/2)
	for i := 0; i+1 < len(args); i += 2 {
		attrs = append(attrs, slog.String(fmt.Sprint(args[i]), text(args[i+1])))
	}
	s.to.LogAttrs(context.Background(), l, msg, attrs...)
}

func text(value any) string {
	if f, ok := value.(hclog.Format); ok && len(f) > 0 {
		return fmt.Sprintf(fmt.Sprint(f[0]), f[1:]...)
	}
	return fmt.Sprint(value)
}

// Std returns a logger for libraries that write lines, such as
// "[WARN] memberlist: refuting a suspect message".
func Std(to *slog.Logger) *log.Logger { return log.New(lineWriter{Quiet(to)}, "", 0) }

type lineWriter struct{ to *slog.Logger }

var levelTags = map[string]slog.Level{
	"[DEBUG]": slog.LevelDebug, "[INFO]": slog.LevelInfo,
	"[WARN]": slog.LevelWarn, "[ERR]": slog.LevelWarn, "[ERROR]": slog.LevelWarn,
}

func (w lineWriter) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	level := slog.LevelWarn
	if tag, rest, ok := strings.Cut(line, " "); ok {
		if l, tagged := levelTags[tag]; tagged {
			level, line = l, rest
		}
	}
	w.to.Log(context.Background(), level, line)
	return len(p), nil
}
