package workflow_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/workflow"
)

func fakeProgram(name, version string) []byte {
	return fmt.Appendf(nil, "#!/bin/sh\necho '{\"terraform_version\": \"%s\"}' %s\n", version, name)
}

// mirror serves releases in the official layout. The test's PATH is its bin.
type mirror struct {
	*testing.T
	url, bin string
	key      *openpgp.Entity
	files    map[string][]byte
	requests atomic.Int32
	// fault, if set, answers in the place of the files.
	fault atomic.Pointer[http.HandlerFunc]
}

func startMirror(t *testing.T) *mirror {
	m := &mirror{T: t, bin: t.TempDir(), key: newKey(t), files: map[string][]byte{
		"/terraform/index.json": []byte(`{"name": "terraform", "versions": {"1.8.0": {"builds": []}, "1.9.2": {}, "1.10.0": {}, "1.11.0-rc1": {}}}`),
		"/tofu/api.json":        []byte(`{"versions": [{"id": "1.9.2", "files": []}, {"id": "1.8.0"}]}`),
	}}
	t.Setenv("PATH", m.bin)
	for _, v := range []string{"1.8.0", "1.9.2", "1.10.0"} {
		for name, folder := range map[string]string{"terraform": "/terraform/" + v, "tofu": "/tofu/v" + v} {
			var packed bytes.Buffer
			w := zip.NewWriter(&packed)
			must(t, errors.Join(w.AddFS(fstest.MapFS{"LICENSE": {}, name: {Data: fakeProgram(name, v)}}), w.Close()))
			m.publish(folder, name+"_"+v+"_"+runtime.GOOS+"_"+runtime.GOARCH+".zip", name+"_"+v+"_SHA256SUMS", packed.Bytes())
			m.sign(name, folder+"/"+name+"_"+v+"_SHA256SUMS", m.key)
		}
	}
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressed)
	must(t, errors.Join(w.AddFS(fstest.MapFS{"LICENSE": {}, "conftest": {Data: fakeProgram("conftest", "0.56.0")}}), w.Close(), compressed.Close()))
	for _, platform := range []string{"Linux_x86_64", "Linux_arm64", "Darwin_x86_64", "Darwin_arm64"} {
		m.publish("/conftest/v0.56.0", "conftest_0.56.0_"+platform+".tar.gz", "checksums.txt", packed.Bytes())
	}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.url = strings.Replace(server.URL, "//", "//user:hunter2@", 1)
	return m
}

func (m *mirror) publish(folder, file, sums string, content []byte) {
	m.files[folder+"/"+file] = content
	m.files[folder+"/"+sums] = fmt.Appendf(m.files[folder+"/"+sums], "%x  %s\n", sha256.Sum256(content), file)
}

var signatureSuffix = map[string]string{"terraform": ".72D7468F.sig", "tofu": ".gpgsig"}

func newKey(t *testing.T) *openpgp.Entity {
	key, err := openpgp.NewEntity("Test", "", "releases@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	must(t, err)
	return key
}

func (m *mirror) sign(program, sums string, key *openpgp.Entity) {
	var signature bytes.Buffer
	must(m.T, openpgp.DetachSign(&signature, key, bytes.NewReader(m.files[sums]), nil))
	m.files[sums+signatureSuffix[program]] = signature.Bytes()
}

func (m *mirror) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.requests.Add(1)
	if fault := m.fault.Load(); fault != nil {
		(*fault)(w, r)
	} else if _, password, _ := r.BasicAuth(); password != "hunter2" {
		w.WriteHeader(http.StatusUnauthorized)
	} else if content, ok := m.files[r.URL.Path]; ok {
		// Like a bucket behind a proxy, it gives no useful type and no length.
		w.Header().Set("Content-Type", "binary/octet-stream")
		w.(http.Flusher).Flush()
		_, _ = w.Write(content)
	} else {
		http.NotFound(w, r)
	}
}

func (m *mirror) answer(fault http.HandlerFunc) { m.fault.Store(&fault) }

func (m *mirror) node() *workflow.Binaries {
	var key strings.Builder
	w, err := armor.Encode(&key, openpgp.PublicKeyType, nil)
	must(m.T, err)
	must(m.T, errors.Join(m.key.Serialize(w), w.Close()))
	b := &workflow.Binaries{Dir: filepath.Join(m.TempDir(), "bin"), Download: true, DownloadURL: m.url + "/", ConftestURL: m.url + "/conftest"}
	b.TrustKey(key.String())
	return b
}

