package checkout

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/forge"
)

// A mirror keeps its LFS objects where git-lfs does. There the git-lfs of a run
// finds them too, through the clone's alternates. An object's modification time
// is the time of its last use.
const lfsObjects = "lfs/objects"

const maxPointerSize = 1024

var (
	pointerPattern = regexp.MustCompile(`^\s*version https?://(?:git-lfs\.github\.com/spec/v1|hawser\.github\.com/spec/v1|git-media\.io/v/2)\s+` +
		`(?:ext-.*\s+)*oid sha256:([0-9a-f]{64})\s+size [1-9]`)
	lfsFilter = []setting{{"clean", "git-lfs clean -- %f"}, {"smudge", "git-lfs smudge -- %f"}, {"process", "git-lfs filter-process"}, {"required", "true"}}
)

// fillLFS replaces a clone's LFS pointers with their content.
func (f filler) fillLFS(ctx context.Context, cl *clone, from upstream) (err error) {
	g := f.git(cl)
	if cl.LFS, err = listPointers(ctx, g); err != nil || len(cl.LFS) == 0 {
		return err
	}
	names := slices.Sorted(maps.Keys(cl.LFS))
	if _, err := exec.LookPath("git-lfs"); err != nil {
		return fmt.Errorf("%.200q is in Git LFS, and git-lfs is not on this node's PATH: install it on every node that executes runs", names[0])
	}
	r := f.borrow(f.mirrors, from.mirror)
	if err := f.ensureLFS(ctx, g, r, from, cl.LFS); err != nil {
		return err
	}
	// Git does not write a file that it believes to be up to date.
	for _, name := range names {
		if err := os.Remove(filepath.Join(g.workTree, name)); err != nil {
			return err
		}
	}
	if err := g.addConfig(section("filter", "lfs", lfsFilter...)); err != nil {
		return err
	}
	g.config, g.stdin = r.lfsConfig(), strings.NewReader(strings.Join(names, "\x00"))
	_, err = g.run(ctx, "checkout-index", "--index", "-z", "--stdin")
	return err
}

// lfsConfig overrides the settings, in .lfsconfig or on the machine, with which
// git-lfs would leave pointers in place or keep its objects elsewhere.
func (r *mirror) lfsConfig() []setting {
	return []setting{
		{"lfs.storage", filepath.Join(r.dir, "lfs")},
		{"lfs.fetchinclude", ""},
		{"lfs.fetchexclude", ""},
		{"lfs.fetchrecentalways", "false"},
		{"lfs.skipdownloaderrors", "false"},
	}
}

