package contract

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// scratchGit is a temporary bare repository, from which commits are pushed to the forge.
type scratchGit struct {
	dir string
	// remote is asked at each use, since a credential may expire.
	remote func(context.Context) (forge.Remote, error)
	// pushed is set once a push has been tried.
	pushed bool
}

func (g *scratchGit) close() error { return os.RemoveAll(g.dir) }

// create makes the repository, with ids of the same kind as like.
func (g *scratchGit) create(ctx context.Context, like fsm.Commit) error {
	const sha1Digits = 40
	format := "sha256"
	if len(like) == sha1Digits {
		format = "sha1"
	}
	_, err := g.run(ctx, "", nil, "init", "--quiet", "--bare", "--template=", "--object-format="+format)
	return err
}

// commit writes a random text to a file. Without a parent it starts a new history.
func (g *scratchGit) commit(ctx context.Context, branch string, parent fsm.Commit, file string) (fsm.Commit, error) {
	script := fmt.Sprintf("commit refs/heads/%s\nmark :1\ncommitter Atoll <atoll@example.com> %d +0000\ndata <<END\nCheck the forge\nEND\n", branch, time.Now().Unix())
	if parent != "" {
		script += fmt.Sprintf("from %s\n", parent)
	}
	script += fmt.Sprintf("M 100644 inline %s\ndata <<END\n%s\nEND\n\nget-mark :1\n", file, rand.Text())
	id, err := g.run(ctx, script, nil, "fast-import", "--quiet")
	return fsm.Commit(id), err
}

func (g *scratchGit) push(ctx context.Context, refspecs ...string) error {
	g.pushed = true
	_, err := g.online(ctx, "push", refspecs...)
	return err
}

// refs lists the forge's refs that match a pattern.
func (g *scratchGit) refs(ctx context.Context, pattern string) (map[string]fsm.Commit, error) {
	out, err := g.online(ctx, "ls-remote", pattern)
	refs := map[string]fsm.Commit{}
	for line := range strings.Lines(out) {
		commit, ref, _ := strings.Cut(strings.TrimSpace(line), "\t")
		refs[ref] = fsm.Commit(commit)
	}
	return refs, err
}

// tip is empty if the forge has no such ref.
func (g *scratchGit) tip(ctx context.Context, ref string) (fsm.Commit, error) {
	refs, err := g.refs(ctx, ref)
	return refs[ref], err
}

// deleteBranches deletes the forge's branches whose names start with prefix.
func (g *scratchGit) deleteBranches(ctx context.Context, prefix string) error {
	if !g.pushed {
		return nil
	}
	refs, err := g.refs(ctx, "refs/heads/"+prefix+"*")
	var deletions []string
	for ref := range refs {
		if strings.HasPrefix(ref, "refs/heads/"+prefix) {
			deletions = append(deletions, ":"+ref)
		}
	}
	if len(deletions) == 0 {
		return err
	}
	return g.push(ctx, deletions...)
}

// online runs a command that takes the forge's URL as its first argument. The
// credential is kept out of the arguments and the error.
func (g *scratchGit) online(ctx context.Context, command string, args ...string) (string, error) {
	remote, err := g.remote(ctx)
	if err != nil {
		return "", err
	}
	basic := base64.StdEncoding.EncodeToString([]byte(remote.User + ":" + remote.Password))
	out, err := g.run(ctx, "", [][2]string{
		{"http." + remote.URL + ".extraHeader", "Authorization: Basic " + basic},
		{"http." + remote.URL + ".followRedirects", "false"},
	}, append([]string{command, "--quiet", remote.URL}, args...)...)
	if err != nil {
		return "", errors.New(forge.SanitizeText(strings.ReplaceAll(err.Error(), basic, "[token]"), remote.Password))
	}
	return out, nil
}

// networkVariable matches the only GIT_ variables that are passed on to git.
var networkVariable = regexp.MustCompile(`^GIT_(EXEC_PATH|SSL_|PROXY_|HTTP_PROXY_|CONFIG_(GLOBAL|SYSTEM|NOSYSTEM))`)

// run lets the machine's git configuration apply, for its proxies and certificates.
func (g *scratchGit) run(ctx context.Context, input string, config [][2]string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, forge.CallTimeout)
	defer cancel()
	config = append(config, [][2]string{{"core.hooksPath", os.DevNull}, {"credential.helper", ""}, {"push.gpgSign", "false"}, {"maintenance.auto", "false"}}...)
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") && !networkVariable.MatchString(v) })
	env = append(env, "GIT_DIR="+g.dir, "LC_ALL=C", "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", fmt.Sprint("GIT_CONFIG_COUNT=", len(config)))
	for i, setting := range config {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, setting[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, setting[1]))
	}
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = g.dir, env, strings.NewReader(input), &complaint
	// In its own session, git does not get the terminal's Ctrl-C, and can be killed as one group.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %s", args[0], cmp.Or(strings.TrimSpace(complaint.String()), err.Error()))
	}
	return strings.TrimSpace(string(out)), nil
}
