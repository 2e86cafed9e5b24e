package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// Reserve allocates all of a file and room beyond its end, without changing its size or
// content. It can then be written and grow by that much even if others fill the disk.
// A file system that copies on write, such as ZFS, makes no such promise.
func Reserve(path string, room int64) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, info.Size()+room)
}
