package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/server"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:        "doctor",
		Usage:       "check a node's settings, tools, ports, peers and forges before it is started",
		Description: "It takes the flags, variables and --config of `atoll server`.",
		Flags: append(serverFlags(), &cli.StringSliceFlag{
			Name: "repo", Usage: "a `HOST/OWNER/NAME` on which to check the forge's rights (default: those that the allowlist names without a wildcard)",
		}, &cli.StringFlag{
			Name: "live", Usage: "in place of the other checks, try the forge's calls on this scratch `HOST/OWNER/NAME`, with real pull requests",
		}, &cli.StringFlag{
			Name: "confirm", Usage: "the `HOST/OWNER/NAME` of --live again, in place of the question",
		}),
		Action: func(c *cli.Context) error {
			cfg, err := serverConfig(c)
			if err != nil {
				return err
			}
			switch live := c.IsSet("live"); {
			case live && c.IsSet("repo"):
				return usagef("--live checks only its own repository, so leave out --repo")
			case live:
				return doctorLive(c, cfg)
			case c.IsSet("confirm"):
				return usagef("--confirm goes with --live")
			}
			repos, err := reposToExamine(c, cfg)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(c.Context, 5*time.Minute)
			defer cancel()
			t, failures := &table{tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)}, 0
			for _, f := range server.Examine(ctx, cfg, repos) {
				if seen := strings.Join(strings.Fields(f.Seen), " "); f.Remedy == "" {
					t.row("ok", f.Check, seen)
				} else {
					failures++
					t.row("FAIL", f.Check, seen)
					t.row("", "", f.Remedy)
				}
			}
			if len(repos) == 0 {
				t.row("-", "rights", "not checked: name a repository with --repo")
			}
			if err := t.Flush(); err != nil || failures == 0 {
				return err
			}
			return fmt.Errorf("%d of the checks failed", failures)
		},
	}
}

func reposToExamine(c *cli.Context, cfg server.Config) (repos []fsm.Repo, err error) {
	names := c.StringSlice("repo")
	if len(names) == 0 {
		names = slices.DeleteFunc(commaList(c.String("repo-allowlist")), func(rule string) bool {
			return strings.ContainsAny(rule, "*!") || slices.Contains(cfg.UnmatchableRules(), rule) // Examine reports those
		})
	}
	for _, name := range names {
		repo, err := parseForgeRepo(name, cfg)
		if err != nil {
			return nil, err
		}
		repos = append(repos, repo)
	}
	return repos, nil
}

func parseForgeRepo(name string, cfg server.Config) (fsm.Repo, error) {
	host, path, _ := strings.Cut(strings.TrimSuffix(name, ".git"), "/")
	if !strings.Contains(path, "/") || strings.Contains(name, "://") {
		return fsm.Repo{}, usagef("%q is not a repository such as github.com/ops/infra", name)
	}
	repo := fsm.Repo{Host: strings.ToLower(host), Name: path}
	for _, f := range cfg.Forges {
		if strings.HasPrefix(f.Host(), repo.Host+":") { // as in the allowlist, the port may be left out
			repo.Host = f.Host()
		}
	}
	return repo, nil
}
