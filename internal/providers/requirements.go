package providers

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
)

// requirement is something for which an init may download a provider.
// Requirements are a guess. A wrong guess costs a wait or a download, but never
// installs a wrong provider.
type requirement struct {
	// kind is a provider's type, such as aws. It is empty for a remote module,
	// which may bring any.
	kind            string
	source, version string
	// locked is set if source and version are those of the lock file.
	locked bool
}

var exactVersion = regexp.MustCompile(`^\s*=?\s*v?\d[\w.+-]*\s*$`)

// isUnpinned reports whether a new release could change what satisfies the
// requirement.
func (n requirement) isUnpinned() bool { return !exactVersion.MatchString(n.version) }

// findRequirements lists the requirements of the root module in dir.
func findRequirements(dir string, lock lockFile, upgrade bool) (requirements []requirement) {
	s := scan{visited: map[string]bool{}}
	s.module(dir)
	locked := map[string]bool{}
	for address, selected := range lock.selections {
		if !upgrade {
			locked[path.Base(address)] = true
			requirements = append(requirements, requirement{kind: path.Base(address), source: address, version: selected.version, locked: true})
		}
	}
	for _, n := range s.requirements {
		// A lock file has the providers of remote modules too.
		if covered := locked[n.kind] || n.kind == "" && len(locked) > 0; !covered && !slices.Contains(requirements, n) {
			requirements = append(requirements, n)
		}
	}
	return requirements
}

// scan collects the requirements of a module and its local modules. It ignores
// errors in them, which Terraform will print.
type scan struct {
	visited      map[string]bool
	requirements []requirement
}

const maxModules = 256

var (
	sourceFile = regexp.MustCompile(`^[^.].*\.(tf|tofu)(\.json)?$`)

	fileSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{
		{Type: "terraform"},
		{Type: "module", LabelNames: []string{"name"}},
		{Type: "provider", LabelNames: []string{"name"}},
		{Type: "resource", LabelNames: []string{"type", "name"}},
		{Type: "data", LabelNames: []string{"type", "name"}},
		{Type: "ephemeral", LabelNames: []string{"type", "name"}},
	}}
	terraformSchema = &hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: "required_providers"}}}
	moduleSchema    = &hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "source"}, {Name: "version"}}}
)

func (s *scan) module(dir string) {
	if s.visited[dir] || len(s.visited) == maxModules {
		return
	}
	s.visited[dir] = true
	var implied []string
	declared := map[string]bool{"terraform": true} // the built-in provider
	for _, block := range blocksIn(dir) {
		switch block.Type {
		case "terraform":
			content, _, _ := block.Body.PartialContent(terraformSchema)
			for _, required := range content.Blocks {
				attributes, _ := required.Body.JustAttributes()
				for name, attribute := range attributes {
					declared[name] = true
					s.requirements = append(s.requirements, parseRequirement(name, attribute.Expr))
				}
			}
		case "module":
			s.call(dir, block.Body)
		default:
			name, _, _ := strings.Cut(block.Labels[0], "_")
			implied = append(implied, name)
		}
	}
	for _, name := range implied {
		if !declared[name] {
			declared[name] = true
			s.requirements = append(s.requirements, requirement{kind: name})
		}
	}
}

func (s *scan) call(dir string, body hcl.Body) {
	content, _, _ := body.PartialContent(moduleSchema)
	var n requirement
	if source := content.Attributes["source"]; source != nil {
		n.source = literal(source.Expr)
	}
	if version := content.Attributes["version"]; version != nil {
		n.version = literal(version.Expr)
	}
	if strings.HasPrefix(n.source, "./") || strings.HasPrefix(n.source, "../") {
		s.module(filepath.Join(dir, n.source))
	} else {
		s.requirements = append(s.requirements, n)
	}
}

func parseRequirement(name string, expr hcl.Expression) requirement {
	n := requirement{version: literal(expr)}
	pairs, _ := hcl.ExprMap(expr)
	for _, pair := range pairs {
		switch literal(pair.Key) {
		case "source":
			n.source = strings.ToLower(literal(pair.Value))
		case "version":
			n.version = literal(pair.Value)
		}
	}
	n.kind = path.Base(cmp.Or(n.source, name))
	return n
}

func blocksIn(dir string) (blocks hcl.Blocks) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if !sourceFile.MatchString(e.Name()) {
			continue
		}
		text, err := readSource(filepath.Join(dir, e.Name()))
		if err != nil {
			continue
		}
		var file *hcl.File
		if strings.HasSuffix(e.Name(), ".json") {
			file, _ = hcljson.Parse(text, e.Name())
		} else {
			file, _ = hclsyntax.ParseConfig(text, e.Name(), hcl.InitialPos)
		}
		content, _, _ := file.Body.PartialContent(fileSchema)
		blocks = append(blocks, content.Blocks...)
	}
	return blocks
}
