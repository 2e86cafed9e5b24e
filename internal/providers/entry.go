package providers

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/atoll/atoll/internal/disk"
)

// packagePath is the path of a package below any of Terraform's provider
// directories: host/namespace/type/version/platform.
type packagePath string

func (p packagePath) provider() string { return path.Dir(path.Dir(string(p))) }
func (p packagePath) version() string  { return path.Base(path.Dir(string(p))) }
func (p packagePath) kind() string     { return path.Base(p.provider()) }

func (p packagePath) in(dir string) string { return filepath.Join(dir, filepath.FromSlash(string(p))) }

// packagesIn lists the packages below dir, and the links to packages.
func packagesIn(dir string) (packages []packagePath) {
	names, _ := fs.Glob(os.DirFS(dir), "*/*/*/*/*")
	for _, name := range names {
		if info, err := os.Stat(packagePath(name).in(dir)); err == nil && info.IsDir() {
			packages = append(packages, packagePath(name))
		}
	}
	return packages
}

// entry is one package in the cache.
type entry struct {
	Place packagePath `json:"place"`
	// H1 is the checksum of the unpacked files, as lock files give it.
	H1 string `json:"h1"`
	// Zips holds sets of zh checksums. Each set is known to contain the
	// checksum of this package's archive, but Terraform does not say which
	// member it is.
	Zips [][]string `json:"zips,omitempty"`
	Size int64      `json:"size"`
	// Stamp changes when a file is written, added or removed.
	Stamp string `json:"stamp"`

	dir    string
	used   time.Time
	pinned bool
}

// maxZips bounds an entry's Zips.
const maxZips = 16

func (e entry) id() string      { return digest(string(e.Place), e.H1) }
func (e entry) files() string   { return filepath.Join(e.dir, "package") }
func (e entry) pinFile() string { return filepath.Join(e.dir, "pin") }

func readEntry(dir string) entry {
	e := entry{dir: dir}
	data, _ := os.ReadFile(filepath.Join(dir, "entry.json"))
	var pin unix.Stat_t
	if json.Unmarshal(data, &e) != nil || unix.Stat(e.pinFile(), &pin) != nil {
		return entry{dir: dir}
	}
	e.used, e.pinned = time.Unix(pin.Mtim.Unix()), pin.Nlink > 1
	return e
}

func (e entry) save() error {
	data, _ := json.Marshal(e) // plain data
	return disk.WriteFile(filepath.Join(e.dir, "entry.json"), data)
}

// intact reports whether the files are as they were when they were hashed.
func (e entry) intact() bool {
	_, _, stamp, err := listFiles(e.files())
	return err == nil && stamp == e.Stamp
}

// archiveMatches reports whether the package's archive is known to have one of
// the checksums.
func (e entry) archiveMatches(hashes []string) bool {
	return slices.ContainsFunc(e.Zips, func(set []string) bool {
		return !slices.ContainsFunc(set, func(zh string) bool { return !slices.Contains(hashes, zh) })
	})
}

// listFiles lists a package's files in order, without reading them.
func listFiles(dir string) (names []string, size int64, stamp string, err error) {
	var marks []string
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		info, err := d.Info()
		if err != nil {
			return err
		} else if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a plain file", name)
		}
		names, size = append(names, name), size+info.Size()
		marks = append(marks, name, fmt.Sprint(info.Size(), info.ModTime().UnixNano(), info.Mode()&0o100))
		return nil
	})
	slices.Sort(names)
	return names, size, digest(marks...), err
}

// finalizePackage makes a package's files read-only and durable, and returns
// the entry that describes them.
func finalizePackage(p packagePath, dir string) (entry, error) {
	names, size, stamp, err := listFiles(dir)
	if err != nil {
		return entry{}, err
	}
	listing := sha256.New()
	for _, name := range names {
		sum, err := finalizeFile(filepath.Join(dir, name))
		if err != nil {
			return entry{}, err
		}
		_, _ = fmt.Fprintf(listing, "%x  %s\n", sum, name)
	}
	return entry{Place: p, H1: "h1:" + base64.StdEncoding.EncodeToString(listing.Sum(nil)), Size: size, Stamp: stamp}, nil
}

func finalizeFile(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return sum.Sum(nil), errors.Join(err, f.Chmod(info.Mode().Perm()&^0o222), f.Sync())
}
