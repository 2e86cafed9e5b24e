package checkout

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
)

// compare emits what is new or changed since the baseline, up to emit's first
// error, and returns the names that are gone. If only is set, it looks at no other names, and returns none.
// found is told of every file, unless it is nil.
func (c *Checkout) compare(ctx context.Context, base baseline, only map[string]bool, found *survey, emit func(change, file) error) (gone []string, err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	isDir := make(map[string]bool, len(base.Files)) // has a key for all that exists
	isDir["."] = true
	put := func(f file) error {
		isDir[f.name] = f.Mode.IsDir()
		if before, ok := base.Files[f.name]; ok && before == f.stamp && (!base.ForFormat1 || !base.beyondFormat1(f.name)) {
			return nil
		}
		ch, err := f.change()
		if err == nil {
			err = emit(ch, f)
		}
		if err != nil {
			stop(err) // the walk would otherwise continue after an error
		}
		return err
	}
	err = c.walkAll(ctx, only, func(f file) error {
		if found != nil {
			found.add(f)
		}
		if f.Mode&fs.ModeIrregular != 0 {
			return nil
		}
		if provider, ok := c.installedProvider(f); ok && base.Files[f.name] != f.stamp {
			return walkProvider(ctx, provider, put)
		}
		return put(f)
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil || only != nil {
		return nil, err
	}
	return goneFrom(base.Files, isDir), nil
}

// goneFrom returns the names in before that isDir has no key for.
func goneFrom(before map[string]stamp, isDir map[string]bool) (gone []string) {
	for name := range before {
		// The contents of a removed or replaced directory need no entries of
		// their own.
		if _, ok := isDir[name]; !ok && isDir[path.Dir(name)] {
			gone = append(gone, name)
		}
	}
	slices.Sort(gone)
	return gone
}

func (f file) change() (change, error) {
	switch {
	case f.Mode.IsDir():
		return change{kind: putDir, name: f.name, perm: f.Mode.Perm()}, nil
	case f.isLink():
		target, err := os.Readlink(f.path)
		return change{kind: putLink, name: f.name, target: target}, err
	}
	return change{kind: putFile, name: f.name, perm: f.Mode.Perm(), size: f.Size}, nil
}

// providerPattern is where init installs a provider: under its host,
// namespace, type, version and platform. Terraform 0.13 says plugins.
var providerPattern = regexp.MustCompile(`(^|/)(providers|plugins)(/[^/]+){4}/[a-z0-9]+_[a-z0-9]+$`)

// installedProvider returns the directory that f points to, if f is a link to a
// provider in a mirror or cache outside the checkout. Other nodes may lack that
// directory.
func (c *Checkout) installedProvider(f file) (file, bool) {
	if !f.isLink() || !providerPattern.MatchString(f.name) {
		return file{}, false
	}
	dir, ok := f.follow()
	root, err := filepath.EvalSymlinks(c.Path())
	if !ok || err != nil || !dir.Mode.IsDir() {
		return file{}, false
	}
	rel, err := filepath.Rel(root, dir.path)
	return dir, err == nil && !filepath.IsLocal(rel)
}

// walkProvider visits a provider's files. It also follows links to files, which
// package managers create.
func walkProvider(ctx context.Context, dir file, visit func(file) error) error {
	if err := visit(dir); err != nil {
		return err
	}
	return walkBelow(ctx, dir, regularOnly(func(f file) error {
		if target, ok := f.follow(); ok && target.Mode.IsRegular() {
			return visit(target)
		}
		return visit(f)
	}))
}

// follow returns the target of the link f, under f's name, if the run could read it.
func (f file) follow() (file, bool) {
	target, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return file{}, false
	}
	st, err := stampOf(target)
	f.path, f.stamp = target, st
	return f, err == nil && f.Mode&fs.ModeIrregular == 0 && f.readable()
}