// listPointers returns the object id of each file that git-lfs would replace.
func listPointers(ctx context.Context, g git) (map[string]string, error) {
	// The index has every name in full, so most repositories need no process here.
	index, err := os.ReadFile(filepath.Join(g.dir, "index"))
	if err != nil || !bytes.Contains(index, []byte(".gitattributes\x00")) {
		return nil, err
	}
	out, err := g.run(ctx, "ls-files", "-z", "--", ":(attr:filter=lfs)")
	if err != nil {
		return nil, err
	}
	pointers := map[string]string{}
	for _, name := range records(out) {
		path := filepath.Join(g.workTree, name)
		if st, err := stampOf(path); err != nil {
			return nil, err
		} else if !st.Mode.IsRegular() || st.Size > maxPointerSize {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if match := pointerPattern.FindSubmatch(content); match != nil {
			pointers[name] = string(match[1])
		}
	}
	return pointers, nil
}

// ensureLFS fetches the objects that the mirror lacks. g is the clone that needs them.
func (f filler) ensureLFS(ctx context.Context, g git, r *mirror, from upstream, pointers map[string]string) error {
	lacking := maps.Clone(pointers)
	complete := func() bool {
		maps.DeleteFunc(lacking, func(_, oid string) bool { return r.hasLFS(oid) })
		return len(lacking) == 0
	}
	if complete() {
		return nil
	}
	if err := r.lock(ctx); err != nil {
		return err
	}
	defer r.unlock()
	if complete() {
		return nil
	}
	for _, oid := range lacking { // git-lfs would not replace a damaged one
		if err := disk.RemoveAll(r.lfsPath(oid)); err != nil {
			return err
		}
	}
	from, endpoint, err := f.lfsServer(ctx, g, from)
	if err != nil {
		return err
	}
	commit, err := g.run(ctx, "rev-parse", "HEAD")
	if err != nil {
		return err
	}
	// git-lfs also asks for files that only look like pointers, so it may fail and
	// yet have fetched all that is needed.
	if err = r.fetchLFSLocked(ctx, from.remote, endpoint, strings.TrimSpace(commit)); complete() {
		return nil
	}
	if err == nil {
		err = errors.New("the server did not send it")
	}
	return fmt.Errorf("fetch %.200q from Git LFS: %w", slices.Min(slices.Collect(maps.Keys(lacking))), from.explain(err))
}

// lfsServer returns the server that has a clone's objects. An empty endpoint leaves
// it to git-lfs to derive one. If .lfsconfig names any server but the repository's
// own, that server gets no credential.
func (f filler) lfsServer(ctx context.Context, g git, from upstream) (_ upstream, endpoint string, err error) {
	if from.trusted {
		endpoint = from.remote.URL + "/info/lfs"
	}
	if !exists(filepath.Join(g.workTree, ".lfsconfig")) {
		return from, endpoint, nil
	}
	settings, err := g.committedConfig(ctx, ".lfsconfig")
	var named string
	for _, key := range []string{"remote.origin.lfsurl", "lfs.url"} {
		for _, s := range settings {
			if s.key == key {
				named = s.value
			}
		}
	}
	if named == "" {
		return from, endpoint, err
	}
	u, err := parseGitURL(strings.TrimSuffix(strings.TrimSuffix(named, "/"), "/info/lfs"))
	if err != nil {
		return from, "", fmt.Errorf(".lfsconfig: %w", err)
	}
	if repo, ok := f.top.repoAt(u); ok && strings.EqualFold(repo.Name, from.repo.Name) {
		return from, endpoint, nil
	}
	return upstream{remote: forge.Remote{URL: named}}, named, nil
}

// fetchLFSLocked runs in the mirror, where git-lfs sees no .lfsconfig.
func (r *mirror) fetchLFSLocked(ctx context.Context, remote forge.Remote, endpoint, commit string) error {
	// After an error git-lfs logs its environment, which has the credential. A file
	// in the place of its log directory makes it print the log instead.
	if err := writeGitDir(r.dir, map[string]string{"lfs/logs": ""}); err != nil {
		return err
	}
	g := git{dir: r.dir, config: append(r.lfsConfig(), setting{"remote.origin.url", remote.URL}, setting{"lfs.transfer.maxretries", "2"})}
	if endpoint != "" {
		g.config = append(g.config, setting{"lfs.url", endpoint})
	}
	// Only the request for the list of downloads gets the credential. The server's
	// answer says what each download needs.
	_, err := g.runOnline(ctx, remote, endpoint+"/objects/batch", lfsFailures, "lfs", "fetch", "origin", commit)
	return err
}

// lfsLogStart begins the log that git-lfs prints. It is of no use in a comment.
const lfsLogStart = "Unable to log panic"

// lfsFailures are the messages of git-lfs for failures that a retry may mend.
var lfsFailures = []fetchFailure{
	{regexp.MustCompile(`(?i)authentication required|authorization error|credentials for .* not found`), errDenied, false},
	{regexp.MustCompile(`(?i)fatal error|server error|rate limit|HTTP (5\d\d|408|429)|dial tcp|timeout|connection reset|EOF`), ErrUnreachable, false},
}

func (r *mirror) lfsPath(oid string) string {
	return filepath.Join(r.dir, lfsObjects, oid[:2], oid[2:4], oid)
}

// hasLFS reports whether the mirror has an object, and marks it as used. It reads
// the content, since git-lfs trusts any file of the right size.
func (r *mirror) hasLFS(oid string) bool {
	path := r.lfsPath(oid)
	if touch(path) != nil {
		return false
	}
	sum, err := file{path: path, stamp: stamp{Mode: 0o400}}.checksum()
	return err == nil && hex.EncodeToString(sum[:]) == oid
}

// trimLFSLocked removes the objects and partial downloads that were last used
// before a time.
func (r *mirror) trimLFSLocked(before time.Time) error {
	return ignoreMissing(filepath.WalkDir(filepath.Join(r.dir, "lfs"), func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		if info, err := d.Info(); err != nil || !info.ModTime().Before(before) {
			return ignoreMissing(err)
		}
		return os.Remove(path)
	}))
}
