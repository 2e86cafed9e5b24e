package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	goversion "github.com/hashicorp/go-version"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/dispatch"
	"github.com/atoll/atoll/internal/report"
	"github.com/atoll/atoll/internal/runner"
	"github.com/atoll/atoll/internal/server"
)

// rules reads the flags that control what pull requests may do and how jobs run.
func (s *settings) rules(cfg *server.Config) {
	repos := s.repoConfig(cfg.Distribution)
	cfg.Filter = dispatch.Filter{Allowlist: s.allowlist(), SilenceAllowlist: s.Bool("silence-allowlist-errors"), Grammar: s.grammar()}
	cfg.Gate = dispatch.Gate{
		Repos: repos, AllowReaders: !s.Bool("require-write-access"), AllowForks: s.Bool("allow-fork-prs"),
		AllowDrafts: s.Bool("allow-draft-prs"), NoAutoplan: s.Bool("disable-autoplan"),
		NoAutoplanLabel: s.String("disable-autoplan-label"), NoAutomergeLabel: s.String("disable-automerge-label"), NoUnlockLabel: s.String("disable-unlock-label"),
		SilenceForks: s.Bool("silence-fork-pr-errors"), SilenceNoProjects: s.Bool("silence-no-projects"),
		SilenceStatusNoPlans: s.Bool("silence-vcs-status-no-plans"), SilenceStatusNoProjects: s.Bool("silence-vcs-status-no-projects"),
		PendingApply: s.Bool("pending-apply-status"), Emoji: strings.Trim(s.String("emoji-reaction"), ":"),
	}
	cfg.Rules = runner.Rules{
		Repos: repos, CheckoutMerge: s.String("checkout-strategy") == "merge", Untracked: s.Bool("include-git-untracked-files"),
		FailOnHookError: s.Bool("fail-on-pre-workflow-hook-error"), DismissApprovals: s.Bool("discard-approval-on-plan"),
		Policies: s.Bool("enable-policy-checks"), PoolSize: s.count("parallel-pool-size"),
		DefaultVersion: strings.TrimPrefix(s.String("default-tf-version"), "v"),
	}
	s.require(cfg.Rules.CheckoutMerge || s.String("checkout-strategy") == "branch", "checkout-strategy", "must be branch or merge")
	if v := cfg.Rules.DefaultVersion; v != "" {
		_, err := goversion.NewVersion(v)
		s.require(err == nil, "default-tf-version", "must be one version, such as 1.9.2")
	}
	if method := s.String("automerge-method"); method != "" {
		var err error
		cfg.Rules.MergeMethod, err = comment.ParseMergeMethod(method)
		s.check("automerge-method", err)
	}
	cfg.Style = report.Style{
		HideOutdated: s.Bool("hide-prev-plan-comments"), HideUnchanged: s.Bool("hide-unchanged-plan-comments"),
		QuietPolicies: s.Bool("quiet-policy-checks"), NoFolding: s.Bool("disable-markdown-folding"), ColourNested: s.Bool("enable-diff-markdown-format"),
	}
}

func (s *settings) allowlist() config.Allowlist {
	rules := s.String("repo-allowlist")
	if rules == "" {
		s.require(false, "repo-allowlist", "is required: it names the repositories whose code may run here, such as 'gitea.example.com/ops/*'")
		return config.Allowlist{}
	}
	allowlist, err := config.ParseAllowlist(rules)
	s.check("repo-allowlist", err)
	return allowlist
}

func (s *settings) grammar() comment.Parser {
	p := comment.Parser{Regexp: s.Bool("enable-regexp-cmd"), Rules: comment.Rules{
		BlockedArgs:  append([]string{}, splitList(s.String("blocked-extra-args"))...),
		VarFileRoots: commaList(s.String("var-file-allowlist")), NoApplyAll: s.Bool("disable-apply-all"),
	}}
	if name := s.String("executable-name"); name != "" {
		s.require(!strings.ContainsFunc(name, unicode.IsSpace), "executable-name", "must be one word")
		p.Names = []string{name}
	}
	s.require(!slices.ContainsFunc(p.VarFileRoots, func(dir string) bool { return !filepath.IsAbs(dir) }), "var-file-allowlist", "takes absolute paths")
	var err error
	p.Allowed, err = comment.ParseAllowed(splitList(s.String("allow-commands")))
	s.check("allow-commands", err)
	return p
}

func (s *settings) repoConfig(distribution fsm.Distribution) *config.Server {
	flag, name := "repo-config", s.String("repo-config")
	var data []byte
	var err error
	switch inline := s.String("repo-config-json"); {
	case name != "" && inline != "":
		err = errors.New("it cannot go with --repo-config-json")
	case inline != "":
		flag, name, data = "repo-config-json", "the JSON", []byte(inline)
	case name != "":
		data, err = readBounded(os.Open, s.path(flag, ""))
	}
	s.check(flag, err)
	repos, err := config.ParseServer(name, data, config.Defaults{
		Automerge: s.Bool("automerge"), SerialPlan: !s.Bool("parallel-plan"), ParallelApply: s.Bool("parallel-apply"),
		PolicyChecks: s.Bool("enable-policy-checks"), NoLocking: s.Bool("disable-repo-locking"),
		Autodiscover: s.String("autodiscover-mode"), AutoplanFiles: commaList(s.String("autoplan-file-list")),
		AutoplanModules: s.moduleAutoplan(), ModulesFromProjects: commaList(s.String("autoplan-modules-from-projects")),
		RestrictFileList: s.Bool("restrict-file-list"), SilenceNoProjects: s.Bool("silence-no-projects"), Distribution: distribution,
	})
	if err != nil {
		s.mistakes = append(s.mistakes, err) // it names the file or the flag
		return nil
	}
	for _, warning := range slices.Concat(repos.Warnings(), repos.Advice()) {
		if !slices.Contains(s.warnings, warning) { // the two lists overlap
			s.warnings = append(s.warnings, warning)
		}
	}
	return repos
}

func (s *settings) moduleAutoplan() config.ModuleAutoplan {
	switch {
	case !s.IsSet("autoplan-modules"):
		return config.ModulesByDefault
	case s.Bool("autoplan-modules"):
		return config.ModulesAlways
	}
	return config.ModulesOff
}
