package cli

import (
	"errors"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/internal/config"
)

// checkServer is what `atoll config check` knows of the server.
type checkServer struct {
	server *config.Server
	// repoConfig names the server's repos.yaml. It is empty if there is none.
	repoConfig string
	// isExcluded is set if the allowlist leaves out --repo.
	isExcluded bool
	noAutoplan bool
}

// readServer reads the settings that bear on a repository's config, as the server does.
func (k *checker) readServer(c *cli.Context) error {
	if !slices.ContainsFunc(c.Command.Flags, func(f cli.Flag) bool {
		return bearsOnConfigs(f) && c.IsSet(f.Names()[0]) && c.Value(f.Names()[0]) != ""
	}) {
		k.server = config.PermissiveServer()
		return nil
	}
	s := &settings{Context: c}
	s.readConfigFile()
	k.server, k.noAutoplan = s.repoConfig(s.distribution()), s.Bool("disable-autoplan")
	if s.String("repo-allowlist") != "" {
		k.isExcluded = !s.allowlist().Allows(k.repo) && k.repo.Name != ""
	}
	if k.repoConfig = s.String("repo-config"); s.String("repo-config-json") != "" {
		k.repoConfig = "--repo-config-json"
	}
	if k.repoConfig != "" {
		k.valid = []string{k.repoConfig}
	}
	k.warnings = s.warnings
	return errors.Join(s.mistakes...)
}

// bearsOnConfigs reports whether setting the flag describes a server. A credential or a
// data directory does not, since people have those in their environment for other commands.
func bearsOnConfigs(f cli.Flag) bool {
	return slices.Contains([]string{"Repositories", "Projects"}, f.(cli.CategorizableFlag).GetCategory()) ||
		slices.Contains([]string{"config", "default-tf-distribution", "silence-no-projects"}, f.Names()[0])
}
