package providers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Run is one run's access to a cache.
type Run struct {
	Cache
	// Scratch is a directory that only this run uses. The providers of its
	// modules are linked through this directory, and are safe from eviction
	// until it is removed.
	Scratch string
}

// installation is one init.
type installation struct {
	Cache
	invocation
	logLine func(string)
	// private holds this init's plugin cache and its pins.
	private string
	// lock is the lock file as it was before the init.
	lock         lockFile
	requirements []requirement
	// offered has the entries that the plugin cache links to.
	offered       map[packagePath]entry
	downloadLocks []*os.File
	// fetcherAddress is set in a sandbox, and fetcher once the init is connected to it.
	fetcherAddress string
	fetcher        *fetcherConn
}

// mayBreakLockFile lets a provider that the lock file does not name come from the cache.
// It weakens no checksum, since only matching entries are offered.
const mayBreakLockFile = "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE=true"

func (in *installation) plugins() string { return filepath.Join(in.private, "plugins") }

// Init sets up cmd, an init that has not been started, to use the cache, and
// calls execute to run it. It may first wait for another init's download. It
// returns execute's error, or ctx's if ctx ends during the wait. A problem with
// the cache is only passed to logLine, and costs a download.
func (r Run) Init(ctx context.Context, cmd *exec.Cmd, logLine func(string), execute func() error) error {
	root := filepath.Join(r.Scratch, "providers")
	// A wrapper may run init again through a shim, and must not wait for its
	// own locks.
	if r.Dir == "" || strings.HasPrefix(lookup(cmd.Environ(), CacheVariable), root+string(filepath.Separator)) {
		return execute()
	}
	in := &installation{Cache: r.Cache, invocation: parseInvocation(cmd), logLine: logLine, offered: map[packagePath]entry{}}
	defer in.unlockDownloads()
	cmd.Env = append(cmd.Environ(), CacheVariable+"=")
	if in.pluginDir {
		return execute()
	}
	address, _ := os.ReadFile(filepath.Join(r.Scratch, addressFile))
	in.fetcherAddress = string(address)
	err := in.prepare(ctx, root)
	if in.fetcher != nil {
		defer func() { _ = in.fetcher.Close() }()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		logLine(fmt.Sprintf("Atoll's provider cache is not used: %v", err))
		return execute()
	}
	cmd.Env = append(cmd.Env, CacheVariable+"="+in.plugins(), mayBreakLockFile)
	outcome := execute()
	if in.fetcher != nil {
		err = in.sendReport(ctx)
	} else if in.fetcherAddress == "" {
		err = in.finish(outcome == nil)
	}
	if err != nil && ctx.Err() == nil {
		logLine(fmt.Sprintf("Atoll's provider cache could not keep everything: %v", err))
	}
	return outcome
}

// finish stores the downloads of an init that has ended, and lets others go on.
func (in *installation) finish(succeeded bool) error {
	grown, err := in.storeDownloads(succeeded)
	if in.unlockDownloads(); grown {
		err = errors.Join(err, in.Trim())
	}
	return err
}

func (in *installation) prepare(ctx context.Context, root string) (err error) {
	if in.fetcherAddress == "" {
		err = in.create()
	}
	if err := errors.Join(err, os.MkdirAll(root, 0o700)); err != nil {
		return err
	}
	if in.private, err = os.MkdirTemp(root, ""); err != nil {
		return err
	}
	if err := os.Mkdir(in.plugins(), 0o700); err != nil || in.fromModule {
		return err
	}
	if in.lock, err = readLockFile(in.dir); err != nil {
		return err
	}
	if in.requirements = findRequirements(in.dir, in.lock, in.upgrade); len(in.requirements) == 0 {
		return nil
	}
	if in.fetcherAddress != "" {
		return in.borrowEntries(ctx)
	}
	if err := in.lockDownloads(ctx); err != nil {
		return err
	}
	return in.linkEntries()
}
