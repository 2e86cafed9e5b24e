package checkout

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// upstream is a place to fetch a repository from.
type upstream struct {
	remote forge.Remote
	// mirror names the cache. What was fetched with the forge's credential never
	// shares one with what must be fetched without it.
	mirror string
	// repo is set if the repository is on the pull request's forge.
	repo fsm.Repo
	// trusted is set if remote came from the forge, and not from a file in a commit.
	trusted bool
}

func untrustedUpstream(address string, repo fsm.Repo) upstream {
	return upstream{remote: forge.Remote{URL: address}, mirror: slug(path.Base(address)) + "_" + digest(address) + mirrorSuffix, repo: repo}
}

// explain says why a fetch from an untrusted upstream failed. The result is never
// worth retrying: the address may be a typing error.
func (o upstream) explain(err error) error {
	switch {
	case o.trusted:
		return err
	case o.repo != fsm.Repo{} && errors.Is(err, ErrUnreachable) && strings.HasPrefix(o.remote.URL, "http"):
		return err // the forge itself is down
	case o.repo != fsm.Repo{}:
		return fmt.Errorf("%s is not in --repo-allowlist, so it is fetched without the forge's token: %s", o.repo, err.Error())
	}
	return errors.New(strings.ReplaceAll(err.Error(), "the forge", "the server"))
}

// locate returns the upstreams to try, in order, for a submodule's URL. A credential
// only ever goes to a URL that the forge itself gave.
func (s Source) locate(ctx context.Context, parent, address string) ([]upstream, error) {
	if strings.HasPrefix(address, "./") || strings.HasPrefix(address, "../") {
		address = joinURL(parent, address)
	}
	u, err := parseGitURL(address)
	if err != nil {
		return nil, err
	}
	repo, ok := s.repoAt(u)
	if !ok {
		return []upstream{untrustedUpstream(address, repo)}, nil
	}
	if s.Lend != nil {
		if remote, err := s.Lend(ctx, repo); err != nil || remote.URL != "" {
			return []upstream{{remote: remote, mirror: mirrorName(repo), repo: repo, trusted: true}}, err
		}
	}
	upstreams := []upstream{untrustedUpstream(s.forgeRoot()+repo.Name+".git", repo)}
	if u.Scheme == "ssh" { // the node may have a key of its own
		upstreams = append(upstreams, untrustedUpstream(address, repo))
	}
	return upstreams, nil
}

// joinURL resolves a relative URL as git does: the parent counts as a directory.
func joinURL(parent, relative string) string {
	prefix := urlPrefix.FindString(parent)
	joined := path.Join("/", parent[len(prefix):], relative)
	if strings.HasSuffix(prefix, ":") && !strings.HasPrefix(parent[len(prefix):], "/") {
		joined = joined[1:]
	}
	return prefix + joined
}

var (
	// urlPrefix matches all that comes before a URL's path.
	urlPrefix = regexp.MustCompile(`^(\w+://[^/]*|[^/:]+:)`)
	// scpURL matches ssh's short form, [user@]host:path.
	scpURL = regexp.MustCompile(`^((?:\w[\w.-]*@)?\w[\w.-]*):/?([^:/].*)$`)
	// repoName allows nothing that a server might decode or resolve to another name.
	repoName = regexp.MustCompile(`^[\w.-]+(/[\w.-]+)+$`)
)

// parseGitURL accepts only URLs of other machines. Git would also read local
// paths, and run the commands that some URLs name.
func parseGitURL(address string) (*url.URL, error) {
	u, err := url.Parse(scpURL.ReplaceAllString(address, "ssh://$1/$2"))
	if err != nil || !slices.Contains([]string{"https", "http", "ssh", "git"}, u.Scheme) || u.Hostname() == "" ||
		strings.HasPrefix(u.Host, "-") || strings.HasPrefix(u.User.Username(), "-") {
		return nil, fmt.Errorf("the URL %.200q is not allowed: use an https, http, ssh or git URL, or a relative one", address)
	}
	return u, nil
}

// forgeRoot is the URL to which the forge appends a repository's name.
func (s Source) forgeRoot() string { return strings.TrimSuffix(s.Remote.URL, s.Pull.Repo.Name+".git") }

// repoAt returns the repository on the pull request's forge that u names, if any.
func (s Source) repoAt(u *url.URL) (fsm.Repo, bool) {
	root, err := url.Parse(s.forgeRoot())
	if err != nil || !strings.EqualFold(u.Hostname(), root.Hostname()) {
		return fsm.Repo{}, false
	}
	name, ok := strings.CutPrefix(u.Path, "/")
	// Over ssh, a forge has another port, and no path before the name.
	if strings.HasPrefix(u.Scheme, "http") {
		name, ok = strings.CutPrefix(u.Path, root.Path)
		ok = ok && unusualPort(u) == unusualPort(root)
	}
	name = strings.TrimSuffix(strings.TrimSuffix(name, "/"), ".git")
	if !ok || !repoName.MatchString(name) || path.Clean("/"+name) != "/"+name || strings.HasSuffix(strings.ToLower(name), ".git") {
		return fsm.Repo{}, false
	}
	return fsm.Repo{Host: s.Pull.Repo.Host, Name: name}, true
}

// unusualPort returns u's port, unless it is the one that the scheme implies.
func unusualPort(u *url.URL) string {
	if u.Port() == map[string]string{"http": "80", "https": "443"}[u.Scheme] {
		return ""
	}
	return u.Port()
}
