package fsm

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/zstd"
)

func formatDir(format Format) string {
	return filepath.Join("testdata", "formats", strconv.Itoa(int(format)))
}

// releasedFormats lists those that have been recorded.
var releasedFormats = []Format{Format1}

func digestAfter(t *testing.T, m *Machine, e Entry) (digest uint64) {
	_, _, err := m.Apply([]Entry{e})
	check(t, err)
	check(t, m.Read(func(v *View) { digest = v.Position().Digest }))
	return digest
}

// Each line of a log has an entry's index and term, the digest that the release
// had after it, and the command. Index 1 begins a new history.
func TestReleasedLogsReplayExactly(t *testing.T) {
	t.Parallel()
	for _, format := range releasedFormats {
		packed, err := os.ReadFile(filepath.Join(formatDir(format), "log.zst"))
		check(t, err)
		log, err := zstd.DecodeTo(nil, packed)
		check(t, err)
		var m *Machine
		succeeded := map[string]bool{}
		for line := range strings.Lines(string(log)) {
			var e Entry
			var want uint64
			_, err := fmt.Sscanf(line, "%d %d %x", &e.Index, &e.Term, &want)
			check(t, err)
			if e.Command = []byte(strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 4)[3]); e.Index == 1 {
				m = newMachine(t)
			}
			if got := digestAfter(t, m, e); got != want {
				t.Fatalf("format %d: the digest is %016x after\n%s", format, got, line)
			}
			if c, err := DecodeCommand(e.Command); err == nil {
				check(t, m.Read(func(v *View) { succeeded[c.Op.name()] = succeeded[c.Op.name()] || v.Succeeded(c.Key) }))
			}
		}
		for _, field := range commandFields(format) {
			if op, _, _ := strings.Cut(field, " "); !succeeded[op] {
				t.Errorf("format %d: no %s succeeds in the log", format, op)
				succeeded[op] = true
			}
		}
	}
}

func TestReleasedFieldsAreKept(t *testing.T) {
	for _, format := range releasedFormats {
		text, err := os.ReadFile(filepath.Join(formatDir(format), "fields.txt"))
		check(t, err)
		if diff := gocmp.Diff(strings.Split(strings.TrimSpace(string(text)), "\n"), commandFields(format)); diff != "" {
			t.Errorf("the ops and fields of format %d have changed (-released +now):\n%s", format, diff)
		}
	}
}

// commandFields lists a format's ops, and the JSON path, options and kind of each of their fields.
func commandFields(format Format) (lines []string) {
	var walk func(path string, t reflect.Type)
	walk = func(path string, t reflect.Type) {
		switch {
		case t.Kind() == reflect.Pointer:
			walk(path+"?", t.Elem())
		case t.Kind() == reflect.Slice || t.Kind() == reflect.Map:
			walk(path+"[]", t.Elem())
		case t.Kind() == reflect.Struct && t != reflect.TypeFor[time.Time]():
			for f := range t.Fields() {
				if tag := f.Tag.Get("json"); tag == "" && f.Anonymous {
					walk(path, f.Type)
				} else if formatOfField(f) <= format {
					walk(path+" "+tag, f.Type)
				}
			}
		default:
			lines = append(lines, path+": "+t.Kind().String())
		}
	}
	for _, name := range opNames(format) {
		lines = append(lines, name)
		walk(name, reflect.TypeOf(zeroOp(name)))
	}
	return lines
}

func opNames(format Format) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(opTypes())), func(name string) bool { return opTypes()[name].since > format })
}

func zeroOp(name string) Op {
	op, _ := opTypes()[name].decode([]byte("{}"), false)
	return op
}

// The recorded log does not reach every refusal, so this test reads the source.
func TestFormat1RefusalsKeepTheirWords(t *testing.T) {
	files, err := filepath.Glob("*.go")
	check(t, err)
	var source string
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") || name == "format1.go" }) {
		text, err := os.ReadFile(name)
		check(t, err)
		source += string(text)
	}
	for now, then := range format1Wording {
		source = strings.ReplaceAll(source, strconv.Quote(now), strconv.Quote(then))
	}
	released, err := os.ReadFile(filepath.Join(formatDir(Format1), "refusals.txt"))
	check(t, err)
	for line := range strings.Lines(string(released)) {
		if message := strings.TrimSpace(line); !strings.Contains(source, message) {
			t.Errorf("no refusal says %s any more: list its new wording in format1Wording", message)
		}
	}
}
