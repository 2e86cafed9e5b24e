package sandbox

import "path"

// Use is how much a run has learnt of a path. Each includes the ones before it.
type Use int

// The uses.
const (
	// LookedUp: the run may have read it, or found that it is missing.
	LookedUp Use = iota + 1
	// Listed: the run knows the names in that directory.
	Listed
	// Whole: the run has moved or removed it, with all that is below it.
	Whole
)

// Reads has what a run has used of a tree, by relative path. A path's directories and the links on its way
// are there too. Nothing is listed below a path that was missing at first.
type Reads map[string]Use

// SeesEdit reports whether the run could have told if a file's content had been different.
func (r Reads) SeesEdit(name string) bool {
	for dir := name; dir != "."; {
		if dir = path.Dir(dir); r[dir] == Whole {
			return true
		}
	}
	return r[name] != 0
}

// SeesEntry reports whether the run could have told if a path had been added, removed or of another type.
func (r Reads) SeesEntry(name string) bool { return r.SeesEdit(name) || r[path.Dir(name)] >= Listed }
