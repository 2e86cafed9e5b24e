package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ruleset turns a policy into Landlock's rules.
type ruleset struct {
	policy  Policy
	fd      uintptr
	handled uint64
	// above has the directories that lead to the policy's paths.
	above map[string]bool
}

func (r ruleset) allowAll() error {
	r.above = map[string]bool{}
	for path := range r.policy {
		for dir := filepath.Dir(path); !r.above[dir]; dir = filepath.Dir(dir) {
			r.above[dir] = true
		}
	}
	for path, access := range r.policy {
		if err := r.allowTree(path, access); err != nil {
			return err
		}
	}
	return nil
}

// allowTree gives access to a path and what is below it, except where the policy says otherwise.
func (r ruleset) allowTree(path string, access Access) error {
	least := r.policy.throughout(path)
	if err := r.allow(unix.AT_FDCWD, path, least, true); err != nil || least == access {
		return err
	}
	fd, err := open(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_DIRECTORY)
	if fd < 0 {
		return err // what cannot be listed stays hidden
	}
	dir := os.NewFile(uintptr(fd), path)
	defer func() { _ = dir.Close() }()
	// There can be hundreds, and they are most of the sandbox's cost. So each is opened
	// relative to the directory, and only those above another path are looked into.
	entries, _ := dir.ReadDir(-1)
	for _, e := range entries {
		child := filepath.Join(path, e.Name())
		switch _, hasOwn := r.policy[child]; {
		case hasOwn || e.Type() == fs.ModeSymlink:
		case r.above[child]:
			err = r.allowTree(child, access)
		default:
			err = r.allow(fd, e.Name(), access, e.IsDir())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// allow adds one rule. A wrong guess in likelyDir can only take rights away.
func (r ruleset) allow(dir int, path string, access Access, likelyDir bool) error {
	if access == None {
		return nil
	}
	fd, err := open(dir, path, unix.O_PATH)
	if fd < 0 {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	rights, errno := r.handled&rightsOf[access], unix.EINVAL
	if likelyDir {
		errno = r.add(fd, rights)
	}
	if errno == unix.EINVAL {
		errno = r.add(fd, rights&fileRights)
	}
	// EBADFD is for a file that Landlock does not govern, such as a namespace.
	if errno != 0 && errno != unix.EBADFD {
		return &fs.PathError{Op: "landlock_add_rule", Path: path, Err: errno}
	}
	return nil
}

// open returns -1 and no error for a path that is missing or out of reach. It follows no
// link, since a run may have put one in the place of a path that it can write.
// It goes name by name, because the unit's RestrictSUIDSGID= refuses openat2.
func open(dir int, path string, flags int) (fd int, err error) {
	if filepath.IsAbs(path) && path != "/" {
		if dir, err = open(dir, filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY); dir < 0 {
			return -1, err
		}
		defer func() { _ = unix.Close(dir) }()
	}
	fd, err = unix.Openat(dir, filepath.Base(path), flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EMFILE) || err != nil && path == "/" {
		return -1, &fs.PathError{Op: "open", Path: path, Err: err}
	} else if err != nil {
		return -1, nil //nolint:nilerr // it gets no rule, and stays out of reach
	}
	return fd, nil
}

func (r ruleset) add(fd int, rights uint64) unix.Errno {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, r.fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	return errno
}
