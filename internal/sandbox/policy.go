// Package sandbox keeps a pull request's code away from Atoll's own files and from
// other runs. It uses Landlock, which needs no privilege.
//
// Landlock restricts one thread, and every process that this thread starts. So there is
// no helper process: a Box is a thread that has given up its rights, and whatever acts
// for a run, in the supervisor or in the server, is called on that thread.
package sandbox

import (
	"maps"
	"path/filepath"
	"strings"
)

// Access is what a run may do with a path.
type Access int

// Each level includes those before it. Read includes executing. Connect is for Unix
// sockets that have a path, and that were opened outside the sandbox.
const (
	None Access = iota
	Read
	Connect
	Write
)

// Policy gives the access to absolute paths that have no links in them. The longest path
// that leads to a file decides. It is stored in a run's record. A nil Policy means that
// there is no sandbox.
//
// Landlock's rules can only allow, so a path is hidden by allowing the siblings of each of
// its ancestors. Those ancestors can therefore not be listed, and nothing can be created
// directly in them.
type Policy map[string]Access

// With returns a policy that gives exactly this access to the paths. It follows the links
// in them, so no run may be able to change those.
func (p Policy) With(access Access, paths ...string) Policy {
	if p == nil {
		return nil
	}
	p = maps.Clone(p)
	for _, path := range paths {
		if filepath.IsAbs(path) {
			p[resolve(path)] = access
		}
	}
	return p
}

// atLeast is With for those of the paths that have less access.
func (p Policy) atLeast(access Access, paths ...string) Policy {
	for _, path := range paths {
		if p.at(resolve(path)) < access {
			p = p.With(access, path)
		}
	}
	return p
}

func (p Policy) at(path string) Access {
	for ; ; path = filepath.Dir(path) {
		if access, ok := p[path]; ok || path == filepath.Dir(path) {
			return access
		}
	}
}

// throughout returns the least access to anything at or below a path.
func (p Policy) throughout(path string) Access {
	least := p.at(path)
	for other, access := range p {
		if within(other, path) {
			least = min(least, access)
		}
	}
	return least
}

// wholeTrees returns the part of the policy that needs no rules for siblings.
func (p Policy) wholeTrees() Policy {
	whole := Policy{}
	for path, access := range p {
		if access != None && p.throughout(path) == access {
			whole[path] = access
		}
	}
	return whole
}

// within reports whether a path is dir, or lies below it.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// resolve follows the links in as much of a path as exists.
func resolve(path string) string {
	path = filepath.Clean(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if path == filepath.Dir(path) {
		return path
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}
