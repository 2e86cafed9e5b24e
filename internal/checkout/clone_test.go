package checkout

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
)

// site serves repositories and their LFS objects. Those in ops/ are allowlisted.
// Those in public/ need no credential, and only those in ops/ may be sent one.
type site struct {
	t        *testing.T
	url, dir string
	objects  sync.Map
	requests atomic.Int32
	// intercept reports whether it answered. It is set before any request.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Setenv("PATH", filepath.Dir(harness.Tool(t, "git-lfs"))+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	git, err := exec.LookPath("git")
	check(t, err)
	s := &site{t: t, dir: tempDir(t)}
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Stderr: t.Output(), Env: []string{"GIT_PROJECT_ROOT=" + s.dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		known := r.Header.Get("Authorization") == "Basic "+testBasic
		if known && !strings.HasPrefix(r.URL.Path, "/ops/") {
			t.Errorf("the credential was sent to %s", r.URL)
		}
		switch content, isObject := s.objects.Load(path.Base(r.URL.Path)); {
		case s.intercept != nil && s.intercept(w, r):
		case isObject:
			_, _ = fmt.Fprint(w, content)
		case !known && !strings.HasPrefix(r.URL.Path, "/public/"):
			http.Error(w, "who are you?", http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, "/objects/batch"):
			s.answerBatch(w, r)
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *site) answerBatch(w http.ResponseWriter, r *http.Request) {
	var batch struct {
		Objects []map[string]any `json:"objects"`
	}
	_ = json.NewDecoder(r.Body).Decode(&batch)
	for _, o := range batch.Objects {
		if _, ok := s.objects.Load(o["oid"]); ok {
			o["actions"] = map[string]any{"download": map[string]any{"href": fmt.Sprint(s.url, "/storage/", o["oid"])}}
		} else {
			o["error"] = map[string]any{"code": 404, "message": "Object does not exist"}
		}
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(batch)
}

func (s *site) repo(name string) *origin {
	o := &origin{t: s.t, dir: filepath.Join(s.dir, name+".git"), url: s.url + "/" + name + ".git"}
	check(s.t, os.MkdirAll(o.dir, 0o755))
	o.git("init", "-b", "main")
	return o
}

const inLFS = "*.bin filter=lfs -text\n"

// pointer stores content in LFS.
func (s *site) pointer(content string) string {
	oid := string(blobID([]byte(content)))
	s.objects.Store(oid, content)
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oid, len(content))
}

func (s *site) source(o *origin, head fsm.Commit) Source {
	src := o.source(head, "")
	src.HeadBranch = "feature"
	src.Lend = func(_ context.Context, repo fsm.Repo) (forge.Remote, error) {
		if !strings.HasPrefix(repo.Name, "ops/") {
			return forge.Remote{}, nil
		}
		return forge.Remote{URL: s.url + "/" + repo.Name + ".git", User: "bot", Password: testPassword}, nil
	}
	return src
}

// include stages a submodule.
func (o *origin) include(name, dir, url string, commit fsm.Commit) {
	check(o.t, os.MkdirAll(filepath.Join(o.dir, dir), 0o755))
	o.git("update-index", "--add", "--cacheinfo", fmt.Sprintf("160000,%s,%s", commit, dir))
	o.git("config", "-f", ".gitmodules", "submodule."+name+".path", dir)
	o.git("config", "-f", ".gitmodules", "submodule."+name+".url", url)
}

// nested makes a repository with LFS files and submodules at three levels.
func (s *site) nested() Source {
	top, lib, deep := s.repo("ops/infra"), s.repo("ops/lib"), s.repo("public/deep")
	lib.include("deep", "deep", "../../public/deep", deep.commit("main.tf", "deep", ".gitattributes", inLFS, "d.bin", s.pointer("deep data")))
	top.include("the/lib", "modules/lib", "git@127.0.0.1:ops/lib.git", lib.commit("main.tf", "lib", ".gitattributes", inLFS, "l.bin", s.pointer("lib data")))
	top.include("off", "off", "../nowhere.git", fsm.Commit(strings.Repeat("1", 40)))
	top.git("config", "-f", ".gitmodules", "submodule.off.update", "none")
	return s.source(top, top.commit("a/.gitattributes", inLFS, "a/b c.bin", s.pointer(large), "a/plain.bin", "no pointer",
		"a/pointer.txt", s.pointer("not in LFS"), ".lfsconfig", "[lfs]\nfetchexclude = *\n"))
}

func expectNested(t *testing.T, c *Checkout) {
	t.Helper()
	for name, want := range map[string]string{
		"a/b c.bin": large, "a/plain.bin": "no pointer", "modules/lib/main.tf": "lib", "modules/lib/l.bin": "lib data", "modules/lib/deep/d.bin": "deep data",
	} {
		if got := read(t, c.Path(), name); got != want {
			t.Errorf("%s holds %.80q", name, got)
		}
	}
	if !strings.HasPrefix(read(t, c.Path(), "a/pointer.txt"), "version ") {
		t.Error("a file without the attribute was replaced")
	}
}

// onNewNode makes a marked checkout from empty mirrors.
func onNewNode(t *testing.T, src Source, blobs Blobs, bundles ...fsm.Bundle) *Checkout {
	t.Helper()
	c := claim(t, newArea(t), "run")
	check(t, c.Populate(t.Context(), newMirrors(t), src))
	for _, b := range bundles {
		check(t, c.Restore(t.Context(), blobs, b))
	}
	check(t, c.Mark())
	return c
}

// script runs commands in a checkout, as a hook does.
func script(t *testing.T, c *Checkout, commands string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", commands)
	cmd.Dir, cmd.Env = c.Path(), append(os.Environ(), "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0")
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", commands, err, out, &stderr)
	}
	return string(out)
}

// carried lists a bundle's files, and those of them that a build of format 1 restores.
func carried(t *testing.T, blobs *memBlobs, b fsm.Bundle) (all, inFormat1 []string) {
	t.Helper()
	list := func(names *[]string) func(change, io.Reader) error {
		return func(c change, _ io.Reader) error {
			if c.kind != putDir {
				*names = append(*names, c.name)
			}
			return nil
		}
	}
	check(t, readManifest(bytes.NewReader(blobs.get(b.Manifest)), nil, list(&all)))
	first := tar.NewReader(bytes.NewReader(blobs.get(b.Manifest)))
	check(t, errors.Join(readFormat(first), readChanges(first, false, new(budget), list(&inFormat1))))
	return all, inFormat1
}

func expectNoCredential(t *testing.T, dirs ...string) {
	t.Helper()
	for _, dir := range dirs {
		check(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() && hasCredential(read(t, path, "")) {
				t.Errorf("%s holds the credential", path)
			}
			return err
		}))
	}
}

