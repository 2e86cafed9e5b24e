package checkout

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

func tooLarge(name string, limit int64) error {
	return fmt.Errorf("%s is over the limit of %d MiB: %w", name, limit>>20, syscall.EFBIG)
}

// CommitReader reads a commit's files without a checkout. It is not safe for concurrent use.
type CommitReader struct {
	start  func() error
	stop   func()
	stdin  io.Writer
	stdout *bufio.Reader
	// prefix turns a file's name into git's name for it.
	prefix string
}

// Reader reads the files of a Source that has just been through Diff. Its one
// git process starts with the first read, and ends with Close or ctx.
func (m *Mirrors) Reader(ctx context.Context, src Source) *CommitReader {
	r, done := m.use(mirrorName(src.Pull.Repo))
	ctx, cancel := context.WithCancel(ctx)
	cmd := r.git().command(ctx, "cat-file", "--batch", "--follow-symlinks")
	c := &CommitReader{prefix: string(src.commit()) + ":"}
	c.start = func() error {
		in, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		out, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		c.stdin, c.stdout = in, bufio.NewReader(out)
		return cmd.Start()
	}
	c.stop = func() {
		cancel()
		_ = cmd.Wait() // it was killed, or never started
		done()
	}
	return c
}

// Close stops the git process and releases the mirror.
func (c *CommitReader) Close() { c.stop() }

// Read returns a file of at most limit bytes. It follows links that stay in the commit.
func (c *CommitReader) Read(name string, limit int64) ([]byte, error) {
	missing := &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	if strings.ContainsAny(name, "\r\n") || !fs.ValidPath(name) {
		return nil, missing
	}
	if c.stdin == nil {
		if err := c.start(); err != nil {
			return nil, fmt.Errorf("run git: %w", err)
		}
	}
	_, _ = io.WriteString(c.stdin, c.prefix+name+"\n") // the read below fails too
	header, err := c.stdout.ReadString('\n')
	if err != nil {
		return nil, fmt.Errorf("read %s from git: %w", name, err)
	}
	// The header ends in a kind and a size, or in "missing".
	fields := append([]string{"", ""}, strings.Fields(header)...)
	size, err := strconv.ParseInt(fields[len(fields)-1], 10, 64)
	if err != nil {
		return nil, missing
	}
	if isFile := fields[len(fields)-2] == "blob"; !isFile || size > limit {
		if _, err := io.CopyN(io.Discard, c.stdout, size+1); err != nil {
			return nil, fmt.Errorf("read %s from git: %w", name, err)
		} else if !isFile {
			return nil, missing
		}
		return nil, tooLarge(name, limit)
	}
	data := make([]byte, size+1)
	if _, err := io.ReadFull(c.stdout, data); err != nil {
		return nil, fmt.Errorf("read %s from git: %w", name, err)
	}
	return data[:size], nil
}

// Files lists the checkout's regular files and symbolic links, and gives the links' targets.
func (c *Checkout) Files(ctx context.Context) (names []string, links map[string]string, err error) {
	links = map[string]string{}
	err = c.walk(ctx, func(f file) (err error) {
		if !f.Mode.IsDir() && !inSubmodule(c.clones, f.name) {
			names = append(names, f.name)
		}
		if f.isLink() {
			links[f.name], err = os.Readlink(f.path)
		}
		return err
	})
	return names, links, err
}

// Untracked lists the files that git neither knows nor ignores.
func (c *Checkout) Untracked(ctx context.Context) ([]string, error) {
	out, err := git{dir: filepath.Join(c.Path(), gitDirName), workTree: c.Path(), box: c.box}.run(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	return records(out), err
}

// Read returns a file of at most limit bytes. It follows links that stay in the checkout.
func (c *Checkout) Read(name string, limit int64) ([]byte, error) {
	f, err := c.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge(name, limit)
	}
	return data, err
}

// HasDir reports whether name leads to a directory without leaving the checkout.
func (c *Checkout) HasDir(name string) bool {
	root, err := os.OpenRoot(c.Path())
	if err != nil {
		return false
	}
	defer root.Close()
	info, err := root.Stat(name)
	return err == nil && info.IsDir()
}
