package blob

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/atoll/atoll/fsm"
)

// reader reads a stored blob, and removes the file if it cannot be read.
type reader struct {
	file  *os.File
	from  io.Reader
	plain *unpacker
}

func (r *reader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrClosed) {
		err = r.discard(err)
	}
	return n, err
}

func (r *reader) discard(cause error) error {
	// Another goroutine may have replaced the file with a good copy by now.
	opened, _ := r.file.Stat()
	if named, err := os.Stat(r.file.Name()); err == nil && os.SameFile(opened, named) {
		_ = os.Remove(r.file.Name())
	}
	return fmt.Errorf("%w %s: %s", ErrCorrupt, filepath.Base(r.file.Name()), cause.Error())
}

func (r *reader) Close() error {
	if r.plain != nil {
		r.plain.close()
	}
	return r.file.Close()
}

// unpacker decompresses a blob, and checks it against its id at the end.
type unpacker struct {
	id  fsm.BlobID
	dec *zstd.Decoder
	sum hash.Hash
}

func unpack(id fsm.BlobID, packed io.Reader) (*unpacker, error) {
	dec, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	return &unpacker{id, dec, sha256.New()}, err
}

func (u *unpacker) Read(p []byte) (int, error) {
	n, err := u.dec.Read(p)
	u.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && idOf(u.sum) != u.id {
		err = fmt.Errorf("%w: the content does not match the id %s", ErrCorrupt, u.id)
	}
	return n, err
}

func (u *unpacker) close() { u.dec.Close() }
