package terraform

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"
)

var sourceName = regexp.MustCompile(`^[^.].*\.(tf|tofu)(\.json)?$`)

// eachSource visits the configuration files of a module. Errors are left for
// Terraform to report.
func eachSource(dir string, visit func(name string, source []byte)) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); sourceName.MatchString(e.Name()) && isFile(path) {
			source, _ := os.ReadFile(path)
			visit(e.Name(), source)
		}
	}
}

// needs says which commands besides plan need a root module's variables.
// Releases that lack these features refuse variables in those commands.
type needs struct {
	// ephemeral is set if a variable is left out of the plan file, so apply needs it.
	ephemeral bool
	// early is set if OpenTofu evaluates variables before it reads the state or
	// a plan, as for encryption. Then nearly every command needs them.
	early bool
}

var (
	rootSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "terraform"}, {Type: "variable", LabelNames: []string{"name"}}, {Type: "module", LabelNames: []string{"name"}},
	}}
	blockSchema = &hcl.BodySchema{
		Attributes: []hcl.AttributeSchema{{Name: "ephemeral"}, {Name: "source"}, {Name: "version"}},
		Blocks:     []hcl.BlockHeaderSchema{{Type: "encryption"}, {Type: "backend", LabelNames: []string{"type"}}, {Type: "cloud"}},
	}
)

func (c *call) isTofu() bool {
	return strings.HasPrefix(filepath.Base(c.cmd.Path), "tofu") || strings.HasPrefix(filepath.Base(realPath(c.cmd.Path)), "tofu")
}

func (c *call) needs() (n needs) {
	isTofu := c.isTofu()
	n.early = isTofu && strings.Contains(c.getenv("TF_ENCRYPTION"), "var.")
	refers := func(a *hcl.Attribute) bool { return isTofu && a != nil && len(a.Expr.Variables()) > 0 }
	eachSource(c.dir, func(name string, source []byte) {
		for _, block := range rootBlocks(name, source) {
			content, _, _ := block.Body.PartialContent(blockSchema)
			switch block.Type {
			case "variable":
				n.ephemeral = n.ephemeral || content.Attributes["ephemeral"] != nil
			case "module":
				n.early = n.early || refers(content.Attributes["source"]) || refers(content.Attributes["version"])
			case "terraform":
				for _, inner := range content.Blocks {
					settings, _ := inner.Body.JustAttributes()
					for _, setting := range settings {
						n.early = n.early || refers(setting)
					}
					n.early = n.early || inner.Type == "encryption"
				}
			}
		}
	})
	return n
}

// backend returns the type of the root module's backend, or "", and those of its settings that are plain text.
func (c *call) backend() (kind string, settings map[string]string) {
	settings = map[string]string{}
	eachSource(c.dir, func(name string, source []byte) {
		for _, block := range rootBlocks(name, source).OfType("terraform") {
			content, _, _ := block.Body.PartialContent(blockSchema)
			for _, inner := range content.Blocks {
				if inner.Type == "encryption" || kind != "" && !strings.Contains(name, "override.") {
					continue
				}
				kind, settings = append(inner.Labels, inner.Type)[0], map[string]string{}
				attributes, _ := inner.Body.JustAttributes()
				for name, attribute := range attributes {
					if value, problems := attribute.Expr.Value(nil); !problems.HasErrors() && value.Type() == cty.String && !value.IsNull() {
						settings[name] = value.AsString()
					}
				}
			}
		}
	})
	return kind, settings
}

func rootBlocks(name string, source []byte) hcl.Blocks {
	var file *hcl.File
	if strings.HasSuffix(name, ".json") {
		file, _ = json.Parse(source, name)
	} else {
		file, _ = hclsyntax.ParseConfig(source, name, hcl.InitialPos)
	}
	content, _, _ := file.Body.PartialContent(rootSchema)
	return content.Blocks
}

var absoluteOutputPath = regexp.MustCompile(`\boutput_path"?\s*[=:]\s*"(/[^"$]*/)`)

// outputDirs lists the directories that the configuration's archives are
// written to, as far as it spells them out as absolute paths.
func (c *call) outputDirs() (dirs []string) {
	installed, _ := installedModules(c.dataDir())
	modules := map[string]bool{c.dir: true}
	for _, m := range installed {
		modules[c.path(m.Dir)] = true
	}
	for dir := range modules {
		eachSource(dir, func(_ string, source []byte) {
			for _, m := range absoluteOutputPath.FindAllSubmatch(source, -1) {
				dirs = append(dirs, filepath.Clean(string(m[1])))
			}
		})
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}
