package harness

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
)

// Registry is a network mirror on loopback that serves the pinned providers as
// zips, to Terraform and OpenTofu alike, and counts the downloads. Providers
// are named by their type, such as "local".
type Registry struct {
	// Env makes Terraform and OpenTofu install from this mirror and no other.
	// Go reads SSL_CERT_FILE, by which they trust it, everywhere but on macOS.
	Env []string

	// Down makes every request fail.
	Down atomic.Bool

	dir string

	mu        sync.Mutex
	sizes     map[string]int64
	archives  map[string]func() (string, error)
	downloads map[string]int
	gate      chan struct{}
}

// StartRegistry starts a Registry.
func StartRegistry(t T) *Registry {
	t.Helper()
	provide(t, "providers")
	r := &Registry{dir: t.TempDir(), sizes: map[string]int64{}, archives: map[string]func() (string, error){}, downloads: map[string]int{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{host}/hashicorp/{name}/{file}", r.serve)
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	cert, config := filepath.Join(r.dir, "cert.pem"), filepath.Join(r.dir, "mirror.tfrc")
	check(t, errors.Join(
		os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o644),
		os.WriteFile(config, fmt.Appendf(nil, "disable_checkpoint = true\n\nprovider_installation {\n  network_mirror {\n    url = %q\n  }\n}\n", server.URL+"/"), 0o644),
	), "configure the registry")
	r.Env = []string{"TF_CLI_CONFIG_FILE=" + config, "SSL_CERT_FILE=" + cert}
	return r
}

// Pad grows a provider's executable to size bytes, with copies of itself, so
// that it still runs and compresses as a real one does. Call it before the provider is used.
func (r *Registry) Pad(name string, size int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.sizes[name] = size
}

// Downloads is how many downloads of a provider have begun.
func (r *Registry) Downloads(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.downloads[name]
}

// Hold makes downloads stall until release.
func (r *Registry) Hold(t T) (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	gate := make(chan struct{})
	r.gate, release = gate, sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

// Version is the one version that there is of a provider.
func (r *Registry) Version(name string) string {
	version, _, _ := pinnedProvider(name)
	return version
}

// ZipHash is a provider's zh checksum, as lock files give it.
func (r *Registry) ZipHash(t T, name string) string {
	t.Helper()
	path, err := r.archive(name)
	check(t, err, "pack %s", name)
	f, err := os.Open(path)
	check(t, err, "open %s", path)
	defer f.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	check(t, err, "read %s", path)
	return fmt.Sprintf("zh:%x", sum.Sum(nil))
}

func pinnedProvider(name string) (version, platform, executable string) {
	found, _ := filepath.Glob(filepath.Join(Root(), ".tools", "providers", "registry.terraform.io", "hashicorp", name, "*", "*", "terraform-provider-*"))
	if len(found) == 0 {
		return "", "", ""
	}
	dir := filepath.Dir(found[0])
	return filepath.Base(filepath.Dir(dir)), filepath.Base(dir), found[0]
}

func (r *Registry) serve(w http.ResponseWriter, req *http.Request) {
	name, file := req.PathValue("name"), req.PathValue("file")
	version, platform, _ := pinnedProvider(name)
	type object = map[string]any
	if strings.HasSuffix(file, ".json") {
		w.Header().Set("Content-Type", "application/json")
	}
	switch {
	case version == "" || r.Down.Load():
		http.NotFound(w, req)
	case file == "index.json":
		_ = json.NewEncoder(w).Encode(object{"versions": object{version: object{}}})
	case file == version+".json":
		_ = json.NewEncoder(w).Encode(object{"archives": object{platform: object{"url": "package.zip"}}})
	case file == "package.zip":
		r.download(w, req, name)
	default:
		http.NotFound(w, req)
	}
}

func (r *Registry) download(w http.ResponseWriter, req *http.Request, name string) {
	r.mu.Lock()
	if req.Method == http.MethodGet {
		r.downloads[name]++
	}
	gate := r.gate
	r.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-req.Context().Done():
			return
		}
	}
	path, err := r.archive(name)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	http.ServeFile(w, req, path)
}

// archive returns the path of a provider's zip, which it makes once.
func (r *Registry) archive(name string) (string, error) {
	r.mu.Lock()
	if r.archives[name] == nil {
		path, size := filepath.Join(r.dir, name+".zip"), r.sizes[name]
		r.archives[name] = sync.OnceValues(func() (string, error) { return path, packProvider(path, name, size) })
	}
	pack := r.archives[name]
	r.mu.Unlock()
	return pack()
}

// packProvider does not compress, which would take longer than most tests.
func packProvider(path, name string, size int64) error {
	_, _, executable := pinnedProvider(name)
	content, err := os.ReadFile(executable)
	if err != nil {
		return err
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	archive := zip.NewWriter(f)
	header := &zip.FileHeader{Name: filepath.Base(executable)}
	header.SetMode(0o755)
	member, err := archive.CreateHeader(header)
	for left := max(size, int64(len(content))); left > 0 && err == nil; left -= int64(len(content)) {
		_, err = member.Write(content[:min(left, int64(len(content)))])
	}
	return errors.Join(err, archive.Close(), f.Close())
}
