package workflow

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"runtime"
	"strings"
	"time"

	"github.com/hashicorp/go-version"
	hcproduct "github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"
	"github.com/opentofu/tofudl"
)

// verify checks the archive against its checksum, and the checksums against
// their signature if the program has one. It may write to tmp, which must be empty.
func (r *release) verify(ctx context.Context, tmp string) error {
	// hc-install refuses a wrong checksum too, but calls it a missing file.
	if err := r.verifyChecksum(); err != nil || r.program == conftest {
		return err
	}
	var err error
	if r.program == "terraform" {
		err = r.verifyTerraform(ctx, tmp)
	} else {
		err = r.verifyTofu()
	}
	if err != nil {
		return fmt.Errorf("verify with %s: %w", r.signature.name, err)
	}
	return nil
}

func (r *release) verifyChecksum() error {
	for line := range strings.Lines(string(r.sums.data)) {
		if words := strings.Fields(line); len(words) == 2 && strings.TrimPrefix(words[1], "*") == r.archive.name {
			if got := fmt.Sprintf("%x", sha256.Sum256(r.archive.data)); !strings.EqualFold(got, words[0]) {
				return fmt.Errorf("%s has checksum %s, but the release says %.64s", r.archive.name, got, words[0])
			}
			return nil
		}
	}
	return fmt.Errorf("%s has no checksum for %s", r.sums.name, r.archive.name)
}

// verifyTofu uses only tofudl's verifier. Its downloader wants the tar.gz where
// mirrors have the zip, and calls a failed transfer a wrong checksum.
func (r *release) verifyTofu() error {
	// Without a client, tofudl would change the TLS settings of http.DefaultTransport.
	verifier, err := tofudl.New(tofudl.ConfigGPGKey(r.publicKey), tofudl.ConfigHTTPClient(http.DefaultClient))
	if err != nil {
		return err
	}
	return verifier.VerifyArtifact(r.archive.name, r.archive.data, r.sums.data, r.signature.data)
}

// verifyTerraform has hc-install install the files that are already downloaded,
// since it exports neither its verifier nor HashiCorp's key. What it unpacks is
// not used: version 0.10.0 drops write errors, so a full disk would leave half a program.
func (r *release) verifyTerraform(ctx context.Context, tmp string) error {
	v, err := version.NewVersion(r.version)
	if err != nil {
		return err
	}
	// hc-install starts from an index of the release, which mirrors need not have.
	// It picks a signature by its name, and accepts this name for any key.
	signature := r.sums.name + ".sig"
	index, err := json.Marshal(map[string]any{
		"name": r.program, "version": r.version, "shasums": r.sums.name, "shasums_signature": signature,
		"builds": []map[string]string{{"os": runtime.GOOS, "arch": runtime.GOARCH, "filename": r.archive.name, "url": r.archive.name}},
	})
	if err != nil {
		return err
	}
	files := memoryTransport{"index.json": index, r.sums.name: r.sums.data, signature: r.signature.data, r.archive.name: r.archive.data}
	installer := releases.ExactVersion{
		Product: hcproduct.Terraform, Version: v, InstallDir: tmp, Timeout: 10 * time.Minute,
		ArmoredPublicKey: r.publicKey, HTTPClient: &http.Client{Transport: files},
	}
	_, err = installer.Install(ctx)
	return err
}

// memoryTransport answers requests from files by their base name, with the exact
// content types and lengths that hc-install demands and many mirrors do not send.
type memoryTransport map[string][]byte

func (t memoryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	name := path.Base(request.URL.Path)
	data, ok := t[name]
	if !ok {
		return nil, fmt.Errorf("%s was not downloaded", name)
	}
	return &http.Response{
		StatusCode:    http.StatusOK,
		Header:        http.Header{"Content-Type": {"application/" + strings.TrimPrefix(path.Ext(name), ".")}},
		ContentLength: int64(len(data)),
		Body:          io.NopCloser(bytes.NewReader(data)),
	}, nil
}
