package comment

import (
	"strings"
	"unicode"
)

// Phones and word processors replace straight quotes with any of these.
const (
	curlySingle = "‘’‚"
	curlyDouble = "“”„"
)

// isBlank includes the invisible characters that come along with pasted text.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

// singleLine returns a comment's only line, without the HTML comments that
// tools append and the backticks of inline code. It fails if there are more
// lines.
func singleLine(body string) (string, bool) {
	line := strings.TrimFunc(body, isBlank)
	for strings.HasSuffix(line, "-->") {
		start := strings.LastIndex(line, "<!--")
		if start < 0 {
			break
		}
		line = strings.TrimRightFunc(line[:start], isBlank)
	}
	if strings.ContainsAny(line, "\r\n") {
		return "", false
	}
	code := strings.TrimLeft(line, "`")
	ticks := line[:len(line)-len(code)]
	if code, ok := strings.CutSuffix(code, ticks); ok && !strings.Contains(code, ticks) {
		return code, true
	}
	return line, true
}

// split cuts a line into words as a shell would, but expands nothing. Curly
// quotes quote too, unless they are themselves inside straight ones.
func split(line string) ([]string, error) {
	var (
		words   []string
		word    strings.Builder
		inWord  bool
		escaped bool
		closers string // the characters that end the open quote, if there is one
	)
	for _, r := range line {
		switch {
		case escaped:
			if closers != "" && !strings.ContainsRune("\\$`"+closers, r) {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && !strings.Contains(closers, "'"):
			inWord, escaped = true, true
		case strings.ContainsRune(closers, r):
			closers = ""
		case closers != "":
			word.WriteRune(r)
		case isBlank(r):
			if inWord {
				words, inWord = append(words, word.String()), false
				word.Reset()
			}
		case r == '#' && !inWord:
			return words, nil
		default:
			inWord = true
			if closers = closersOf(r); closers == "" {
				word.WriteRune(r)
			}
		}
	}
	switch {
	case closers != "":
		return nil, syntaxError("A quote is never closed.")
	case escaped:
		return nil, syntaxError("The command ends in a backslash.")
	case inWord:
		words = append(words, word.String())
	}
	return words, nil
}

func closersOf(r rune) string {
	switch {
	case r == '\'' || r == '"':
		return string(r)
	case strings.ContainsRune(curlySingle, r):
		return curlySingle + `'`
	case strings.ContainsRune(curlyDouble, r):
		return curlyDouble + `"`
	}
	return ""
}

// quoteEscaper also breaks up "<!--", so that no word can be mistaken for a
// marker.
var quoteEscaper = strings.NewReplacer(`'`, `'\''`, `<!--`, `<!''--`)

// quote writes word so that split returns it whole.
func quote(word string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./+=:,@%", r)
	}
	if word != "" && !strings.ContainsFunc(word, special) {
		return word
	}
	return "'" + quoteEscaper.Replace(word) + "'"
}
