package cli

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
)

// The paths of a pull request's page. Each may be below a prefix.
var (
	atollPage = regexp.MustCompile(`/ui/pulls/([^/]+)/([^/]+/.+)/(-?[1-9]\d{0,17})/?$`)
	// On GitLab the prefix cannot be told from a group, so it is taken as part of the repository.
	gitlabPage = regexp.MustCompile(`^/(.+?)(?:/-)?/merge_requests/([1-9]\d{0,17})(?:[/.]|$)`)
	// Gitea has "pulls", and GitHub "pull".
	giteaOrGitHubPage = regexp.MustCompile(`/([^/]+/[^/]+)/pulls?/([1-9]\d{0,17})(?:[/.]|$)`)
)

func notAPull(text string) error {
	return usagef("%q is not a pull request such as ops/infra#12", text)
}

// findPull is findScope for a text that must name a pull request.
func findPull(ctx context.Context, api *client.Client, text string) (wire.Scope, error) {
	if !strings.Contains(text, "#") && !isWebURL(text) {
		return wire.Scope{}, notAPull(text)
	}
	return findScope(ctx, api, text)
}

// findScope reads a repository, as "ops/infra" or "infra", or a pull request, as
// "ops/infra#12", "infra#12" or the URL of its page.
func findScope(ctx context.Context, api *client.Client, text string) (scope wire.Scope, err error) {
	if isWebURL(text) {
		return findPage(ctx, api, text)
	}
	repo, number, isPull := strings.Cut(text, "#")
	if scope.Repo = repo; isPull {
		if scope.Pull, err = strconv.ParseInt(number, 10, 64); err != nil || scope.Pull == 0 || repo == "" {
			return scope, notAPull(text)
		}
	}
	if repo == "" || strings.Contains(repo, "/") {
		return scope, nil
	}
	known, err := knownRepos(ctx, api)
	if err != nil {
		return scope, err
	}
	return completeName(scope, known)
}

func findPage(ctx context.Context, api *client.Client, address string) (wire.Scope, error) {
	if scope, ok := parseAtollPage(address); ok {
		return scope, nil
	}
	page, ok := parseForgePage(address)
	if !ok {
		return page, usagef("%q is not the URL of a pull request, such as https://github.com/ops/infra/pull/12", address)
	}
	pulls, err := api.Pulls(ctx, wire.PullQuery{})
	return translatePage(page, pulls), err
}

func parseAtollPage(address string) (wire.Scope, bool) {
	if u, err := url.Parse(address); err == nil {
		if match := atollPage.FindStringSubmatch(u.Path); match != nil {
			number, _ := strconv.ParseInt(match[3], 10, 64) // the pattern allows only what fits
			return wire.Scope{Host: match[1], Repo: match[2], Pull: number}, true
		}
	}
	return wire.Scope{}, false
}

func parseForgePage(address string) (wire.Scope, bool) {
	if u, err := url.Parse(address); err == nil {
		for _, page := range []*regexp.Regexp{gitlabPage, giteaOrGitHubPage} {
			if match := page.FindStringSubmatch(u.Path); match != nil {
				number, _ := strconv.ParseInt(match[2], 10, 64) // the pattern allows only what fits
				return wire.Scope{Host: strings.ToLower(u.Host), Repo: match[1], Pull: number}, true
			}
		}
	}
	return wire.Scope{}, false
}

// translatePage gives a page the host and the repository that the cluster knows it by.
// A forge's pages may be below a prefix, or on another host than the one that Atoll
// calls. The URL of any known pull request on that forge shows both.
func translatePage(page wire.Scope, pulls []wire.Pull) wire.Scope {
	for _, pull := range pulls {
		sample, _ := parseForgePage(pull.URL)
		prefix, fits := strings.CutSuffix(sample.Repo, pull.Repo)
		if repo, isBelow := strings.CutPrefix(page.Repo, prefix); sample.Host == page.Host && fits && isBelow {
			return wire.Scope{Host: pull.Host, Repo: repo, Pull: page.Pull}
		}
	}
	return page
}

// knownRepos returns the repositories that have pull requests, projects or recent jobs.
func knownRepos(ctx context.Context, api *client.Client) ([]wire.Scope, error) {
	pulls, err := api.Pulls(ctx, wire.PullQuery{})
	if err != nil {
		return nil, err
	}
	projects, err := api.Projects(ctx, wire.ProjectQuery{})
	if err != nil {
		return nil, err
	}
	jobs, err := api.Jobs(ctx, wire.Query{Page: wire.Page{Limit: 1000, Order: "desc"}})
	if err != nil {
		return nil, err
	}
	repos := map[wire.Scope]bool{}
	for _, p := range pulls {
		repos[wire.Scope{Host: p.Host, Repo: p.Repo}] = true
	}
	for _, p := range projects {
		repos[wire.Scope{Host: p.Host, Repo: p.Repo}] = true
	}
	for _, j := range jobs {
		repos[wire.Scope{Host: j.Host, Repo: j.Repo}] = true
	}
	return slices.Collect(maps.Keys(repos)), nil
}

// completeName adds the host and the owner to a scope that has only a repository's name.
func completeName(scope wire.Scope, known []wire.Scope) (wire.Scope, error) {
	matches := slices.DeleteFunc(slices.Clone(known), func(repo wire.Scope) bool { return !strings.EqualFold(path.Base(repo.Repo), scope.Repo) })
	switch {
	case len(matches) > 1:
		return scope, usagef("several repositories are named %q, so write one of: %s", scope.Repo, repoNames(matches))
	case len(known) == 0:
		return scope, exitError{exitNotFound, fmt.Errorf("the cluster knows no repository yet, so write %q with its owner", scope.Repo)}
	case len(matches) == 0:
		return scope, exitError{exitNotFound, fmt.Errorf("no known repository is named %q; there are: %s", scope.Repo, repoNames(known))}
	}
	return wire.Scope{Host: matches[0].Host, Repo: matches[0].Repo, Pull: scope.Pull}, nil
}

func repoNames(repos []wire.Scope) string {
	const most = 20
	var names []string
	for _, repo := range repos {
		names = append(names, repo.Host+"/"+repo.Repo)
	}
	if slices.Sort(names); len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(repos)-most))
	}
	return withoutControls(strings.Join(names, ", "))
}