// Green means done.
func TestSubmodulesAndLFSAreFetchedOnce(t *testing.T) {
	s, m, blobs := newSite(t), newMirrors(t), new(memBlobs)
	src := s.nested()
	a := pooledArea(t)

	first := claim(t, a, "first")
	check(t, first.Populate(t.Context(), m, src))
	expectNested(t, first)
	script(t, first, "echo stray > modules/lib/stray.tf; echo edit > modules/lib/l.bin")
	check(t, first.Release())

	s.requests.Store(0)
	c := claim(t, a, "pooled")
	check(t, c.Populate(t.Context(), m, src))
	check(t, c.Mark())
	expectNested(t, c)
	script(t, c, "git submodule update --init --recursive; git lfs pull -X ''; git submodule foreach --recursive git lfs pull")
	// Git calls a file changed that has the attribute and is not a pointer.
	if out := script(t, c, "git status --porcelain -- . ':!a/plain.bin'"); out != "" || s.requests.Load() != 0 {
		t.Errorf("after %d requests, git status says %q", s.requests.Load(), out)
	}
	all, _ := carried(t, blobs, capture(t, c, blobs))
	plain := string(blobID([]byte("no pointer")))
	if all = slices.DeleteFunc(all, func(name string) bool {
		return strings.Contains(name, "/hooks/") || slices.Contains([]string{"config", plain}, path.Base(name))
	}); len(all) > 0 {
		t.Errorf("the bundle has %q", all)
	}
	if files, _, _ := c.Files(t.Context()); slices.Contains(files, "modules/lib/main.tf") {
		t.Error("a submodule's files count as the repository's")
	}
	expectNoCredential(t, m.dir, c.Path())

	check(t, c.Release())
	check(t, m.Sweep(t.Context(), 0))
	if left, _ := os.ReadDir(m.dir); len(left) > 0 {
		t.Errorf("the sweep left %v", left)
	}
}