func (m *mirror) install(name, version string) {
	path := filepath.Join(m.bin, name)
	must(m.T, errors.Join(os.WriteFile(path+".new", fakeProgram(name, version), 0o755), os.Rename(path+".new", path)))
}

// expectProgram runs a program by the name under which steps know it.
func expectProgram(t *testing.T, b *workflow.Binaries, name, version string) {
	t.Helper()
	cmd := exec.Command("/bin/sh", "-c", name+version)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":" + b.Dir}
	if out, err := cmd.CombinedOutput(); !strings.Contains(string(out), version+`"} `+name) {
		t.Errorf("%s%s printed %q: %v", name, version, out, err)
	}
}

func module(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func requires(constraint string) string {
	return "# terraform {\nterraform {\n  backend \"x\" { required_version = \"0\" }\n  required_version = \"" + constraint + "\" # why\n}\n"
}

func TestSelect(t *testing.T) {
	m := startMirror(t)
	m.install("terraform", "1.5.7")
	b := m.node()
	type files = map[string]string
	for _, c := range []struct {
		workflow.Choice
		files files
		want  string
	}{
		{workflow.Choice{}, nil, "1.5.7"},
		{workflow.Choice{Default: "v1.8.0"}, nil, "1.8.0"},
		{workflow.Choice{Version: "1.10", Default: "1.8.0"}, files{"a.tf": requires("1.9.2")}, "1.10.0"},
		{workflow.Choice{Default: "1.8.0"}, files{"a.tf": "\uFEFFterraform { required_version = \"= 1.9.2\" }"}, "1.9.2"},
		{workflow.Choice{}, files{"a.tf": requires(">= 1.0"), "a.tofu": requires("1.8.0")}, "1.10.0"},
		{workflow.Choice{}, files{"a.tf.json": `{"terraform": [{"required_version": "~> 1.9.0"}]}`}, "1.9.2"},
		{workflow.Choice{}, files{"a.tf": requires("1.9.2"), "b.tf": requires("1.9.2")}, "1.5.7"},
		{workflow.Choice{}, files{"a.tf": requires("> 9")}, "1.5.7"},
		{workflow.Choice{}, files{"a.tf": requires("soon") + "x = " + strings.Repeat("[", 20_000)}, "1.5.7"},
		{workflow.Choice{Distribution: fsm.OpenTofu}, files{"a.tf": requires("1.8.0"), "a.tofu": requires(">= 1.0, < 2")}, "1.9.2"},
	} {
		program := "tofu"
		if c.Distribution == "" {
			c.Distribution, program = fsm.Terraform, "terraform"
		}
		c.Dir = module(t, c.files)
		got, err := b.Select(t.Context(), c.Choice)
		if err != nil || got.Tool.Version != c.want {
			t.Errorf("%+v %.200q: got %+v, %v; want %s", c.Choice, c.files, got, err, c.want)
		}
		expectProgram(t, b, program, c.want)
	}
	if _, err := b.Select(t.Context(), workflow.Choice{Distribution: fsm.OpenTofu, Dir: t.TempDir()}); !errors.Is(err, workflow.ErrNoBinary) {
		t.Errorf("with nothing to go by, got %v", err)
	}
	m.install("terraform", "1.6.0")
	if got, err := b.Find(t.Context(), fsm.Tool{Distribution: fsm.Terraform, Version: "1.5.7"}); err == nil {
		t.Errorf("after an upgrade, %s passes for the old version", got.Path)
	}
}

func TestDownloadsHappenOnce(t *testing.T) {
	m := startMirror(t)
	b, dir := m.node(), module(t, map[string]string{"a.tf": requires("~> 1.9.0")})
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			_, err1 := b.Select(t.Context(), workflow.Choice{Distribution: fsm.Terraform, Dir: dir})
			_, err2 := b.Find(t.Context(), fsm.Tool{Distribution: fsm.OpenTofu, Version: "1.9.2"})
			_, err3 := b.Conftest(t.Context(), "v0.56.0")
			if err := errors.Join(err1, err2, err3); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if n := m.requests.Load(); n != 9 {
		t.Errorf("one list and three releases took %d requests", n)
	}
	expectProgram(t, b, "terraform", "1.9.2")
	expectProgram(t, b, "tofu", "1.9.2")
	expectProgram(t, b, "conftest", "0.56.0")
	if _, err := b.Conftest(t.Context(), ""); !errors.Is(err, workflow.ErrNoBinary) {
		t.Errorf("without a version, got %v", err)
	}
}

func TestFailedDownloadLeavesNothing(t *testing.T) {
	platform := runtime.GOOS + "_" + runtime.GOARCH
	for program, folder := range map[string]string{"terraform": "/terraform/", "tofu": "/tofu/v"} {
		t.Run(program, func(t *testing.T) {
			m := startMirror(t)
			distribution, err := workflow.ParseDistribution(program)
			must(t, err)
			b, tool, intact := m.node(), fsm.Tool{Distribution: distribution, Version: "1.9.2"}, maps.Clone(m.files)
			prefix, older := folder+"1.9.2/"+program+"_1.9.2_", folder+"1.8.0/"+program+"_1.8.0_"
			archive, sums, signature := platform+".zip", "SHA256SUMS", "SHA256SUMS"+signatureSuffix[program]
			// expect checks the failure, and then repairs the mirror.
			expect := func(want string, retry bool) {
				t.Helper()
				_, err := b.Find(t.Context(), tool)
				left, _ := os.ReadDir(b.Dir)
				if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") || errors.Is(err, workflow.ErrUnreachable) != retry || len(left) != 1 {
					t.Errorf("got %v, want %s; it left %v, want only the lock", err, want, left)
				}
				t.Log(err)
				m.fault.Store(nil)
				m.files = maps.Clone(intact)
			}
			for _, file := range []string{archive, sums, signature} {
				delete(m.files, prefix+file)
				expect(prefix+file+" answered 404", false)
			}
			m.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) })
			expect("503", true)
			m.answer(func(w http.ResponseWriter, r *http.Request) {
				content := intact[r.URL.Path]
				if strings.HasSuffix(r.URL.Path, ".zip") {
					w.Header().Set("Content-Length", fmt.Sprint(len(content)+1))
				}
				_, _ = w.Write(content)
			})
			expect("EOF", true)

			m.files[prefix+archive] = m.files[older+archive]
			expect("has checksum", false)
			m.files[prefix+archive] = m.files[older+archive]
			m.files[prefix+sums] = bytes.ReplaceAll(m.files[older+sums], []byte("1.8.0"), []byte("1.9.2"))
			expect("signature", false)
			m.sign(program, prefix+sums, newKey(t))
			expect("signature", false)
			m.files[prefix+signature] = nil
			expect("signature", false)
			for _, file := range []string{archive, sums, signature} { // another release, properly signed
				m.files[prefix+file] = m.files[older+file]
			}
			expect("has no checksum", false)

			b.TrustKey("") // the vendor's key
			expect("signature", false)

			b = m.node()
			_, err = b.Find(t.Context(), tool)
			must(t, err)
			expectProgram(t, b, program, "1.9.2")
		})
	}
}

