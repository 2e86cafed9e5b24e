package checkout

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/atoll/atoll/fsm"
)

// Blobs stores content by its hash. It must allow overlapping calls: a Put
// waits for its reader while PutFile runs, and one blob is opened while another
// is being read.
type Blobs interface {
	Put(ctx context.Context, r io.Reader) (fsm.BlobID, error)
	PutFile(ctx context.Context, path string) (fsm.BlobID, error)
	// Open returns a reader that fails at the end of the blob if the blob is
	// corrupt.
	Open(ctx context.Context, id fsm.BlobID) (io.ReadCloser, error)
}

// Capture stores everything in which the checkout differs from its Mark.
func (c *Checkout) Capture(ctx context.Context, blobs Blobs) (fsm.Bundle, error) {
	return c.captureWith(ctx, blobs, nil)
}

// CaptureFinal is Capture for a checkout to which nothing more will be written. Its walk also serves to clean it for the next run.
func (c *Checkout) CaptureFinal(ctx context.Context, blobs Blobs) (fsm.Bundle, error) {
	if c.record == nil {
		return c.Capture(ctx, blobs)
	}
	found := &survey{pristine: c.record.pristine.Files}
	bundle, err := c.captureWith(ctx, blobs, found)
	if err == nil {
		c.record.final = found
	}
	return bundle, err
}

func (c *Checkout) captureWith(ctx context.Context, blobs Blobs, found *survey) (_ fsm.Bundle, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("capture bundle: %w", err)
		}
	}()
	base, err := c.baseline()
	if err != nil {
		return fsm.Bundle{}, err
	}
	inGit, goneInGit, err := c.gitChanges(ctx, base)
	if err != nil {
		return fsm.Bundle{}, err
	}
	// A dry run refuses a bundle that is too large before any of it is stored.
	var spent budget
	spend := func(ch change, _ file) error { return spent.spend(ch) }
	// changed has the directories above each change too, and sizes is for choosePackRoots.
	changed, sizes := map[string]bool{}, map[string]int64{}
	gone, err := c.compare(ctx, base, nil, found, func(ch change, f file) error {
		for name := ch.name; name != "." && !changed[name]; name = path.Dir(name) {
			changed[name], sizes[path.Dir(name)] = true, sizes[path.Dir(name)]
		}
		if ch.size < partSize {
			sizes[path.Dir(ch.name)] += ch.size
		}
		return spend(ch, f)
	})
	for _, name := range slices.Concat(gone, goneInGit) {
		err = cmp.Or(err, spent.spend(change{kind: remove, name: name}))
	}
	if err = cmp.Or(err, emitAll(inGit, spend)); err != nil {
		return fsm.Bundle{}, err
	}
	packs := &packer{tempDir: c.dir.dir(), blobs: blobs}
	defer packs.close()
	if base.Packs {
		packs.roots = choosePackRoots(sizes)
	}
	sections := []changes{{gone, packs, func(emit func(change, file) error) error {
		_, err := c.compare(ctx, base, changed, nil, emit)
		return err
	}}}
	if len(inGit)+len(goneInGit) > 0 {
		sections = append(sections, changes{goneInGit, &packer{}, func(emit func(change, file) error) error { return emitAll(inGit, emit) }})
	}

	var (
		bundle fsm.Bundle
		writer errgroup.Group
	)
	r, w := io.Pipe()
	writer.Go(func() (err error) {
		bundle.Parts, err = writeManifest(ctx, w, sections, blobs)
		_ = w.CloseWithError(err)
		return err
	})
	manifest, err := blobs.Put(ctx, r)
	_ = r.CloseWithError(err)
	if writeErr := writer.Wait(); writeErr != nil {
		return fsm.Bundle{}, writeErr
	}
	bundle.Manifest = manifest
	return bundle, err
}

// changes is what goes into one archive of a manifest.
type changes struct {
	gone  []string
	packs *packer
	each  func(emit func(change, file) error) error
}

func emitAll(files []file, emit func(change, file) error) error {
	for _, f := range files {
		ch, err := f.change()
		if err != nil {
			return err
		}
		if err := emit(ch, f); err != nil {
			return err
		}
	}
	return nil
}

// writeManifest stores the large files as it meets them, and returns their ids.
func writeManifest(ctx context.Context, w io.Writer, sections []changes, blobs Blobs) ([]fsm.BlobID, error) {
	buffer := bufio.NewWriterSize(w, 64<<10)
	parts := map[fsm.BlobID]bool{}
	for i, s := range sections {
		archive := tar.NewWriter(buffer)
		if i == 0 {
			format := 1
			if slices.Contains(slices.Collect(maps.Values(s.packs.roots)), true) {
				format = manifestFormat
			}
			if err := archive.WriteHeader(formatHeader(format)); err != nil {
				return nil, err
			}
		}
		if err := s.write(ctx, archive, blobs, parts); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(parts)), buffer.Flush()
}

func (s changes) write(ctx context.Context, archive *tar.Writer, blobs Blobs, parts map[fsm.BlobID]bool) error {
	// Removals go first. On a file system that ignores case, a later removal
	// could undo a rename.
	for _, name := range s.gone {
		if err := archive.WriteHeader(change{kind: remove, name: name}.header()); err != nil {
			return err
		}
	}
	storePacksOutside := func(name string) error {
		entries, err := s.packs.storeOutside(ctx, name)
		for _, entry := range entries {
			parts[entry.part], err = true, cmp.Or(err, archive.WriteHeader(entry.header()))
		}
		return err
	}
	err := s.each(func(ch change, f file) error {
		to, dir := archive, s.packs.roots.of(ch.name)
		err := storePacksOutside(ch.name)
		switch {
		case err != nil:
		case ch.size >= partSize:
			ch.part, err = f.store(ctx, blobs)
			parts[ch.part] = true
		case dir != "" && ch.name != dir+"/"+gitDirName: // a pack's names are checked like the manifest's
			ch.name = ch.name[len(dir)+1:]
			to, err = s.packs.archiveFor(dir)
		}
		if err == nil {
			err = to.WriteHeader(ch.header())
		}
		if err != nil || ch.kind != putFile || ch.part != "" {
			return err
		}
		return f.read(func() error { return f.copyTo(to) })
	})
	if err == nil {
		err = storePacksOutside("")
	}
	if err != nil {
		return err
	}
	return archive.Close()
}

func (f file) store(ctx context.Context, blobs Blobs) (id fsm.BlobID, err error) {
	err = f.read(func() error {
		r, err := f.open()
		if err != nil {
			return err
		}
		id, err = blobs.PutFile(ctx, f.pathOf(r))
		return errors.Join(err, r.Close())
	})
	if err != nil {
		return "", fmt.Errorf("store %q: %w", f.name, err)
	}
	return id, nil
}

func (f file) copyTo(w io.Writer) error {
	r, err := f.open()
	if err != nil {
		return err
	}
	n, err := io.Copy(w, r)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != f.Size {
		err = fmt.Errorf("%q changed while it was being read", f.name)
	}
	return errors.Join(err, r.Close())
}
