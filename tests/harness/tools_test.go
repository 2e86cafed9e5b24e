package harness_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/atoll/atoll/tests/harness"
)

// makers stands in for every maker's releases. Its programs print their name
// and version.
type makers struct {
	checksum func(content []byte) string
	requests atomic.Int32
}

func trueChecksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

var releasePath = regexp.MustCompile(`/([a-z-]+)/(?:releases/download/v)?([\d.]+)/[^/]+$`)

func (m *makers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.requests.Add(1)
	match := releasePath.FindStringSubmatch(r.URL.Path)
	if match == nil {
		http.NotFound(w, r)
		return
	}
	file, content, sums := release(strings.TrimPrefix(match[1], "open"), match[2])
	switch path.Base(r.URL.Path) {
	case file:
		_, _ = w.Write(content)
	case sums:
		fmt.Fprintf(w, "%064d  %s.sig\n%s  %s\n", 0, file, m.checksum(content), file)
	default:
		http.NotFound(w, r)
	}
}

func program(name, version string) []byte {
	return fmt.Appendf(nil, "#!/bin/sh\necho %s v%s\n", name, version)
}

// release names and packs a program as its maker does.
func release(name, version string) (file string, content []byte, sums string) {
	switch name {
	case "gitea":
		file = fmt.Sprintf("gitea-%s-%s-%s", version, strings.Replace(runtime.GOOS, "darwin", "darwin-10.12", 1), runtime.GOARCH)
		return file, program(name, version), file + ".sha256"
	case "golangci-lint":
		dir := fmt.Sprintf("%s-%s-%s-%s", name, version, runtime.GOOS, runtime.GOARCH)
		return dir + ".tar.gz", tarball(dir+"/"+name, program(name, version)), name + "-" + version + "-checksums.txt"
	case "conftest":
		platform := strings.NewReplacer("linux", "Linux", "darwin", "Darwin", "amd64", "x86_64").Replace(runtime.GOOS + "_" + runtime.GOARCH)
		return name + "_" + version + "_" + platform + ".tar.gz", tarball(name, program(name, version)), "checksums.txt"
	case "terragrunt":
		return name + "_" + runtime.GOOS + "_" + runtime.GOARCH, program(name, version), "SHA256SUMS"
	default:
		member := name
		if strings.HasPrefix(name, "terraform-provider-") {
			member += "_v" + version + "_x5"
		}
		var packed bytes.Buffer
		archive := zip.NewWriter(&packed)
		_ = archive.AddFS(fstest.MapFS{member: {Data: program(name, version), Mode: 0o755}, "LICENSE.txt": {Mode: 0o644}})
		archive.Close()
		prefix := name + "_" + version + "_"
		return prefix + runtime.GOOS + "_" + runtime.GOARCH + ".zip", packed.Bytes(), prefix + "SHA256SUMS"
	}
}

func tarball(member string, content []byte) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	_ = archive.WriteHeader(&tar.Header{Name: member, Mode: 0o755, Size: int64(len(content))})
	_, _ = archive.Write(content)
	archive.Close()
	compressed.Close()
	return packed.Bytes()
}

// machine is a copy of the script on a host that has neither conda nor any of the tools.
type machine struct{ root, bin, url string }

func newMachine(t *testing.T, m *makers) machine {
	t.Helper()
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	// The script must not mind where the repository is.
	host := machine{root: filepath.Join(t.TempDir(), "share", "my repo"), bin: t.TempDir(), url: server.URL}
	must(t, os.MkdirAll(filepath.Join(host.root, "tests"), 0o755))
	must(t, os.Symlink(filepath.Join(harness.Root(), "tests", "tools.sh"), filepath.Join(host.root, "tests", "tools.sh")))
	for name := range strings.FieldsSeq("awk bash chmod cp curl dirname find gzip ln mkdir mktemp mv rm sha256sum shasum tar tr uname unzip") {
		if found, err := exec.LookPath(name); err == nil {
			must(t, os.Symlink(found, filepath.Join(host.bin, name)))
		}
	}
	return host
}

