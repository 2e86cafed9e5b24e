package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// mount shows the directory root of a file system at point.
type mount struct{ device, root, point string }

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// readMounts lists this process's mounts. There are none on a system without /proc.
func readMounts() (mounts []mount) {
	table, _ := os.ReadFile("/proc/self/mountinfo")
	for line := range strings.Lines(string(table)) {
		if f := strings.SplitN(line, " ", 6); len(f) == 6 {
			mounts = append(mounts, mount{f[2], unescapeMount.Replace(f[3]), unescapeMount.Replace(f[4])})
		}
	}
	return mounts
}

// hideSecondMounts hides the other paths that lead to hidden files. A rule for a directory
// above such a path would allow them.
func (p Policy) hideSecondMounts(mounts []mount) {
	var others []string
	for hidden, access := range p {
		if access != None {
			continue
		}
		for _, m := range mounts {
			// The mount may hold the hidden path, or lie below it.
			top, ok := deeper(hidden, m.point)
			if !ok {
				continue
			}
			for _, second := range mounts {
				first, other, ok := m.sharedWith(second, top)
				if !ok || p.at(first) != None || p.at(other) == None {
					continue
				}
				// The operator may allow a part of a hidden directory by either of its paths.
				if _, allowed := p[other]; (!allowed || first == hidden) && maySame(first, other) {
					others = append(others, other)
				}
			}
		}
	}
	for _, path := range others {
		// Containers and systemd cover parts of /proc with empty files. Hiding one
		// would also hide every process that starts later.
		if !within(path, "/proc") {
			p[path] = None
		}
	}
}

// sharedWith finds what both mounts show of the tree at top, and returns its path in each.
func (m mount) sharedWith(second mount, top string) (inFirst, inSecond string, ok bool) {
	if m == second || m.device != second.device {
		return "", "", false
	}
	shared, ok := deeper(rebase(top, m.point, m.root), second.root)
	return rebase(shared, m.root, m.point), rebase(shared, second.root, second.point), ok
}

// deeper returns the one of two paths that is at or below the other, if one is.
func deeper(a, b string) (string, bool) {
	if within(a, b) {
		return a, true
	}
	return b, within(b, a)
}

func rebase(path, from, to string) string { return filepath.Join(to, strings.TrimPrefix(path, from)) }

// maySame is false only if the paths are known to lead to different files, as they do when
// one mount covers another. A run can make a path fail, by changing a directory's mode.
func maySame(first, other string) bool {
	a, err := os.Lstat(first)
	if err != nil {
		return true
	}
	b, err := os.Lstat(other)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	return os.SameFile(a, b)
}
