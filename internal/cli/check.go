package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/internal/config"
)

func configCommand() *cli.Command {
	return &cli.Command{Name: "config", Usage: "work with atlantis.yaml and repos.yaml", Subcommands: []*cli.Command{{
		Name:      "check",
		Usage:     "validate a repository's config offline, and list its projects",
		ArgsUsage: "[FILE]",
		Description: "FILE defaults to the config in the current directory. The directory that holds it is treated as the repository.\n" +
			"With the flags, variables or --config of `atoll server`, it judges as that server would. It needs none of the credentials.\n" +
			"Without them, every override and workflow name is allowed.\n" +
			"Warnings go to standard error. The exit code is 0 if the files are valid, and 1 if not.",
		Flags: append(serverFlags(),
			&cli.StringFlag{Name: "repo", Usage: "the repository, as `HOST/OWNER/NAME`, to match with --repo-allowlist and the ids in --repo-config"},
			&cli.StringFlag{Name: "branch", Usage: "the base `BRANCH`; without it the projects of all branches are listed"},
			&cli.GenericFlag{Name: "changed", Value: &wordsFlag{}, Usage: "list the projects that a change to `PATH...` would plan, and why; -- ends the paths"},
			jsonFlag()),
		Action: func(c *cli.Context) error {
			args, err := readCheckArgs(c)
			if err != nil {
				return onUsageError(c, err, false)
			}
			k := checker{checkArgs: args}
			if err = k.readServer(c); err == nil {
				err = k.check()
			}
			for _, warning := range k.warnings {
				_, _ = fmt.Fprintln(c.App.ErrWriter, "Warning:", warning)
			}
			if err != nil {
				return err
			}
			return k.print(c)
		},
	}}}
}

// checker is one run of `atoll config check`.
type checker struct {
	checkArgs
	checkServer
	valid, warnings []string
	projects        []config.Project
}

func (k *checker) warnf(format string, args ...any) {
	k.warnings = append(k.warnings, fmt.Sprintf(format, args...))
}

func (k *checker) check() error {
	dir, err := openCheckDir(k.file)
	if err != nil {
		return err
	}
	defer dir.close()
	rules, repo, err := k.chooseRules(dir)
	switch {
	case err != nil:
		return err
	case repo.File != "":
		k.valid = append(k.valid, repo.File)
	case k.repoConfig == "" && k.changed == nil:
		return fmt.Errorf("the current directory has none of %s; name the file to check", strings.Join(rules.ConfigFiles(), ", "))
	}
	// The directory is walked only if necessary. A config file that was copied without
	// its repository may be in a huge directory.
	if repo.HasGlobs() || k.changed != nil {
		if repo, err = dir.load(rules, append(dir.walk(), k.assumedFiles(repo, dir)...)); err != nil {
			return err
		}
	}
	k.warnings = slices.Concat(k.warnings, repo.Warnings, repo.Advice)
	k.projects = repo.Projects()
	if missing := dir.missing(k.projects); !dir.configOnly(k.projects) {
		for _, name := range missing {
			k.warnf("%s: the directory %q does not exist, so its project is never planned", repo.File, name)
		}
	}
	if !rules.Served {
		k.warnf("the server ignores pull requests into %q, since its \"branch\" does not match", k.branch)
	}
	if k.isExcluded {
		k.warnf("the server ignores %s, since --repo-allowlist leaves it out", k.repo)
	}
	if k.changed != nil {
		return k.selectChanged(rules, repo)
	}
	return nil
}

// chooseRules finds the server's rules for the repository. Without --repo, it takes the
// first rules under which the file is valid.
func (k *checker) chooseRules(dir *checkDir) (config.Rules, *config.Repo, error) {
	guesses := []config.Guess{{Rules: k.server.For(k.repo, k.branch)}}
	if k.repo.Name == "" {
		guesses = k.server.Guesses(k.branch)
	}
	var repo *config.Repo
	var err error
	load := func(g config.Guess) bool {
		repo, err = dir.load(g.Rules, nil)
		return err == nil
	}
	chosen := slices.IndexFunc(guesses, load)
	guess := guesses[max(chosen, 0)]
	if chosen < 0 {
		load(guess)
	}
	switch {
	case err == nil && repo.File == "" && k.changed == nil:
	case guess.ID != "":
		k.warnf("%s: assuming that the id %s matches this repository; --repo says which do", k.repoConfig, guess.ID)
	case len(guesses) > 1:
		k.warnf("%s: using only the entries that match every repository; --repo adds the others", k.repoConfig)
	}
	return guess.Rules, repo, err
}

// assumedFiles returns the files to assume exist if the config was copied without its repository.
func (k *checker) assumedFiles(repo *config.Repo, dir *checkDir) []string {
	projects := repo.Projects()
	if k.changed == nil || !dir.configOnly(projects) {
		return nil
	}
	k.warnf("%s: none of its projects' directories is here; assuming that they and the changed files exist", repo.File)
	files := slices.Clone(k.changed)
	for _, name := range dir.missing(projects) {
		files = append(files, name+"/.keep")
	}
	return files
}

func (k *checker) selectChanged(rules config.Rules, repo *config.Repo) error {
	if k.projects = nil; !rules.Served || k.isExcluded {
		return nil
	}
	all, err := repo.Changed(k.changed, false)
	if err != nil {
		return err
	}
	if k.noAutoplan {
		for _, p := range all {
			k.warnf("--disable-autoplan is set, so only a comment plans %s: %s", p.Project, p.Why)
		}
		return nil
	}
	if k.projects, err = repo.Changed(k.changed, true); err != nil {
		return err
	}
	automatic := k.projects
	for _, p := range all {
		if len(automatic) > 0 && automatic[0].Project == p.Project {
			automatic = automatic[1:]
		} else {
			k.warnf("%s has autoplan off, so only a comment plans it: %s", p.Project, p.Why)
		}
	}
	return nil
}

func (k *checker) print(c *cli.Context) error {
	if k.json {
		type project struct {
			Name      string `json:"name"`
			Dir       string `json:"dir"`
			Workspace string `json:"workspace"`
			Why       string `json:"why,omitempty"`
		}
		projects := []project{}
		for _, p := range k.projects {
			projects = append(projects, project{p.Name, p.Dir, p.Workspace, p.Why})
		}
		out := json.NewEncoder(c.App.Writer)
		out.SetIndent("", "  ")
		return out.Encode(map[string]any{"projects": projects})
	}
	t := &table{tabwriter.NewWriter(c.App.Writer, 0, 0, 2, ' ', 0)}
	for _, name := range k.valid {
		t.row(name + " is valid.")
	}
	switch {
	case len(k.projects) > 0 && k.changed != nil:
		t.row("NAME", "DIR", "WORKSPACE", "WHY")
	case len(k.projects) > 0:
		t.row("NAME", "DIR", "WORKSPACE", "WORKFLOW")
	case k.changed != nil:
		t.row("No project would be planned.")
	}
	for _, p := range k.projects {
		t.row(cmp.Or(p.Name, "-"), p.Dir, p.Workspace, cmp.Or(p.Why, p.WorkflowName))
	}
	return t.Flush()
}
