// Package checkout owns the files that runs work on: a git mirror of each
// repository, a checkout for each run, and the bundles that carry what a plan
// left in its checkout to the node that applies it.
//
// A directory's existence never acts as a lock. A mirror is a cache, which is
// repaired or fetched again when it is found damaged. A checkout belongs to
// whichever processes hold its file lock, and once they are gone the next run
// to claim it wipes it. The one exception is a checkout in which an apply
// began, since it may hold the only copy of a state file. Other runs choose
// another path or move it, but never delete it.
//
// Each checkout has a directory of its own, directly below the work dir:
//
//	infra_7_live-db_default_3f9c0e51a2b47d68/
//		repo/      the checkout
//		lock       the file lock, which holds its owner's token
//		baseline   what Mark saw,
//		index.N    and git's index of the superproject and each submodule then
//		pristine   in a large repository, the files as git left them,
//		index      and git's index of them, for recycling
//		tmp        in a sandbox, a link to the job's temporary directory
//		protected  present once an apply may have begun
//
// The package needs git 2.32 or later, and 2.38 to merge. It needs git-lfs only
// for commits that have files in Git LFS.
package checkout
