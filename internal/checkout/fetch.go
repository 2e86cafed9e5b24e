package checkout

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// ErrUnreachable means that a fetch failed in a way that is worth retrying.
var ErrUnreachable = errors.New("the forge is unreachable")

// Denied reports whether a fetch failed because of its credential. A new token
// can be refused for some seconds.
func Denied(err error) bool { return errors.Is(err, errDenied) || errors.Is(err, errNoRepository) }

// Missing reports whether a fetch failed because the forge lacks the commit. One that
// was pushed to a fork reaches the base repository only after a while.
func Missing(err error) bool { return errors.Is(err, errNoCommit) }

var (
	errNoCommit     = errors.New("the forge does not have the commit")
	errNoRepository = errors.New("the forge has no such repository, or hides it from this credential")
	errDenied       = errors.New("the forge refused the credential")
	errRefused      = errors.New("the fetch was refused")
)

// forgeError is a failure that was certainly not caused by a damaged mirror.
type forgeError struct{ error }

func (e forgeError) Unwrap() error { return e.error }

// ensure fetches those of src's commits that the mirror lacks.
func (r *mirror) ensure(ctx context.Context, src Source) error {
	if len(r.lacks(src.wants())) == 0 {
		return nil
	}
	asked := time.Now()
	if err := r.lock(ctx); err != nil {
		return err
	}
	defer r.unlock()

	lacking := r.lacks(src.wants())
	if len(lacking) == 0 {
		return nil
	}
	if r.outageAt.After(asked) {
		return r.outage
	}
	if err := r.tidyLocked(); err != nil {
		return err
	}
	err := writeGitDir(r.dir, map[string]string{"HEAD": "ref: refs/heads/none\n", "config": coreConfig(src.Head, true)})
	if err != nil {
		return err
	}
	err = r.pinLocked(ctx, src.Remote, lacking...)
	if errors.Is(err, errNoCommit) {
		err = r.pinByRefLocked(ctx, src.Remote, lacking)
	}
	if _, certain := errors.AsType[forgeError](err); certain && errors.Is(err, ErrUnreachable) {
		r.outage, r.outageAt = err, time.Now()
	}
	return err
}

// pinLocked fetches commits by id, since a forge's refs can lag behind its
// webhooks. Git does not use the network if the mirror already has the commits
// and all their objects.
func (r *mirror) pinLocked(ctx context.Context, remote forge.Remote, wants ...want) error {
	refspecs := make([]string, len(wants))
	for i, w := range wants {
		refspecs[i] = fmt.Sprintf("+%s:%s%[1]s", w.commit, pinPrefix)
	}
	return r.fetchLocked(ctx, remote, refspecs...)
}

// pinByRefLocked fetches through refs, for forges that do not allow fetching a
// commit by its id.
func (r *mirror) pinByRefLocked(ctx context.Context, remote forge.Remote, wants []want) error {
	for _, w := range wants {
		if w.ref != "" {
			err := r.fetchLocked(ctx, remote, "+"+w.ref+":refs/incoming")
			if err != nil && !errors.Is(err, errNoCommit) {
				return err
			}
		}
		if err := r.pinLocked(ctx, remote, w); err != nil {
			return fmt.Errorf("fetch %s: %w", w.commit.Short(), err)
		}
	}
	return nil
}

func (r *mirror) fetchLocked(ctx context.Context, remote forge.Remote, refspecs ...string) error {
	_, err := runRemote(ctx, r.dir, r.stall, remote, append([]string{
		"fetch", "--quiet", "--no-tags", "--prune", "--no-prune-tags", "--no-recurse-submodules", "--no-write-fetch-head",
		"--no-auto-gc", "--", remote.URL,
	}, refspecs...)...)
	return err
}

// runRemote runs a git command that talks to remote.
func runRemote(ctx context.Context, dir string, stall time.Duration, remote forge.Remote, args ...string) (string, error) {
	g := git{dir: dir, config: []setting{
		// A pack is synced to disk and appears atomically. Loose objects are
		// neither synced nor atomic.
		{"fetch.unpackLimit", "1"},
		{"fetch.writeCommitGraph", "false"},
		{"http.lowSpeedLimit", "1"},
		{"http.lowSpeedTime", strconv.Itoa(int(stall.Seconds()))},
	}}
	if remote.Password != "" {
		// Git would send the credential on to wherever it was redirected.
		g.config = append(g.config, setting{"http." + remote.URL + ".followRedirects", "false"})
	}
	return g.runOnline(ctx, remote, remote.URL, fetchFailures, args...)
}

// runOnline runs a command that sends remote's credential to the URLs below scope.
// It keeps the credential out of the error, and classifies that by failures.
func (g git) runOnline(ctx context.Context, remote forge.Remote, scope string, failures []fetchFailure, args ...string) (string, error) {
	g.online = true
	basic := base64.StdEncoding.EncodeToString([]byte(remote.User + ":" + remote.Password))
	if remote.Password != "" {
		g.config = append(g.config, setting{"http." + scope + ".extraHeader", "Authorization: Basic " + basic})
	}
	out, err := g.run(ctx, args...)
	failure, ok := errors.AsType[*gitError](err)
	if !ok {
		return out, err
	}
	failure.stderr, _, _ = strings.Cut(failure.stderr, lfsLogStart)
	class := classifyFetchFailure(failures, strings.ReplaceAll(failure.stderr, remote.URL, "URL"))
	if remote.Password != "" {
		// Git passes on what the server says, which may echo the request.
		failure.stderr = strings.NewReplacer(basic, "***", remote.Password, "***").Replace(failure.stderr)
	}
	return "", class.wrap(failure)
}

// fetchFailure is a message that a failed fetch prints, and the error that it
// stands for.
type fetchFailure struct {
	pattern *regexp.Regexp
	cause   error
	// ambiguous is set if a damaged mirror can look the same.
	ambiguous bool
}

const httpStatus = `(returned error:|HTTP) `

// fetchFailures are tried in order. Git has no exit codes that tell them apart.
var fetchFailures = []fetchFailure{
	{regexp.MustCompile(`not our ref|unadvertised object|(find|no such) remote ref`), errNoCommit, false},
	{regexp.MustCompile(httpStatus + `(5\d\d|408|429)`), ErrUnreachable, false},
	{regexp.MustCompile(httpStatus + `40[13]|Authentication failed|could not read (Username|Password)`), errDenied, false},
	{regexp.MustCompile(httpStatus + `404|repository '.*' not found|not appear to be a git repository`), errNoRepository, false},
	{regexp.MustCompile(httpStatus + `[34]\d\d|unable to access 'URL.*certificate`), errRefused, false},
	{regexp.MustCompile(`unable to access 'URL|RPC failed; curl (7|18|28|52|55|56|92) `), ErrUnreachable, false},
	{regexp.MustCompile(`RPC failed|early EOF|unexpected disconnect|hung up|still expected|expected flush|Could not read from remote`), ErrUnreachable, true},
}

func classifyFetchFailure(failures []fetchFailure, stderr string) fetchFailure {
	for _, s := range failures {
		if s.pattern.MatchString(stderr) {
			return s
		}
	}
	return fetchFailure{}
}

func (s fetchFailure) wrap(err error) error {
	if s.cause == nil {
		return err
	}
	if err = fmt.Errorf("%w: %w", s.cause, err); s.ambiguous {
		return err
	}
	return forgeError{err}
}