func TestMergeHasTheBasesSubmodulesAndLFS(t *testing.T) {
	s, blobs := newSite(t), new(memBlobs)
	top := s.repo("ops/infra")
	fork := top.commit("README", "1")
	head := top.commit("main.tf", "1")
	top.git("checkout", "-b", "base", string(fork))
	src := s.nested()
	src.Head, src.Base, src.Blobs = head, src.Head, blobs
	var err error
	src.Merge, err = newMirrors(t).Merge(t.Context(), src)
	check(t, err)
	expectNested(t, onNewNode(t, src, blobs))
}

// Upgrades lose nothing.
func TestBundleForFormat1HasSubmodulesAndLFS(t *testing.T) {
	s, blobs := newSite(t), new(memBlobs)
	src := s.nested()
	c := onNewNode(t, src, blobs)
	check(t, c.MarkForFormat1(true))
	script(t, c, "git config a.b c")
	b := capture(t, c, blobs)
	_, got := carried(t, blobs, b)
	want := []string{"a/b c.bin"}
	for name := range strings.FieldsSeq(".gitattributes .gitmodules deep/.gitattributes deep/d.bin deep/main.tf l.bin main.tf") {
		want = append(want, "modules/lib/"+name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	expectNested(t, onNewNode(t, src, blobs, b))
}

func TestDamagedAndUnusedLFSObjects(t *testing.T) {
	s, m := newSite(t), newMirrors(t)
	o := s.repo("ops/infra")
	src := s.source(o, o.commit(".gitattributes", inLFS, "a.bin", s.pointer("right")))
	object := (&mirror{dir: mirrorDir(m)}).lfsPath(string(blobID([]byte("right"))))
	for range 2 {
		c := claim(t, newArea(t), "run")
		check(t, c.Populate(t.Context(), m, src))
		if got := read(t, c.Path(), "a.bin"); got != "right" {
			t.Errorf("a.bin holds %q", got)
		}
		check(t, errors.Join(c.Release(), os.Remove(object)))
		write(t, object, "", "wrong")
	}
	old := time.Now().Add(-2 * time.Hour)
	check(t, errors.Join(os.Chtimes(object, old, old), m.Sweep(t.Context(), time.Hour)))
	if exists(object) || !exists(mirrorDir(m)) {
		t.Error("the sweep kept an unused object, or removed a used mirror")
	}
}

func TestLFSFailures(t *testing.T) {
	for name, tc := range map[string]struct {
		status int
		want   error
	}{"401": {401, errDenied}, "503": {503, ErrUnreachable}, "missing object": {}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
				if tc.status == 0 || !strings.Contains(r.URL.Path, "/info/lfs") {
					return false
				}
				w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
				w.WriteHeader(tc.status)
				_, _ = fmt.Fprintf(w, `{"message": %q}`, r.Header.Get("Authorization"))
				return true
			}
			o := s.repo("ops/infra")
			src := s.source(o, o.commit(".gitattributes", inLFS, "a.bin", s.pointer("lost")))
			s.objects.Clear()
			m := newMirrors(t)
			err := claim(t, newArea(t), "run").Populate(t.Context(), m, src)
			t.Log(err)
			expectNoCredential(t, m.dir)
			if err == nil || !strings.Contains(err.Error(), `fetch "a.bin" from Git LFS`) || hasCredential(err.Error()) ||
				Denied(err) != errors.Is(tc.want, errDenied) || errors.Is(err, ErrUnreachable) != errors.Is(tc.want, ErrUnreachable) {
				t.Errorf("error = %v, want %v", err, tc.want)
			}
		})
	}
}

