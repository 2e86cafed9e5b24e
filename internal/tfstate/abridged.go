package tfstate

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"io"
)

// keptOfString is how many bytes of a JSON string are passed on.
const keptOfString = 4 << 10

// abridged passes JSON on, with a hash in the place of the end of each long string. A JSON
// decoder holds a whole string in memory, and a state that OpenTofu has encrypted is one string.
type abridged struct {
	from  io.Reader
	chunk [32 << 10]byte
	out   bytes.Buffer
	err   error

	inString, afterBackslash bool
	// length is that of the string so far, and hexDigits how many are left of a \u escape.
	length, hexDigits int
	// rest is set once the string is being left out.
	rest hash.Hash
}

func (a *abridged) Read(p []byte) (int, error) {
	for a.out.Len() == 0 {
		if a.err != nil {
			return 0, a.err
		}
		var n int
		n, a.err = a.from.Read(a.chunk[:])
		a.take(a.chunk[:n])
	}
	return a.out.Read(p)
}

func (a *abridged) take(chunk []byte) {
	from := 0
	flush := func(to int) {
		if a.rest != nil {
			a.rest.Write(chunk[from:to])
		} else {
			a.out.Write(chunk[from:to])
		}
		from = to
	}
	for i, c := range chunk {
		switch a.length++; {
		case !a.inString:
			a.inString, a.length = c == '"', 0
		case a.afterBackslash:
			if a.afterBackslash = false; c == 'u' {
				a.hexDigits = 4
			}
		case a.hexDigits > 0:
			a.hexDigits--
		case c == '"':
			if a.inString = false; a.rest != nil {
				flush(i)
				a.out.WriteString(hex.EncodeToString(a.rest.Sum(nil)))
				a.rest = nil
			}
		default:
			if a.afterBackslash = c == '\\'; a.rest == nil && a.length > keptOfString {
				flush(i)
				a.rest = sha256.New()
			}
		}
	}
	flush(len(chunk))
}
