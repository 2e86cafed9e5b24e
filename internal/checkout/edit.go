package checkout

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
)

// These methods follow only links that stay in the checkout.

// Open opens a regular file.
func (c *Checkout) Open(name string) (*os.File, error) { return OpenIn(c.Path(), name) }

// OpenIn is Open for the checkout at a path, which a run may be holding.
func OpenIn(checkout, name string) (*os.File, error) {
	root, err := os.OpenRoot(checkout)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Replace writes a new file in the place of whatever has its name.
func (c *Checkout) Replace(name string, content io.Reader) error {
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return err
	}
	defer root.Close()
	if err := errors.Join(root.MkdirAll(path.Dir(name), 0o755), root.RemoveAll(name)); err != nil {
		return err
	}
	f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// Remove removes a file, if it is there.
func (c *Checkout) Remove(name string) error {
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return err
	}
	defer root.Close()
	return ignoreMissing(root.Remove(name))
}
