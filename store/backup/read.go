package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"mime/multipart"
	"slices"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store/blob"
	"github.com/atoll/atoll/transport"
)

var (
	// ErrForeign means that a file is not a backup.
	ErrForeign = errors.New("it is not a backup of Atoll's")
	// ErrDamaged means that a file is not what was written.
	ErrDamaged = errors.New("the backup is damaged")
	// ErrWrongKey means that none of the keys opens a backup.
	ErrWrongKey = errors.New("--cluster-key does not list it")

	errTruncated = fmt.Errorf("%w: it is cut short, or something follows its end", ErrDamaged)
)

// Reader reads a backup once, with Verify or with Parts.
type Reader struct {
	Header
	boundary string
	body     *body
}

// NewReader reads the header.
func NewReader(from io.Reader) (*Reader, error) {
	b := &body{from: bufio.NewReaderSize(from, 128<<10), sum: sha256.New()}
	if start, err := b.from.Peek(len(magic)); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	} else if string(start) != magic {
		return nil, ErrForeign
	}
	text, err := b.line()
	if err != nil {
		return nil, err
	}
	var format int
	if _, err := fmt.Sscanf(string(text), magic+"%d\n", &format); err != nil {
		return nil, ErrForeign
	} else if format > Format {
		return nil, fmt.Errorf("the backup has format %d and this build reads up to %d: %w", format, Format, fsm.ErrNewerFormat)
	}
	header, err := b.line()
	if err != nil {
		return nil, err
	}
	r := &Reader{boundary: boundary(slices.Concat(text, header)), body: b}
	if err := json.Unmarshal(header, &r.Header); err != nil {
		return nil, fmt.Errorf("%w: its header cannot be read", ErrDamaged)
	}
	return r, nil
}

// Verify reads to the end, and compares the checksum.
func (r *Reader) Verify() (Summary, error) {
	s := Summary{Header: r.Header}
	if _, err := io.Copy(io.Discard, r.body); err != nil {
		return s, err
	}
	last, _ := r.body.from.Peek(endSize + sumSize)
	if _, err := fmt.Sscanf(string(last), endFormat, &s.Lost); err != nil || len(last) != endSize+sumSize {
		return s, errTruncated
	}
	r.body.sum.Write(last[:endSize])
	if string(last[endSize:]) != fmt.Sprintf(sumFormat, r.body.sum.Sum(nil)) {
		return s, fmt.Errorf("%w: it does not match its checksum", ErrDamaged)
	}
	return s, nil
}

// Opens returns an error unless one of the keys is the backup's.
func (r *Reader) Opens(keys transport.Keyring) error {
	if !slices.ContainsFunc(keys, func(k transport.Key) bool { return k.String() == r.Key }) {
		return fmt.Errorf("the backup needs the cluster key with id %.16q, and %w: that has %v", r.Key, ErrWrongKey, keys)
	}
	return nil
}

// Parts is Verify that also decrypts, and calls fn with each part in order.
// The parts are complete only if it returns no error.
func (r *Reader) Parts(keys transport.Keyring, fn func(name string, content io.Reader) error) (Summary, error) {
	if err := r.Opens(keys); err != nil {
		return Summary{}, err
	}
	err := r.eachPart(keys, fn)
	// If the file is damaged, the checksum's error is clearer than the one that a reader ran into.
	s, damage := r.Verify()
	if damage != nil {
		return s, damage
	}
	return s, err
}

func (r *Reader) eachPart(keys transport.Keyring, fn func(string, io.Reader) error) error {
	plain, err := blob.Unseal(r.body, keys)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	parts := multipart.NewReader(plain, r.boundary)
	for {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one means that the last boundary is missing
			if _, err = io.Copy(io.Discard, plain); err == nil {
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		if err := fn(part.Header.Get(nameField), part); err != nil {
			return err
		}
	}
}

// body reads and hashes a backup up to its last line, which it knows by its size.
type body struct {
	from *bufio.Reader
	sum  hash.Hash
}

func (b *body) line() ([]byte, error) {
	line, err := b.from.ReadSlice('\n')
	if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
		return nil, errTruncated
	}
	b.sum.Write(line)
	return bytes.Clone(line), err
}

func (b *body) Read(p []byte) (int, error) {
	const last = endSize + sumSize
	if _, err := b.from.Peek(last + 1); err != nil {
		return 0, err
	}
	n, err := b.from.Read(p[:min(len(p), b.from.Buffered()-last)])
	b.sum.Write(p[:n])
	return n, err
}
