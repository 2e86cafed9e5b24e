package workflow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/terraform"
)

// onPath returns the executable of that name on PATH, and its version.
func (b *Binaries) onPath(ctx context.Context, program, name string) (path, release string, err error) {
	if path, err = exec.LookPath(name); err != nil {
		return "", "", fmt.Errorf("%s is %w", name, ErrNoBinary)
	}
	release, err = b.probes.version(ctx, program, path, b.Env)
	return path, release, err
}

// versioned lists the versions that executables carry in their names.
func (b *Binaries) versioned(program string) (versions []string) {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), b.Dir) {
		entries, _ := os.ReadDir(dir)
		for _, e := range entries {
			if v, ok := strings.CutPrefix(e.Name(), program); ok && installedAt(filepath.Join(dir, e.Name())) {
				versions = append(versions, v)
			}
		}
	}
	return versions
}

func (b *Binaries) file(name string) string { return filepath.Join(b.Dir, name) }

// hasInstalled reports whether Dir has the release of that name, and not just
// an alias.
func (b *Binaries) hasInstalled(name string) bool { return b.Dir != "" && installedAt(b.file(name)) }

// installedAt is false for an alias, whose target may have been upgraded since.
func installedAt(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil && !strings.HasPrefix(terraform.ReadText(path), aliasHeader)
}

// lock keeps all others from writing that name in Dir, until the file is closed.
func (b *Binaries) lock(ctx context.Context, name string) (*os.File, error) {
	if err := os.MkdirAll(b.Dir, 0o755); err != nil {
		return nil, err
	}
	return disk.Lock(ctx, b.file("."+name+".lock"))
}

const aliasHeader = "#!/bin/sh\n# Atoll made this alias.\n"

// alias gives an executable a name in Dir. It is a script and not a link,
// because version managers act on the name under which they are called.
func (b *Binaries) alias(ctx context.Context, name, target string) error {
	script := aliasHeader + "exec '" + strings.ReplaceAll(target, "'", `'\''`) + `' "$@"`
	upToDate := func() bool { return terraform.ReadText(b.file(name)) == script || b.hasInstalled(name) }
	if b.Dir == "" || upToDate() {
		return nil
	}
	lock, err := b.lock(ctx, name)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if upToDate() {
		return nil
	}
	return renameio.WriteFile(b.file(name), []byte(script+"\n"), 0o755, renameio.WithTempDir(b.Dir))
}

// probes asks each executable for its version only once.
type probes struct {
	mu    sync.Mutex
	known map[string]probe
}

type probe struct {
	file    os.FileInfo
	version string
}

// Terraform before 0.13 ignores -json and prints plain text.
var versionPattern = regexp.MustCompile(`(?m)(?:"terraform_version": *"|^Terraform v|^Conftest: v?)(\d[\w.+-]*)`)

func (p *probes) version(ctx context.Context, program, path string, env []string) (string, error) {
	file, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if was, ok := p.known[path]; ok && os.SameFile(was.file, file) && was.file.ModTime().Equal(file.ModTime()) {
		return was.version, nil
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	args := []string{"version", "-json"}
	if program == conftest {
		args = []string{"--version"}
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", append(slices.Clip(env), "CHECKPOINT_DISABLE=1"), time.Second
	out, err := cmd.Output()
	answer := probe{file: file}
	if match := versionPattern.FindSubmatch(out); match != nil {
		answer.version = string(match[1])
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && len(exit.Stderr) > 0 {
		// A version manager's shim prints here what it is missing.
		err = fmt.Errorf("%w: %.500s", err, bytes.TrimSpace(plain(exit.Stderr)))
	} else if err == nil && answer.version == "" && program != conftest { // packaged builds of conftest say "dev"
		err = fmt.Errorf("it printed %.100q, which names no version", out)
	}
	if err != nil {
		return "", fmt.Errorf("ask %s for its version: %w", path, err)
	}
	if p.known == nil {
		p.known = map[string]probe{}
	}
	p.known[path] = answer
	return answer.version, nil
}