func (m machine) provide(names ...string) (string, error) {
	cmd := exec.Command(filepath.Join(m.root, "tests", "tools.sh"), names...)
	cmd.Env = []string{"PATH=" + m.bin, "TOOLS_GITEA_URL=" + m.url, "TOOLS_GITHUB_URL=" + m.url, "TOOLS_HASHICORP_URL=" + m.url}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (m machine) mustProvide(t *testing.T, names ...string) {
	t.Helper()
	if output, err := m.provide(names...); err != nil {
		t.Fatalf("tools.sh: %v\n%s", err, output)
	}
}

func (m machine) glob(pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(m.root, ".tools", pattern))
	return paths
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestToolsFromReleases(t *testing.T) {
	m := &makers{checksum: trueChecksum}
	host := newMachine(t, m)
	all := []string{"gitea", "tofu", "terraform", "terragrunt", "conftest", "golangci-lint", "providers"}
	host.mustProvide(t, all...)

	installed := append(host.glob("bin/*"), host.glob("providers/*/hashicorp/*/*/*/*")...)
	if len(installed) != 12 {
		t.Errorf("want 6 programs, and 3 providers for 2 hosts; got %q", installed)
	}
	for _, path := range installed {
		name, _, _ := strings.Cut(filepath.Base(path), "_")
		if output, err := exec.Command(path).Output(); !bytes.HasPrefix(output, []byte(name+" v")) {
			t.Errorf("%s printed %q: %v", path, output, err)
		}
	}

	m.requests.Store(0)
	host.mustProvide(t, all...)
	if n := m.requests.Load(); n != 0 {
		t.Errorf("a second run made %d requests", n)
	}
}

func TestToolsRefuseUnverifiedReleases(t *testing.T) {
	for want, checksum := range map[string]string{"has checksum": strings.Repeat("1", 64), "has no checksum": ""} {
		host := newMachine(t, &makers{checksum: func([]byte) string { return checksum }})
		if output, err := host.provide("tofu"); err == nil || !strings.Contains(output, want) {
			t.Errorf("tools.sh: %v\n%s\nwant a failure with %q", err, output, want)
		}
		if left := host.glob("*"); len(left) > 0 {
			t.Errorf("a failure left %q", left)
		}
	}
}

func TestToolsTakeOnlyThePinnedVersionFromPath(t *testing.T) {
	m := &makers{checksum: trueChecksum}
	host := newMachine(t, m)
	onPath, link := filepath.Join(host.bin, "tofu"), filepath.Join(host.root, ".tools", "bin", "tofu")
	must(t, os.WriteFile(onPath, program("tofu", "0.0.1"), 0o755))
	host.mustProvide(t, "tofu")
	if m.requests.Swap(0) == 0 {
		t.Fatal("another version was taken from PATH")
	}

	pinned, err := filepath.EvalSymlinks(link)
	must(t, err)
	must(t, os.Rename(pinned, onPath))
	host.mustProvide(t, "tofu")
	must(t, exec.Command(link).Run())
	if m.requests.Load() != 0 {
		t.Error("the pinned version was on PATH, and was downloaded")
	}
}

func TestTerraformRCServesProviders(t *testing.T) {
	t.Parallel()
	const module = `
resource "local_file" "a" { filename = "a" }
data "archive_file" "b" {}
`
	for _, name := range []string{"tofu", "terraform"} {
		cmd := exec.Command(harness.Tool(t, name), "init", "-no-color")
		cmd.Dir = t.TempDir()
		cmd.Env = []string{"HOME=" + cmd.Dir, "CHECKPOINT_DISABLE=1", "TF_CLI_CONFIG_FILE=" + harness.TerraformRC(t)}
		must(t, os.WriteFile(filepath.Join(cmd.Dir, "main.tf"), []byte(module), 0o644))
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s init: %v\n%s", name, err, output)
		}
	}
}
