package checkout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// StateFile is Terraform state that a run left in its checkout.
type StateFile struct {
	// Path is relative to the checkout.
	Path string
	Blob fsm.BlobID
}

// StoreStateFiles stores the state files that are new since Mark, or whose content has
// changed. If the baseline is lost, that is all of them. With an error it still
// returns those that it stored, and the checkout should be kept.
func (c *Checkout) StoreStateFiles(ctx context.Context, blobs Blobs) ([]StateFile, error) {
	if !exists(c.Path()) {
		return nil, nil
	}
	base, _ := c.baseline()
	var saved []StateFile
	err := c.walk(ctx, func(f file) error {
		if !f.isState() && (base.Files[f.name] == f.stamp || !f.holdsState()) {
			return nil
		}
		if before, ok := base.States[f.name]; ok {
			if now, err := f.checksum(); err == nil && now == before {
				return nil
			}
		}
		id, err := f.store(ctx, blobs)
		if err == nil {
			saved = append(saved, StateFile{Path: f.name, Blob: id})
		}
		return err
	})
	if err != nil {
		return saved, fmt.Errorf("store the state files of %s: %w", c.Path(), err)
	}
	return saved, nil
}

// isState recognizes a state file by its name. It skips
// .terraform/terraform.tfstate, which holds the backend's settings and no
// resources.
func (f file) isState() bool {
	return f.Mode.IsRegular() && f.Size > 0 && path.Ext(f.name) == ".tfstate" &&
		!strings.HasSuffix("/"+f.name, "/.terraform/terraform.tfstate")
}

// holdsState recognizes a state file by its first bytes, since a local
// backend's path can be anything.
func (f file) holdsState() bool {
	if !f.Mode.IsRegular() || path.Ext(f.name) == ".tfstate" || path.Ext(f.name) == ".backup" {
		return false
	}
	r, err := f.open()
	if err != nil {
		return false
	}
	defer func() { _ = r.Close() }()
	start := make([]byte, 512)
	n, _ := io.ReadFull(r, start)
	return stateStart.Match(start[:n])
}

// stateStart also matches the state that OpenTofu encrypts.
var stateStart = regexp.MustCompile(`^\s*\{[^{]*"serial":\s*\d+,\s*"lineage":\s*"`)

type checksum [sha256.Size]byte

func (f file) checksum() (checksum, error) {
	h := sha256.New()
	err := f.read(func() error {
		r, err := f.open()
		if err != nil {
			return err
		}
		_, err = io.Copy(h, r)
		return errors.Join(err, r.Close())
	})
	return checksum(h.Sum(nil)), err
}
