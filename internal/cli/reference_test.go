package cli

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api"
)

var update = flag.Bool("update", false, "rewrite docs/reference.md")

const referenceHead = "# Reference\n\n`make reference` makes this page from the program itself.\n\n" +
	"- [Server flags](#server-flags)\n- [Commands](#commands)\n- [Routes](#routes)\n\n## Server flags\n\n" +
	"`atoll server`, `atoll doctor` and `atoll config check` take these. `--x-y` is also the variable `ATOLL_X_Y`, and the key `x-y` of `--config`.\n" +
	"Atlantis's flags also take its `ATLANTIS_X_Y`.\n"

// machineDefaults differ from one machine to the next.
var machineDefaults = map[string]string{"node-name": "the host's name", "run-slots": "twice the CPUs, at least 4, at most one per GiB"}

func TestReferenceIsCurrent(t *testing.T) {
	var page strings.Builder
	page.WriteString(referenceHead)
	section := ""
	for _, f := range serverCommand().VisibleFlags() {
		if category := f.(cli.CategorizableFlag).GetCategory(); category != section {
			section = category
			fmt.Fprintf(&page, "\n### %s\n\n| Flag | Default | Meaning |\n|---|---|---|\n", section)
		}
		fmt.Fprintf(&page, "| %s | %s | %s |\n", flagNames(f), flagDefault(f), flagUsage(f))
	}
	fmt.Fprintf(&page, "\n## Commands\n\nFlags may come before or after arguments, and `--` ends them. A command that calls a cluster also takes `--addr`, one URL or several, and `--api-secret`\n"+
		"or `--api-secret-file`; these are also `ATOLL_ADDR` and `ATOLL_API_SECRET`.\n\n%s\n\n| Command | Does | Flags |\n|---|---|---|\n", exitCodes)
	describeCommands(&page, "atoll", newApp(nil, nil, nil).Commands)
	describeRoutes(t, &page)

	const path = "../../docs/reference.md"
	if *update {
		if err := os.WriteFile(path, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	stored, _ := os.ReadFile(path)
	if diff := cmp.Diff(string(stored), page.String()); diff != "" {
		t.Errorf("docs/reference.md is stale; run `make reference` (-stored +current):\n%s", diff)
	}
}

func flagNames(f cli.Flag) string {
	names := slices.DeleteFunc(f.Names(), func(name string) bool { return len(name) == 1 })
	return "`--" + strings.Join(names, "`, `--") + "`"
}

func flagDefault(f cli.Flag) string {
	if text, ok := machineDefaults[f.Names()[0]]; ok {
		return text
	}
	if value := strings.Trim(f.(cli.DocGenerationFlag).GetDefaultText(), `"`); !slices.Contains([]string{"", "false", "0", "0s", "any"}, value) {
		return "`" + value + "`"
	}
	return ""
}

// flagUsage turns "the `FILE` of" into "the file of".
func flagUsage(f cli.Flag) string {
	parts := strings.Split(f.(cli.DocGenerationFlag).GetUsage(), "`")
	if len(parts) > 2 && !strings.ContainsAny(parts[1], ":=") && !slices.Contains([]string{"URL", "IP", "ID", "JSON", "MiB"}, parts[1]) {
		parts[1] = strings.ToLower(parts[1])
	}
	return strings.NewReplacer("|", `\|`, "*", `\*`).Replace(strings.Join(parts, ""))
}

func describeCommands(page *strings.Builder, parent string, commands []*cli.Command) {
	for _, c := range commands {
		if c.Hidden {
			continue
		} else if len(c.Subcommands) > 0 && len(c.Flags) == 0 {
			describeCommands(page, parent+" "+c.Name, c.Subcommands)
			continue
		}
		var flags []string
		for _, f := range c.VisibleFlags() {
			if name := f.Names()[0]; !isServerFlag(c, name) && name != "addr" && !strings.HasPrefix(name, "api-secret") {
				text := flagNames(f) + ": " + flagUsage(f)
				if value := flagDefault(f); value != "" {
					text += " (" + value + ")"
				}
				flags = append(flags, text)
			}
		}
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", strings.ReplaceAll(strings.TrimSpace(parent+" "+c.Name+" "+c.ArgsUsage), "|", `\|`), c.Usage, strings.Join(flags, "<br>"))
		describeCommands(page, parent+" "+c.Name, c.Subcommands)
	}
}

func describeRoutes(t *testing.T, page *strings.Builder) {
	var doc struct {
		Paths map[string]map[string]struct {
			Summary  string
			Security []map[string][]string
		}
	}
	data, err := api.Document("")
	if err == nil {
		err = json.Unmarshal(data, &doc)
	}
	if err != nil {
		t.Fatal(err)
	}
	page.WriteString("\n## Routes\n\nEvery node serves their parameters and types at `/v1/openapi.json`. A route without a role has a guard of its own, or needs none.\n\n| Route | Role | Does |\n|---|---|---|\n")
	for _, path := range slices.Sorted(maps.Keys(doc.Paths)) {
		for _, method := range []string{"get", "post", "delete"} {
			if op, ok := doc.Paths[path][method]; ok {
				var roles []string
				for _, scheme := range op.Security {
					roles = slices.Concat(append(slices.Collect(maps.Values(scheme)), roles)...)
				}
				fmt.Fprintf(page, "| `%s %s` | %s | %s |\n", strings.ToUpper(method), path, strings.Join(slices.Compact(roles), ""), op.Summary)
			}
		}
	}
}

func TestNoSecretFlagReachesRuns(t *testing.T) {
	for _, f := range serverFlags() {
		name := strings.TrimSuffix(f.Names()[0], "-file")
		if strings.HasPrefix(f.(cli.DocGenerationFlag).GetUsage(), "read --") && !slices.Contains(secretFlags, name) {
			t.Errorf("--%s is a secret, and secretFlags lacks it", name)
		}
	}
}

// isServerFlag reports whether a command's flag is in the table of the server's.
func isServerFlag(c *cli.Command, name string) bool {
	return c.Name == "server" || (c.Name == "doctor" || c.Name == "check") && slices.ContainsFunc(serverFlags(), func(f cli.Flag) bool { return f.Names()[0] == name })
}
