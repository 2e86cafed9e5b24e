package providers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/proc"
)

// Fetcher fills the cache for a run in a sandbox, which can only read it. Nothing that
// the run has downloaded or written ever enters the cache. The run only names providers,
// and the Fetcher installs each with an init of its own, outside the sandbox.
type Fetcher struct {
	Cache
	// Private is a directory that the run cannot write. It has the run's pins.
	Private string
	// Env is the operator's environment, without anything that the workflow has added.
	Env []string
	// Programs has the paths of the operator's terraform and tofu.
	Programs map[string]string
}

// These allow nothing that has a meaning within a string of HCL.
var (
	addressPattern    = regexp.MustCompile(`^([\w.:-]+/)?[\w-]+/[\w-]+$`)
	constraintPattern = regexp.MustCompile(`^[\w.+<>=!~, -]*$`)
	hashesPattern     = regexp.MustCompile(`^[\w:+/= ]*$`)
)

// fetchLimit ends a download that hangs. The run then makes its own.
const fetchLimit = 30 * time.Minute

// fetch makes sure that the cache has what the operator's configuration gives for a need.
func (f Fetcher) fetch(ctx context.Context, program string, n need, logLine func(string)) error {
	if !addressPattern.MatchString(n.Source) || !constraintPattern.MatchString(n.Version) || !hashesPattern.MatchString(strings.Join(n.Hashes, " ")) {
		return errors.New("its address, version or checksums are not valid")
	}
	ctx, cancel := context.WithTimeout(ctx, fetchLimit)
	defer cancel()
	in := f.newInstallation([]need{n}, logLine)
	cmd := exec.CommandContext(ctx, f.Programs[program], "init", "-input=false", "-no-color")
	cmd.Dir, cmd.WaitDelay = filepath.Join(in.private, "module"), time.Second
	cmd.Env = slices.DeleteFunc(slices.Clone(f.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, "TF_CLI_ARGS") || name == "TF_DATA_DIR" || name == "TF_WORKSPACE"
	})
	// In /tmp, a run could swap an archive after Terraform has verified it.
	cmd.Env = append(cmd.Env, "TMPDIR="+cmd.Dir, "CHECKPOINT_DISABLE=1", CacheVariable+"="+in.plugins(), mayBreakLockFile)
	in.invocation = parseInvocation(cmd)

	defer in.unlockDownloads()
	if err := in.lockDownloads(ctx); err != nil || len(in.downloadLocks) == 0 {
		return err
	}
	err := errors.Join(os.MkdirAll(in.plugins(), 0o700), n.writeModule(cmd.Dir))
	if err == nil {
		in.lock, err = readLockFile(cmd.Dir)
	}
	if err == nil {
		err = in.linkEntries()
	}
	if err != nil {
		return err
	}
	proc.LowerPriority()
	// The output is dropped, since the run's own init will say what is wrong.
	outcome := cmd.Run()
	return cmp.Or(in.finish(outcome == nil), outcome)
}

// newInstallation describes an init that has these needs. It touches no file.
func (f Fetcher) newInstallation(needs []need, logLine func(string)) *installation {
	in := &installation{
		Cache: f.Cache, logLine: logLine, private: filepath.Join(f.Private, rand.Text()),
		lock: lockFile{selections: map[string]selection{}}, offered: map[packagePath]entry{},
	}
	for _, n := range needs {
		in.requirements = append(in.requirements, requirement{kind: filepath.Base(n.Source), source: n.Source, version: n.Version, locked: n.Locked})
		if n.Locked {
			in.lock.selections[n.Source] = selection{version: n.Version, hashes: n.Hashes}
		}
	}
	return in
}

// writeModule writes a module that requires one provider, and does nothing else.
func (n need) writeModule(dir string) error {
	required := fmt.Sprintf("source = %q", n.Source)
	if n.Version != "" {
		required += fmt.Sprintf(", version = %q", n.Version)
	}
	module := "terraform {\n  required_providers {\n    it = { " + required + " }\n  }\n}\n"
	err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(filepath.Join(dir, "main.tf"), []byte(module), 0o600))
	if err != nil || len(n.Hashes) == 0 {
		return err
	}
	lock := fmt.Sprintf("provider %q {\n  version = %q\n  hashes = [\"%s\"]\n}\n", n.Source, n.Version, strings.Join(n.Hashes, `", "`))
	return os.WriteFile(filepath.Join(dir, ".terraform.lock.hcl"), []byte(lock), 0o600)
}
