// Package backup is the format of a backup: two lines of text, the encrypted
// parts, and a last line with a checksum. The text and the checksum need no key.
package backup

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"mime/multipart"
	"net/textproto"
	"time"

	"github.com/atoll/atoll/store/blob"
	"github.com/atoll/atoll/transport"
)

// Format is the newest version that this build reads, and the one that it writes.
const Format = 1

const (
	magic = "atoll-backup "
	// The checksum covers everything before it.
	endFormat, sumFormat = "\nend lost=%010d sha256=", "%x\n"
	endSize, sumSize     = len("\nend lost=0123456789 sha256="), 2*sha256.Size + 1
	nameField            = "Name"
)

// Header describes a backup.
type Header struct {
	Cluster transport.ClusterID `json:"cluster"`
	// Index is that of the last log entry in the state.
	Index uint64    `json:"index"`
	Time  time.Time `json:"time"`
	// Key is the id of the cluster key that opens the parts.
	Key string `json:"key"`
	// Blobs counts those that the state refers to.
	Blobs int `json:"blobs"`
}

// Summary describes a backup that was read to its end.
type Summary struct {
	Header
	// Lost counts the blobs that no node had.
	Lost int
}

// boundary separates the parts. It is a hash of the unencrypted header, so the encryption
// also authenticates that header.
func boundary(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

// Writer writes a backup.
type Writer struct {
	to     io.Writer
	sum    hash.Hash
	sealed io.WriteCloser
	parts  *multipart.Writer
}

// NewWriter begins a backup under the first key, which it names in the header.
func NewWriter(to io.Writer, h Header, keys transport.Keyring) (*Writer, error) {
	h.Key = keys[0].String()
	data, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	w := &Writer{sum: sha256.New()}
	w.to = io.MultiWriter(to, w.sum)
	text := fmt.Appendf(nil, "%s%d\n%s\n", magic, Format, data)
	if _, err := w.to.Write(text); err != nil {
		return nil, err
	}
	if w.sealed, err = blob.Seal(w.to, keys); err != nil {
		return nil, err
	}
	w.parts = multipart.NewWriter(w.sealed)
	return w, w.parts.SetBoundary(boundary(text))
}

// Add writes a part.
func (w *Writer) Add(name string, content io.Reader) error {
	part, err := w.parts.CreatePart(textproto.MIMEHeader{nameField: {name}})
	if err == nil {
		_, err = io.Copy(part, content)
	}
	return err
}

// Finish writes the end of the backup. After an error it must not be called.
func (w *Writer) Finish(lost int) error {
	if err := w.parts.Close(); err != nil {
		return err
	}
	if err := w.sealed.Close(); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w.to, endFormat, lost); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w.to, sumFormat, w.sum.Sum(nil))
	return err
}