func TestConftestNeedsItsChecksum(t *testing.T) {
	m := startMirror(t)
	b, sums := m.node(), "/conftest/v0.56.0/checksums.txt"
	for path, content := range m.files {
		if strings.HasSuffix(path, ".tar.gz") {
			m.files[path] = append(bytes.Clone(content), 0)
		}
	}
	for want, content := range map[string][]byte{"has checksum": m.files[sums], "has no checksum": []byte("<html>")} {
		m.files[sums] = content
		_, err := b.Conftest(t.Context(), "0.56.0")
		if left, _ := os.ReadDir(b.Dir); !strings.Contains(fmt.Sprint(err), want) || len(left) != 1 {
			t.Errorf("got %v, want %s; it left %v, want only the lock", err, want, left)
		}
	}
}

func TestSelectWithoutTheList(t *testing.T) {
	m := startMirror(t)
	m.answer(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	m.install("terraform", "1.5.7")
	m.install("terraform1.8.0", "1.8.0")
	b := m.node()
	choose := func(constraint string) (workflow.Binary, error) {
		return b.Select(t.Context(), workflow.Choice{Distribution: fsm.Terraform, Dir: module(t, map[string]string{"a.tf": requires(constraint)})})
	}
	for _, b.Download = range []bool{false, true} {
		for constraint, want := range map[string]string{">= 1.0": "1.5.7", ">= 1.6": "1.8.0"} {
			if got, err := choose(constraint); err != nil || got.Tool.Version != want {
				t.Errorf("%s: got %+v, %v", constraint, got, err)
			}
		}
	}
	if n := m.requests.Load(); n != 1 {
		t.Errorf("the list was asked for %d times", n)
	}
	if _, err := choose(">= 1.9"); !errors.Is(err, workflow.ErrUnreachable) {
		t.Errorf("with nothing that fits, got %v", err)
	}
}
