package cli

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/gitea"
	"github.com/atoll/atoll/internal/forge/github"
	"github.com/atoll/atoll/internal/forge/gitlab"
	"github.com/atoll/atoll/internal/server"
)

// forges configures each forge that has a credential. Gitea comes first, because its
// webhooks also carry GitHub's headers.
func (s *settings) forges(cfg *server.Config) {
	cfg.Gate.Teams = map[string]config.TeamAllowlist{}
	configured := false
	for _, kind := range []struct {
		prefix, hostFlag, teamsFlag string
		connect                     func(webhookSecret string) (forge.Forge, error)
	}{
		{"gitea", "gitea-base-url", "gitea-team-allowlist", s.gitea},
		{"gh", "gh-hostname", "gh-team-allowlist", s.github},
		{"gitlab", "gitlab-hostname", "gitlab-group-allowlist", s.gitlab},
	} {
		token, secretFlag := kind.prefix+"-token", kind.prefix+"-webhook-secret"
		teams, err := config.ParseTeamAllowlist(s.String(kind.teamsFlag))
		s.check(kind.teamsFlag, err)
		if app := kind.prefix == "gh" && (s.Int("gh-app-id") != 0 || s.given("gh-app-key")); !app && !s.given(token) {
			if s.given(secretFlag) || s.String(kind.prefix+"-user") != "" {
				s.warn("there is no --%s, so the other --%s-… flags have no effect", token, kind.prefix)
			}
			continue
		}
		configured = true
		before := len(s.mistakes)
		s.require(s.given(secretFlag), secretFlag, "is required: webhooks must be signed")
		f, err := kind.connect(s.secret(secretFlag))
		switch {
		case err != nil && len(s.mistakes) == before:
			s.mistakes = append(s.mistakes, fmt.Errorf("--%s, --%s or another --%s-… flag: %w", kind.hostFlag, token, kind.prefix, err))
		case err != nil: // an error that is already recorded caused this one
		case slices.ContainsFunc(cfg.Forges, func(other forge.Forge) bool { return other.Host() == f.Host() }):
			s.require(false, kind.hostFlag, "names the host of another forge")
		default:
			cfg.Forges, cfg.Gate.Teams[f.Host()] = append(cfg.Forges, f), teams
		}
	}
	s.require(configured, "gh-token", "or --gh-app-id, --gitlab-token or --gitea-token is required: Atoll needs a forge")
	cfg.Gate.TrustedBots = s.trustedBots(cfg.Forges)
}

// trustedBots never trusts a login on more than one forge, since on the others anyone might take it.
func (s *settings) trustedBots(forges forge.Set) map[string][]string {
	bots := map[string][]string{}
	for _, entry := range commaList(s.String("trusted-bots")) {
		host, login := path.Split(entry)
		hosts := slices.DeleteFunc(slices.Clone(forges), func(f forge.Forge) bool {
			if host == "" { // only GitHub's Apps have such names
				return strings.HasSuffix(login, "[bot]") && len(forges) > 1 && f.Kind() != "github"
			}
			name, _, _ := strings.Cut(f.Host(), ":")
			return !strings.EqualFold(host, f.Host()+"/") && !strings.EqualFold(host, name+"/")
		})
		if len(hosts) == 1 {
			bots[hosts[0].Host()] = append(bots[hosts[0].Host()], strings.TrimPrefix(login, "@"))
		} else if len(forges) > 0 {
			s.require(false, "trusted-bots", fmt.Sprintf("must say which of the forges %q is on, as in %s/%s", entry, forges[0].Host(), login))
		}
	}
	return bots
}

func (s *settings) login(flag string) string { return strings.TrimPrefix(s.String(flag), "@") }

func (s *settings) gitea(webhookSecret string) (forge.Forge, error) {
	// Otherwise a forgotten flag would send a private server's token to gitea.com.
	allowlist, _ := config.ParseAllowlist(s.String("repo-allowlist")) // rules reports a mistake
	s.require(s.String("gitea-base-url") != "" || allowlist.Names("gitea.com"), "gitea-base-url", "is required, unless --repo-allowlist names gitea.com: the token is sent there")
	return gitea.New(gitea.Config{
		BaseURL: cmp.Or(s.String("gitea-base-url"), "https://gitea.com"), User: s.login("gitea-user"),
		Token: s.secret("gitea-token"), WebhookSecret: webhookSecret, PageSize: s.count("gitea-page-size"),
	})
}

func (s *settings) github(webhookSecret string) (forge.Forge, error) {
	account := github.Config{
		Hostname: s.String("gh-hostname"), User: s.login("gh-user"), WebhookSecret: webhookSecret,
		AppID: int64(s.count("gh-app-id")), AppKey: s.secret("gh-app-key"), AppSlug: s.String("gh-app-slug"),
		InstallationID: int64(s.count("gh-app-installation-id")), BypassApply: s.Bool("gh-allow-mergeable-bypass-apply"),
		StatusName: s.String("vcs-status-name"), IgnoreStatusNames: commaList(s.String("ignore-vcs-status-names")), LimitWrites: s.Bool("gh-ration-writes"),
	}
	// The file is read here too, to find a mistake at once.
	if account.Token = s.secret("gh-token"); s.String("gh-token-file") != "" {
		account.Token, account.TokenFile = "", s.path("gh-token-file", "")
	}
	return github.New(account)
}

func (s *settings) gitlab(webhookSecret string) (forge.Forge, error) {
	return gitlab.New(gitlab.Config{
		Hostname: s.String("gitlab-hostname"), User: s.login("gitlab-user"), Token: s.secret("gitlab-token"), WebhookSecret: webhookSecret,
		StatusName: s.String("vcs-status-name"), IgnoreStatusNames: commaList(s.String("ignore-vcs-status-names")),
	})
}
