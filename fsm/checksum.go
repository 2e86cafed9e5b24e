package fsm

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
)

// The state file is synced only when it is closed, because the snapshot and the
// log hold everything that it does. bbolt opens a torn file without complaint,
// and can then loop in it for ever. So Close writes a checksum beside the file,
// and Open trusts only a file that matches it.
const checksumSuffix = ".sum"

// errNoChecksum is an ErrCorrupt whose text does not alarm, since it is expected after any crash.
type errNoChecksum struct{}

func (errNoChecksum) Error() string { return "the last stop left no checksum of the state file" }
func (errNoChecksum) Unwrap() error { return ErrCorrupt }

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := io.Copy(sum, file)
	return fmt.Sprintf("%08x %d\n", sum.Sum32(), size), errors.Join(err, file.Close())
}

// writeChecksum does not sync: a checksum that is lost costs only a rebuild.
func writeChecksum(path string) error {
	sum, err := checksum(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path+checksumSuffix, []byte(sum), 0o600)
}

// takeChecksum checks the file at path, if there is one. It removes the checksum,
// so that a file which crashes bbolt is not opened a second time.
func takeChecksum(path string) error {
	got, err := checksum(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	want, err := os.ReadFile(path + checksumSuffix)
	if err != nil {
		return errNoChecksum{}
	}
	if got != string(want) {
		return fmt.Errorf("%w: it does not match its checksum", ErrCorrupt)
	}
	return os.Remove(path + checksumSuffix)
}
