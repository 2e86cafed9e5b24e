package checkout

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
)

// A pack is a blob with the small files below one directory, as a tar archive of changes. Its names
// are relative and it has no times, so projects that have downloaded the same module share it.
const (
	// packSize is what a directory's small files must come to, without those in the packs below it.
	packSize = 256 << 10
	// modulePackSize is that for a module which Terraform has downloaded. Another project may have only that one.
	modulePackSize = 16 << 10
)

// packRoots has the directories whose files go into packs, and as false those whose files stay in the manifest.
type packRoots map[string]bool

// choosePackRoots takes, for each directory, the size of the small files that lie directly in it.
func choosePackRoots(sizes map[string]int64) packRoots {
	var dirs []string
	for dir := range sizes {
		dirs = append(dirs, dir)
	}
	slices.Sort(dirs)
	roots := packRoots{}
	for _, dir := range slices.Backward(dirs) { // each before its parent
		isModule := strings.HasSuffix(path.Dir(dir), ".terraform/modules")
		switch {
		case dir == ".":
		case sizes[dir] >= packSize, isModule && sizes[dir] >= modulePackSize:
			roots[dir] = true
		case path.Base(dir) == gitDirName: // its index differs between clones
			roots[dir] = false
		default:
			sizes[path.Dir(dir)] += sizes[dir]
		}
	}
	return roots
}

// of returns the directory whose pack has a name, or "" if that goes into the manifest.
func (r packRoots) of(name string) string {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if isPack, ok := r[dir]; ok && isPack {
			return dir
		} else if ok {
			break
		}
	}
	return ""
}

// packer writes the packs of one bundle. Each is first a file, so that one which is stored already is only hashed.
type packer struct {
	roots   packRoots
	tempDir string
	blobs   Blobs
	// open are those that the walk is inside, the outermost first.
	open []*pack
}

type pack struct {
	dir     string
	file    *os.File
	buffer  *bufio.Writer
	archive *tar.Writer
}

// archiveFor returns the archive of a directory's pack, and begins that if need be.
func (p *packer) archiveFor(dir string) (*tar.Writer, error) {
	if i := slices.IndexFunc(p.open, func(k *pack) bool { return k.dir == dir }); i >= 0 {
		return p.open[i].archive, nil
	}
	file, err := os.CreateTemp(p.tempDir, "pack")
	if err != nil {
		return nil, err
	}
	k := &pack{dir: dir, file: file, buffer: bufio.NewWriterSize(file, 64<<10)}
	k.archive, p.open = tar.NewWriter(k.buffer), append(p.open, k)
	return k.archive, nil
}

// storeOutside stores the open packs that a name is not below, and returns their entries for the manifest.
func (p *packer) storeOutside(ctx context.Context, name string) (entries []change, _ error) {
	for i, k := range slices.Backward(p.open) {
		if strings.HasPrefix(name, k.dir+"/") {
			continue
		}
		var id fsm.BlobID
		err := errors.Join(k.archive.Close(), k.buffer.Flush())
		if err == nil {
			id, err = p.blobs.PutFile(ctx, k.file.Name())
		}
		if err != nil {
			return nil, err
		}
		k.discard()
		p.open, entries = slices.Delete(p.open, i, i+1), append(entries, change{kind: putPack, name: k.dir, part: id})
	}
	return entries, nil
}

func (k *pack) discard() { _, _ = k.file.Close(), os.Remove(k.file.Name()) }

func (p *packer) close() {
	for _, k := range p.open {
		k.discard()
	}
}
