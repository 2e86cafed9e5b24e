package workflow

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/disk"
)

const (
	maxDownload = 256 << 20
	maxProgram  = 1 << 30
	// stallTimeout ends a transfer in which nothing arrives. A slow transfer
	// may continue.
	stallTimeout = time.Minute
)

// download installs a release in Dir atomically. If several callers want the
// same release, one fetches it and the others wait.
func (b *Binaries) download(ctx context.Context, p product, version string) error {
	name := p.program + version
	lock, err := b.lock(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if b.hasInstalled(name) {
		return nil
	}
	// The name is fixed, so that the next attempt removes what a crash left.
	tmp := b.file("." + name + ".tmp")
	if err := errors.Join(os.RemoveAll(tmp), os.Mkdir(tmp, 0o700)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(tmp) }()
	r, err := fetchRelease(ctx, p, version)
	if err == nil {
		err = r.verify(ctx, tmp)
	}
	if err == nil {
		err = r.unpack(filepath.Join(tmp, name))
	}
	if err != nil {
		return fmt.Errorf("download %s %s: %w", p.program, version, err)
	}
	if err := os.Rename(filepath.Join(tmp, name), b.file(name)); err != nil {
		return err
	}
	b.log().Info("downloaded a release", "program", p.program, "version", version)
	return disk.SyncDir(b.Dir)
}

// release is the downloaded files of one version of a program.
type release struct {
	program, version, publicKey string
	// signature is empty for conftest.
	sums, signature, archive releaseFile
}

type releaseFile struct {
	name string
	data []byte
}

func fetchRelease(ctx context.Context, p product, version string) (*release, error) {
	fill := strings.NewReplacer("{v}", version).Replace
	r := &release{program: p.program, version: version, publicKey: p.publicKey}
	r.sums.name, r.signature.name, r.archive.name = fill(p.sums), fill(p.signature), fill(p.archive)
	for _, file := range []*releaseFile{&r.sums, &r.signature, &r.archive} {
		if file.name == "" {
			continue
		}
		var err error
		if file.data, err = fetch(ctx, fill(p.folder)+file.name); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// unpack writes the program that is in the archive to a file, and syncs it.
func (r *release) unpack(to string) error {
	open := openInTarball
	if strings.HasSuffix(r.archive.name, ".zip") {
		open = openInZip
	}
	program, err := open(bytes.NewReader(r.archive.data), r.program)
	if err != nil {
		return fmt.Errorf("find %s in %s: %w", r.program, r.archive.name, err)
	}
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	n, err := io.Copy(f, io.LimitReader(program, maxProgram+1))
	if n > maxProgram {
		err = fmt.Errorf("it unpacks to more than %d MiB", maxProgram>>20)
	}
	return errors.Join(err, f.Sync(), f.Close())
}

func openInZip(archive *bytes.Reader, name string) (io.Reader, error) {
	r, err := zip.NewReader(archive, archive.Size())
	if err != nil {
		return nil, err
	}
	return r.Open(name)
}

func openInTarball(archive *bytes.Reader, name string) (io.Reader, error) {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return nil, err
	}
	for r := tar.NewReader(unzipped); ; {
		header, err := r.Next()
		if err != nil {
			return nil, err
		}
		if header.Typeflag == tar.TypeReg && path.Clean(header.Name) == name {
			return r, nil
		}
	}
}

// fetch returns the body of a URL. Its errors leave out a password in the URL,
// and wrap ErrUnreachable if a retry may succeed.
func fetch(ctx context.Context, url string) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("nothing arrived for %s", stallTimeout)) })
	defer stall.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil || request.URL.Host == "" {
		return nil, errors.New("the mirror's URL is not valid")
	}
	response, err := http.DefaultClient.Do(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer func() { _ = response.Body.Close() }()
	switch code := response.StatusCode; {
	case code >= 500, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return nil, fmt.Errorf("%w: %s answered %s", ErrUnreachable, request.URL.Redacted(), response.Status)
	case code != http.StatusOK:
		return nil, fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	}
	var body bytes.Buffer
	body.Grow(int(min(response.ContentLength, maxDownload)) + bytes.MinRead)
	if _, err := body.ReadFrom(io.LimitReader(progressReader{response.Body, stall}, maxDownload+1)); err != nil {
		return nil, fmt.Errorf("%w: read %s: %w", ErrUnreachable, request.URL.Redacted(), err)
	}
	if body.Len() > maxDownload {
		return nil, fmt.Errorf("%s is larger than %d MiB", request.URL.Redacted(), maxDownload>>20)
	}
	return body.Bytes(), nil
}

// progressReader restarts the stall timer at each read.
type progressReader struct {
	body  io.Reader
	stall *time.Timer
}

func (r progressReader) Read(p []byte) (int, error) {
	r.stall.Reset(stallTimeout)
	return r.body.Read(p)
}
