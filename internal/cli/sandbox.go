package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/internal/server"
	"github.com/atoll/atoll/internal/terraform"
)

// packagedPaths hold secrets and backups on a host that has Atoll's package, and no flag of the server names them.
var packagedPaths = []string{"/etc/atoll/atoll.env", "/etc/atoll/secrets", "/var/lib/atoll-backup"}

// sandbox returns nil if the sandbox is off.
func (s *settings) sandbox(cfg server.Config) *sandbox.Node {
	// YAML tools, Helm among them, turn on and off into true and false.
	on, known := map[string]bool{"on": true, "true": true, "off": false, "false": false}[s.String("sandbox")]
	if s.require(known, "sandbox", "must be on or off"); !on {
		return nil
	}
	home, _ := os.UserHomeDir()
	set := sandbox.Settings{DataDir: cfg.DataDir, Read: s.paths("sandbox-read"), Write: s.paths("sandbox-write"), Hide: []string{cfg.WorkDir}}
	set.Agent = os.Getenv("SSH_AUTH_SOCK")
	if filepath.IsAbs(home) {
		set.Home = home
	}
	hidden := append([]string{s.String("config"), s.String("ssl-key-file"), os.Getenv(credentialsVariable), defaultDataDir}, packagedPaths...)
	for _, flag := range secretFlags {
		hidden = append(hidden, s.String(flag+"-file"))
	}
	for _, path := range hidden {
		if abs, err := absolute(path); path != "" && err == nil {
			// A pipe has been read to its end, and runs need /dev/null and all of /proc.
			if info, err := os.Stat(abs); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
				set.Hide = append(set.Hide, abs)
			}
		}
	}
	// The operator may keep these in the data directory.
	self, _ := os.Executable()
	set.Read = append(set.Read, self)
	if cfg.Rules.Repos != nil {
		for _, policies := range cfg.Rules.Repos.Policies().All() {
			if filepath.IsAbs(policies.Path) && filepath.Clean(policies.Path) != cfg.DataDir {
				set.Read = append(set.Read, policies.Path)
			}
		}
	}
	return sandbox.NewNode(set)
}

func (s *settings) paths(flag string) (paths []string) {
	for _, path := range commaList(strings.Join(s.StringSlice(flag), ",")) {
		abs, err := absolute(path)
		s.check(flag, err)
		paths = append(paths, abs)
	}
	return paths
}

// HideSecretArguments blanks the secrets in this process's command line, which every other
// process can read. os.Args keeps them. It must be called before anything else uses os.Args.
func HideSecretArguments() {
	// A shim's arguments are Terraform's, and a supervisor's are a directory.
	if len(os.Args) > 1 && os.Args[1] != terraform.ShimCommand {
		proc.HideArguments(withoutSecrets(os.Args))
	}
}

// withoutSecrets returns arguments of the same lengths, with stars for the values of secret flags.
func withoutSecrets(args []string) []string {
	shown := slices.Clone(args)
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !strings.HasPrefix(name, "-") || !slices.Contains(secretFlags, strings.TrimLeft(name, "-")):
		case joined:
			shown[i] = name + "=" + strings.Repeat("*", len(value))
		case i+1 < len(args):
			shown[i+1] = strings.Repeat("*", len(args[i+1]))
		}
	}
	return shown
}
