package checkout

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/forge"
)

var (
	testPull    = fsm.PullID{Repo: fsm.Repo{Host: "git.test:3000", Name: "ops/infra"}, Number: 7}
	testProject = fsm.Project{Dir: "live/db", Workspace: "default"}
)

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatal(...any)
	Cleanup(func())
	Context() context.Context
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tempDir is t.TempDir for trees with read-only directories.
func tempDir(t tester) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "workspace")
	check(t, err)
	t.Cleanup(func() { check(t, disk.RemoveAll(dir)) })
	return dir
}

func write(t tester, dir, name, content string) {
	t.Helper()
	path := filepath.Join(dir, name)
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

func read(t tester, dir, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name))
	check(t, err)
	return string(data)
}

// describe lists a tree, less its .git, without the package's own walk.
func describe(t tester, root string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	check(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		check(t, err)
		name := strings.TrimPrefix(path, root+"/")
		info, err := d.Info()
		check(t, err)
		switch mode := info.Mode(); {
		case name == ".git":
			return fs.SkipDir
		case path == root:
		case mode.IsDir():
			tree[name] = mode.String()
			return os.Chmod(path, 0o700)
		case mode.IsRegular():
			check(t, os.Chmod(path, 0o600))
			tree[name] = fmt.Sprintf("%s %x", mode, sha256.Sum256([]byte(read(t, root, name))))
			return os.Chmod(path, mode) // a hard link may be yet to come
		case mode&fs.ModeSymlink != 0:
			target, err := os.Readlink(path)
			tree[name] = "-> " + target
			return err
		}
		return nil
	}))
	return tree
}

func newArea(t tester) *Area {
	t.Helper()
	a, err := OpenArea(tempDir(t), 0)
	check(t, err)
	return a
}

func claim(t tester, a *Area, token string) *Checkout {
	t.Helper()
	c, err := a.Claim(t.Context(), testPull, testProject, token)
	check(t, err)
	t.Cleanup(c.Detach)
	return c
}

func newMirrors(t *testing.T) *Mirrors {
	t.Helper()
	m, err := OpenMirrors(filepath.Join(tempDir(t), `odd "name`), slog.New(slog.NewTextHandler(t.Output(), nil)))
	check(t, err)
	return m
}

func mirrorDir(m *Mirrors) string { return filepath.Join(m.dir, mirrorName(testPull.Repo)) }

func gitIn(t tester, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "git", args...)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@git.test", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@git.test",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatal(args, err, string(out))
	}
	return strings.TrimSpace(string(out))
}

// origin is the forge's copy of a repository.
type origin struct {
	t   tester
	dir string
	url string
}

func newOrigin(t tester, initFlags ...string) *origin {
	t.Helper()
	o := &origin{t: t, dir: tempDir(t)}
	o.url = "file://" + o.dir
	o.git(append([]string{"init", "-b", "main"}, initFlags...)...)
	return o
}

func (o *origin) git(args ...string) string { return gitIn(o.t, o.dir, args...) }

// commit writes pairs of name and content, and commits the whole tree.
func (o *origin) commit(files ...string) fsm.Commit {
	for i := 0; i < len(files); i += 2 {
		write(o.t, o.dir, files[i], files[i+1])
	}
	o.git("add", "-A")
	o.git("commit", "--allow-empty", "-m", "change")
	return fsm.Commit(o.git("rev-parse", "HEAD"))
}

func (o *origin) source(head, base fsm.Commit) Source {
	return Source{
		Pull: testPull, Remote: forge.Remote{URL: o.url, User: "bot", Password: testPassword},
		HeadRef: "refs/pull/7/head", Head: head, Base: base, BaseBranch: "main",
	}
}

// memBlobs is Blobs in memory.
type memBlobs struct{ blobs sync.Map }

func blobID(data []byte) fsm.BlobID { return fsm.BlobID(fmt.Sprintf("%x", sha256.Sum256(data))) }

func (m *memBlobs) add(data []byte) fsm.BlobID {
	id := blobID(data)
	m.blobs.Store(id, data)
	return id
}

func (m *memBlobs) get(id fsm.BlobID) []byte {
	value, _ := m.blobs.Load(id)
	data, _ := value.([]byte)
	return data
}

func (m *memBlobs) Put(_ context.Context, r io.Reader) (fsm.BlobID, error) {
	data, err := io.ReadAll(r)
	return m.add(data), err
}

func (m *memBlobs) PutFile(_ context.Context, path string) (fsm.BlobID, error) {
	data, err := os.ReadFile(path)
	return m.add(data), err
}

func (m *memBlobs) Open(_ context.Context, id fsm.BlobID) (io.ReadCloser, error) {
	data := m.get(id)
	if data == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(io.MultiReader(bytes.NewReader(data), blobEnd(blobID(data) == id))), nil
}

// blobEnd is the end of a blob. Reading it fails if the blob is not intact.
type blobEnd bool

func (intact blobEnd) Read([]byte) (int, error) {
	if intact {
		return 0, io.EOF
	}
	return 0, fs.ErrInvalid
}
