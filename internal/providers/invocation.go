package providers

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// CacheVariable names the plugin cache to Terraform.
const CacheVariable = "TF_PLUGIN_CACHE_DIR"

// invocation holds what the cache needs to know of an init's arguments and
// environment.
type invocation struct {
	// dir is the root module, and dataDir its .terraform.
	dir, dataDir string
	// program is the name of the executable, less any version.
	program string
	// origin distinguishes inits that may find different packages for the same
	// requirement.
	origin            string
	upgrade, readonly bool
	// pluginDir is set if the providers come from a given directory and no other.
	pluginDir bool
	// fromModule is set if the init has yet to download the configuration and
	// any lock file.
	fromModule bool
}

func lookup(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func joinRelative(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func parseInvocation(cmd *exec.Cmd) invocation {
	env := cmd.Environ()
	v := invocation{dir: cmp.Or(cmd.Dir, ".")}
	implicit := strings.NewReplacer(`"`, "", "'", "").Replace(lookup(env, "TF_CLI_ARGS") + " " + lookup(env, "TF_CLI_ARGS_init"))
	args := append(strings.Fields(implicit), cmd.Args[1:]...)
	for i, arg := range args {
		if !strings.HasPrefix(arg, "-") {
			continue
		}
		switch name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "="); name {
		case "chdir":
			v.dir = joinRelative(v.dir, value)
		case "upgrade":
			v.upgrade, _ = strconv.ParseBool(cmp.Or(value, "true"))
		case "lockfile":
			v.readonly = value == "readonly" || !joined && i+1 < len(args) && args[i+1] == "readonly"
		case "plugin-dir":
			v.pluginDir = true
		case "from-module":
			v.fromModule = true
		}
	}
	v.dataDir = joinRelative(v.dir, cmp.Or(lookup(env, "TF_DATA_DIR"), ".terraform"))
	v.program = strings.TrimRight(filepath.Base(cmd.Path), "0123456789.")
	v.origin = digest(v.program, lookup(env, "TF_CLI_CONFIG_FILE"), strconv.FormatBool(v.readonly))
	return v
}

// installed maps the module's providers to their paths, which are often links.
func (v invocation) installed() map[packagePath]string {
	paths := map[packagePath]string{}
	for _, name := range []string{"plugins", "providers"} { // the first is Terraform 0.13's
		dir := filepath.Join(v.dataDir, name)
		for _, p := range packagesIn(dir) {
			paths[p] = p.in(dir)
		}
	}
	return paths
}