func TestLFSLendsTheCredentialToNoOtherServer(t *testing.T) {
	for _, way := range []string{"lfs.url", "remote.origin.lfsurl", "same forge", "own URL", "redirect"} {
		t.Run(way, func(t *testing.T) {
			s, other := newSite(t), newSite(t)
			o, elsewhere := s.repo("ops/infra"), other.url+"/public/lfs"
			pointer := other.pointer("data")
			switch way {
			case "redirect":
				s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
					batch := strings.HasSuffix(r.URL.Path, "/batch")
					if batch {
						http.Redirect(w, r, elsewhere+"/objects/batch", http.StatusTemporaryRedirect)
					}
					return batch
				}
			case "same forge":
				s.pointer("data")
				o.git("config", "-f", ".lfsconfig", "lfs.url", o.url+"/info/lfs/../../../../public/x.git/info/lfs")
				s.intercept = func(w http.ResponseWriter, r *http.Request) bool {
					batch := strings.HasSuffix(r.URL.Path, "/batch")
					if batch && r.Header.Get("Authorization") == "" {
						s.answerBatch(w, r)
					}
					return batch
				}
			case "own URL":
				s.pointer("data")
				o.git("config", "-f", ".lfsconfig", "lfs.url", o.url+"/info/lfs")
			default:
				o.git("config", "-f", ".lfsconfig", way, elsewhere)
			}
			c := onNewNode(t, s.source(o, o.commit(".gitattributes", inLFS, "a.bin", pointer)), nil)
			if got := read(t, c.Path(), "a.bin"); got != "data" {
				t.Errorf("a.bin holds %q", got)
			}
		})
	}
}

func TestBadSubmodulesAreRefused(t *testing.T) {
	s := newSite(t)
	lib := s.repo("ops/lib")
	commit := lib.commit("main.tf", "1")
	s.repo("secret/lib").git("fetch", lib.dir, "main:copy")
	for _, tc := range []struct{ name, url, want string }{
		{"sub", "file://" + lib.dir, "is not allowed"},
		{"sub", lib.dir, "is not allowed"},
		{"sub", "ext::true", "is not allowed"},
		{"sub", "", "is not allowed"},
		{"sub", "../../secret/lib.git", "secret/lib is not in --repo-allowlist"},
		{"sub", s.url + "/public/../secret/lib.git", "refused"},
		{"../../out", "../lib.git", "not a directory of its own"},
		{"first/hooks", "../lib.git", "not a directory of its own"},
	} {
		check(t, os.RemoveAll(filepath.Join(s.dir, "ops/infra.git")))
		top := s.repo("ops/infra")
		top.include("first", "first", "../lib.git", commit)
		top.include(tc.name, "sub", tc.url, commit)
		err := claim(t, newArea(t), "run").Populate(t.Context(), newMirrors(t), s.source(top, top.commit()))
		if err == nil || !strings.Contains(err.Error(), `submodule "sub"`) || !strings.Contains(err.Error(), tc.want) || Denied(err) {
			t.Errorf("%+v: error = %v", tc, err)
		}
	}
}

