package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/atoll/atoll/internal/disk"
)

// Home is a directory that holds the HOME and the TMPDIR of one job.
type Home string

// Dir is the value of HOME.
func (h Home) Dir() string { return filepath.Join(string(h), "home") }

// Tmp is the directory for temporary files.
func (h Home) Tmp() string { return filepath.Join(string(h), "tmp") }

// Env returns the variables that point programs at the directories.
func (h Home) Env() []string {
	return []string{"HOME=" + h.Dir(), "TMPDIR=" + h.Tmp(), "XDG_CACHE_HOME=" + filepath.Join(h.Dir(), ".cache")}
}

// HomesDir is the directory of every Home. Whoever has asked for one removes it.
func (n *Node) HomesDir() string { return filepath.Join(n.settings.DataDir, "homes") }

// boot differs after each start of the machine. A home is never synced, so after a power
// cut its files may be empty, and it must not be used again.
var boot = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Sprintf("%.6s", id)
})

// Home returns the Home whose directory's name begins with name. A new one starts with
// what the operator's has, as far as the node's policy lets runs read that.
func (n *Node) Home(name string, policy Policy) (Home, error) {
	h := Home(filepath.Join(n.HomesDir(), name+"-"+boot()))
	if _, err := os.Stat(string(h)); err == nil {
		return h, nil
	}
	if err := os.MkdirAll(n.HomesDir(), 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(n.HomesDir(), "new-")
	if err != nil {
		return "", err
	}
	defer func() { _ = disk.RemoveAll(dir) }()
	fresh := Home(dir)
	if err := errors.Join(os.Mkdir(fresh.Tmp(), 0o700), os.Mkdir(fresh.Dir(), 0o700), n.copyHome(fresh.Dir(), policy)); err != nil {
		return "", fmt.Errorf("make a home directory for the job: %w", err)
	}
	// Another run of the job may have been faster.
	if err := os.Rename(dir, string(h)); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return h, nil
}

// Tools write beside their settings, so these are copied. To keep that quick, whatever is
// beyond the limits becomes a link to the original, which a run can only read.
const (
	maxCopiedEntries = 200
	maxCopiedBytes   = 2 << 20
)

// caches start empty, since a cache that cannot be written is worse than none.
var caches = []string{".cache", ".npm"}

// copyHome goes breadth first, because settings lie near the top, and logs and plugins further down.
func (n *Node) copyHome(to string, policy Policy) error {
	from := n.settings.Home
	if from == "" {
		return nil
	}
	type listing struct {
		dir     string
		entries []fs.DirEntry
	}
	top, _ := os.ReadDir(from) // a user need not have a home
	entriesLeft, bytesLeft := maxCopiedEntries, int64(maxCopiedBytes)
	for queue := []listing{{".", top}}; len(queue) > 0; queue = queue[1:] {
		for _, e := range queue[0].entries {
			name := filepath.Join(queue[0].dir, e.Name())
			original, copied := filepath.Join(from, name), filepath.Join(to, name)
			info, err := e.Info()
			if err != nil || policy.at(original) == None || slices.Contains(caches, name) {
				continue
			}
			// What a run can write could become a link while it is being copied.
			copyable := strings.HasPrefix(name, ".") && policy.at(original) < Write
			if copyable && info.IsDir() {
				if entries, err := os.ReadDir(original); err == nil && len(entries) <= entriesLeft {
					entriesLeft, queue = entriesLeft-len(entries), append(queue, listing{name, entries})
					if err := os.Mkdir(copied, 0o700); err != nil {
						return err
					}
					continue
				}
			} else if copyable && info.Mode().IsRegular() && info.Size() <= bytesLeft {
				if data, err := os.ReadFile(original); err == nil {
					bytesLeft -= info.Size()
					if err := os.WriteFile(copied, data, info.Mode().Perm()|0o600); err != nil {
						return err
					}
					continue
				}
			}
			if err := os.Symlink(original, copied); err != nil {
				return err
			}
		}
	}
	return nil
}
