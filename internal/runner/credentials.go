package runner

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/workqueue"
)

// credentialRenewal is much shorter than the time for which a forge.Remote stays valid.
const credentialRenewal = time.Minute

// credentialsDir is the part of the attempt's directory that the run can read, but not write.
func (a *attempt) credentialsDir() string { return filepath.Join(string(a.dir), "credentials") }

// writeCredentials gives the run's git commands access to the forge, which private
// modules need, and returns the environment variables that configure git. The secret is
// in a file in the attempt's directory, so that it can be renewed and is deleted with
// the attempt.
func (a *attempt) writeCredentials(ctx context.Context) (env []string, err error) {
	if !a.runner.cfg.GitCredentials {
		return nil, nil
	}
	count := 0
	for _, entry := range a.runner.cfg.Env {
		if given, ok := strings.CutPrefix(entry, "GIT_CONFIG_COUNT="); ok {
			count, _ = strconv.Atoi(given)
		}
	}
	set := func(key, value string) {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, value))
		count++
	}
	repo := a.Stage.Facts.Pull.Repo
	f, err := a.runner.cfg.Forges.For(repo)
	if err != nil {
		return nil, err
	}
	remote, err := f.Remote(ctx, repo)
	if err != nil {
		return nil, err
	}
	root := strings.TrimSuffix(remote.URL, repo.Name+".git")
	u, err := url.Parse(root)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(a.credentialsDir(), "git")
	if a.Stage.Sandbox == nil {
		// An earlier release uses this path, and one build may renew what the other has written.
		file = filepath.Join(string(a.dir), "credential")
	}
	if err := disk.WriteFile(file, fmt.Appendf(nil, "username=%s\npassword=%s\n", remote.User, remote.Password)); err != nil {
		return nil, err
	}
	helper := "credential." + u.Scheme + "://" + u.Host + ".helper"
	set(helper, "") // clears other helpers, which might store the secret
	set(helper, `!f() { test "$1" != get || cat '`+strings.ReplaceAll(file, `'`, `'\''`)+`'; }; f`)
	set("url."+root+".insteadOf", "ssh://git@"+u.Hostname()+"/")
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(count)), nil
}

// renewCredentials rewrites the credentials at intervals until ctx ends, because a
// GitHub App's token expires after an hour.
func (a *attempt) renewCredentials(ctx context.Context) {
	every := min(credentialRenewal, a.runner.cfg.JanitorInterval)
	// The first renewal may be due at once if the server has restarted.
	for pause := max(time.Until(a.Began.Add(every)), 0); len(a.Stage.Env) > 0 && workqueue.Sleep(ctx, pause); pause = every {
		if _, err := a.writeCredentials(ctx); err != nil && ctx.Err() == nil {
			a.runner.quiet.Warn("cannot renew a run's git credentials", "run", a.Run, "error", err)
		}
	}
}