func TestWhichURLsGetTheCredential(t *testing.T) {
	const own = "https://git.test/gitea/ops/infra.git"
	src := Source{Pull: testPull, Remote: forge.Remote{URL: own}, Lend: func(_ context.Context, repo fsm.Repo) (forge.Remote, error) {
		return forge.Remote{URL: repo.Name, Password: testPassword}, nil
	}}
	lent := func(parent, url string) string {
		found, err := src.locate(t.Context(), parent, url)
		if err != nil || found[0].remote.Password == "" {
			return ""
		}
		return found[0].remote.URL
	}
	for url := range strings.FieldsSeq(`../lib ../lib.git/ ./../../ops/lib.git https://GIT.test:443/gitea/ops/lib http://git.test/gitea/ops/lib.git
		git@git.test:ops/lib.git git.test:/ops/lib ssh://git@git.test:2222/ops/lib.git`) {
		if got := lent(own, url); got != "ops/lib" {
			t.Errorf("%s is taken for %q", url, got)
		}
	}
	for url := range strings.FieldsSeq(`https://git.test.other.test/gitea/ops/lib https://git.test@other.test/gitea/ops/lib https://git.test:8443/gitea/ops/lib
		https://git.test/ops/lib https://git.test/gitea/ops/../secret/lib https://git.test/gitea/ops/%2e%2e/secret https://git.test/gitea/ops/lib.git.git
		https://other.test/git.test/gitea/ops/lib git@other.test:ops/lib ../../../../git.test/ops/lib ssh://-x@git.test/ops/lib`) {
		if got := lent(own, url); got != "" {
			t.Errorf("%s is taken for %q", url, got)
		}
	}
	if got := lent("git@other.test:ops/infra.git", "../lib.git"); got != "" {
		t.Errorf("a neighbour on another host is taken for %q", got)
	}
}

// Apply what was reviewed.
func TestWhatScriptsDoWithGitReachesAnotherNode(t *testing.T) {
	s, blobs, m := newSite(t), new(memBlobs), newMirrors(t)
	top, lib := s.repo("public/infra"), s.repo("public/lib")
	top.include("lib", "lib", lib.url, lib.commit("main.tf", "1"))
	base := top.commit("a.tf", "1", "b.tf", "1")
	top.git("tag", "-a", "-m", "first", "v1")
	top.git("checkout", "-b", "other")
	top.commit("other.tf", "other")
	top.git("checkout", "-b", "feature", "main")
	src := s.source(top, top.commit("a.tf", "2"))
	src.Remote.Password, src.Base, src.RefsAsOf = "", base, time.Now()

	plan := claim(t, newArea(t), "plan")
	check(t, errors.Join(plan.Populate(t.Context(), m, src), plan.Mark()))
	if got := script(t, plan, "git status -s; git diff --name-only origin/main...; git describe --abbrev=0; git rev-parse --abbrev-ref @{u} origin/other"); got != "a.tf\nv1\norigin/feature\norigin/other\n" {
		t.Errorf("git says %q", got)
	}
	if all, _ := carried(t, blobs, capture(t, plan, blobs)); len(all) > 0 {
		t.Errorf("after commands that only read, the bundle has %q", all)
	}

	lib.commit("main.tf", "2")
	script(t, plan, `git config user.name hook; git config user.email hook@git.test
		git fetch origin other:kept; git submodule update --remote; echo 3 > a.tf; git commit -am hook; git tag mine`)
	hooks := capture(t, plan, blobs)
	check(t, plan.Mark())
	script(t, plan, "echo staged > c.tf; git add c.tf; git tag -d mine")
	steps := capture(t, plan, blobs)
	const look = `git diff-index --name-only HEAD; git config user.name; git describe; git tag; git log --format=%H; git status -s
		git show kept:other.tf; git submodule status; git -C lib show HEAD:main.tf; git fsck --no-dangling`
	want := script(t, plan, look)

	// The plan's mirror had this branch, so git fetch did not copy it.
	top.git("branch", "-D", "other")
	apply := onNewNode(t, src, blobs, hooks, steps)
	if diff := cmp.Diff(want, script(t, apply, look)); diff != "" {
		t.Error(diff)
	}

	// A later job sees that the branch is gone.
	src.RefsAsOf = time.Now()
	later := claim(t, newArea(t), "later")
	check(t, later.Populate(t.Context(), m, src))
	if got := script(t, later, "git branch -r"); strings.Contains(got, "other") {
		t.Errorf("the branches are %q", got)
	}
}
