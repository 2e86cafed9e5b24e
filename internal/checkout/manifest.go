package checkout

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// A manifest is a tar archive of changes, to be made in order. It opens with a
// global header that gives its format. An entry with the record paxDelete or
// paxPart has no content: its file is gone, or is a blob of its own.
//
// A second archive may follow, with the changes in .git. It needs no new format:
// builds that do not know it skip whatever follows the first archive.
//
// Format 2 adds entries with the record paxPack, each of which stands for the changes in a
// pack, below the entry's directory. A manifest without any is written in format 1.
const (
	manifestFormat = 2

	paxFormat = "ATOLL.format"
	paxDelete = "ATOLL.delete"
	paxPart   = "ATOLL.part"
	paxPack   = "ATOLL.pack"
	paxSize   = "ATOLL.size"

	partSize      = 1 << 20
	maxBundleSize = 4 << 30
)

// errTooLarge means that a bundle's files come to more than the limit.
var errTooLarge = errors.New("the files that the run left exceed the limit of 4 GiB")

var blobPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

type changeKind int

const (
	putFile changeKind = iota
	putDir
	putLink
	putPack
	remove
)

// change is one entry of a manifest.
type change struct {
	kind   changeKind
	name   string
	perm   fs.FileMode
	size   int64      // of a file
	part   fsm.BlobID // of a pack, or of a file whose content is not inline
	target string     // of a link
}

// budget counts how much of maxBundleSize has been used.
type budget int64

// spend counts a change's header as well as its content, which also limits the
// number of entries.
func (b *budget) spend(c change) error {
	const perEntry = 512
	*b += budget(perEntry + len(c.name) + len(c.target))
	if c.size > maxBundleSize-int64(*b) {
		return fmt.Errorf("%q: %w", c.name, errTooLarge)
	}
	*b += budget(c.size)
	return nil
}

func formatHeader(format int) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{paxFormat: strconv.Itoa(format)}}
}

func (c change) header() *tar.Header {
	h := &tar.Header{Format: tar.FormatPAX, Typeflag: tar.TypeReg, Name: c.name, Mode: int64(c.perm)}
	switch {
	case c.kind == putDir:
		h.Typeflag = tar.TypeDir
	case c.kind == putLink:
		h.Typeflag, h.Linkname = tar.TypeSymlink, c.target
	case c.kind == remove:
		h.PAXRecords = map[string]string{paxDelete: "1"}
	case c.kind == putPack:
		h.PAXRecords = map[string]string{paxPack: string(c.part)}
	case c.part != "":
		h.PAXRecords = map[string]string{paxPart: string(c.part), paxSize: strconv.FormatInt(c.size, 10)}
	default:
		h.Size = c.size
	}
	return h
}

func parseChange(h *tar.Header, inGit bool) (change, error) {
	c := change{name: h.Name, perm: fs.FileMode(h.Mode & 0o777)}
	top, _, _ := strings.Cut(c.name, "/")
	if !filepath.IsLocal(c.name) || c.name != path.Clean(c.name) || top == "." || (top == gitDirName) != inGit {
		return change{}, errors.New("not a path in the work tree")
	}
	switch {
	case h.Typeflag == tar.TypeDir:
		c.kind = putDir
	case h.Typeflag == tar.TypeSymlink:
		c.kind, c.target = putLink, h.Linkname
	case h.Typeflag != tar.TypeReg:
		return change{}, fmt.Errorf("unknown type %q", h.Typeflag)
	case h.PAXRecords[paxDelete] != "":
		c.kind = remove
	case h.PAXRecords[paxPack] != "":
		if c.kind, c.part = putPack, fsm.BlobID(h.PAXRecords[paxPack]); !blobPattern.MatchString(string(c.part)) {
			return change{}, errors.New("malformed reference to a pack")
		}
	case h.PAXRecords[paxPart] != "":
		size, err := strconv.ParseInt(h.PAXRecords[paxSize], 10, 64)
		if err != nil || size < 0 || !blobPattern.MatchString(h.PAXRecords[paxPart]) {
			return change{}, errors.New("malformed reference to a part")
		}
		c.size, c.part = size, fsm.BlobID(h.PAXRecords[paxPart])
	default:
		c.size = h.Size
	}
	return c, nil
}

// readManifest calls apply with each change and its inline content. It trusts
// nothing: apply sees only clean names within the checkout, up to the limit.
func readManifest(r io.Reader, open func(fsm.BlobID) (io.ReadCloser, error), apply func(change, io.Reader) error) error {
	archive := tar.NewReader(r)
	if err := readFormat(archive); err != nil {
		return err
	}
	var spent budget
	err := readChanges(archive, false, &spent, func(c change, content io.Reader) error {
		if c.kind != putPack {
			return apply(c, content)
		}
		pack, err := open(c.part)
		if err != nil {
			return err
		}
		defer pack.Close()
		return readPack(pack, c.name, &spent, apply)
	})
	if err == nil {
		err = readChanges(tar.NewReader(r), true, &spent, apply)
	}
	if err == nil { // a corrupt blob returns its error only when it is read to the end
		_, err = io.Copy(io.Discard, r)
	}
	return err
}

func readPack(r io.Reader, dir string, spent *budget, apply func(change, io.Reader) error) error {
	err := readChanges(tar.NewReader(r), false, spent, func(c change, content io.Reader) error {
		c.name = path.Join(dir, c.name)
		return apply(c, content)
	})
	if err == nil {
		_, err = io.Copy(io.Discard, r)
	}
	return err
}

func readChanges(archive *tar.Reader, inGit bool, spent *budget, apply func(change, io.Reader) error) error {
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("read manifest: %w", err)
		}
		c, err := parseChange(h, inGit)
		if err != nil {
			return fmt.Errorf("manifest entry %q: %w", h.Name, err)
		}
		if err := spent.spend(c); err != nil {
			return err
		}
		if err := apply(c, archive); err != nil {
			return fmt.Errorf("%q: %w", c.name, err)
		}
	}
}

func readFormat(archive *tar.Reader) error {
	h, err := archive.Next()
	if err != nil {
		return fmt.Errorf("read manifest: %w", err)
	}
	format, err := strconv.Atoi(h.PAXRecords[paxFormat])
	switch {
	case h.Typeflag != tar.TypeXGlobalHeader || err != nil || format < 1:
		return errors.New("the manifest does not give its format")
	case format > manifestFormat:
		return fmt.Errorf("the bundle has format %d, and this build of Atoll reads up to %d: upgrade this node", format, manifestFormat)
	}
	return nil
}
