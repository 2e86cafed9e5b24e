package checkout

import (
	"path"
	"slices"
)

// MarkForFormat1 is Mark for a run whose bundle a build of format 1 may restore.
// Such a build reads no packs. It checks out neither submodules nor LFS files, so a plan's bundle carries them.
func (c *Checkout) MarkForFormat1(isPlan bool) error {
	return c.markRun(baseline{ForFormat1: isPlan})
}

// beyondFormat1 reports whether a build of format 1 lacks a file of the commit.
func (b baseline) beyondFormat1(name string) bool {
	// There a submodule's .git would point at nothing.
	return path.Base(name) != gitDirName && (inSubmodule(b.Clones, name) ||
		slices.ContainsFunc(b.Clones, func(cl *clone) bool { return cl.WorkTree == "." && cl.LFS[name] != "" }))
}
