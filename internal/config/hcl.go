package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
	"github.com/zclconf/go-cty/cty"

	"github.com/atoll/atoll/fsm"
)

// These limits protect the server. The parser runs in the server's process,
// recurses without a bound, and needs a hundred times a file's size in memory.
const (
	maxCode      = 2 << 20
	maxNesting   = 200
	maxOperators = 10_000
)

// declarations are what selection needs to know of one Terraform file.
type declarations struct {
	// sources are those of its local modules.
	sources []string
	// hasBackend is set by a backend or cloud block, of which a module has one.
	hasBackend bool
	workspace  string
	// unparsed is set if the file is past the limits.
	unparsed bool
}

// codeReader reads Terraform files, each at most once.
type codeReader struct {
	tree  Tree
	files map[string]declarations
}

// workspace returns the name in a module's cloud block, or else the default.
func (c codeReader) workspace(m module) (string, error) {
	files := c.filesOf(m)
	slices.SortStableFunc(files, func(a, b string) int { return cmp.Compare(backendRank(a), backendRank(b)) })
	for _, file := range files {
		d, err := c.read(file)
		if err != nil {
			return "", err
		}
		if isWorkspace(d.workspace) {
			return d.workspace, nil
		}
		if d.hasBackend {
			break
		}
	}
	return fsm.DefaultWorkspace, nil
}

// backendRank puts override files first, since they win, and then the files
// that usually hold the backend, to save reads.
func backendRank(file string) int {
	stem, _, _ := strings.Cut(path.Base(file), ".")
	if stem == "override" || strings.HasSuffix(stem, "_override") {
		return -1
	}
	usual := []string{"backend", "cloud", "terraform", "versions", "providers", "provider", "main"}
	if i := slices.Index(usual, stem); i >= 0 {
		return i
	}
	return len(usual)
}

// calls lists the directories of the local modules that m calls.
func (c codeReader) calls(m module) ([]string, error) {
	var dirs []string
	for _, file := range c.filesOf(m) {
		d, err := c.read(file)
		if err != nil {
			return nil, err
		}
		if d.unparsed {
			return nil, commandErrorf("Atoll cannot tell which modules %s uses: it is past the limit of %d MiB, %d levels of nesting or %d unary and conditional operators.",
				quote(file), maxCode>>20, maxNesting, maxOperators)
		}
		for _, source := range d.sources {
			dirs = append(dirs, path.Join(m.dir, source))
		}
	}
	return dirs, nil
}

// filesOf lists the files that m's distribution would parse, in order.
func (c codeReader) filesOf(m module) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(c.tree.modules[m.dir])), func(file string) bool {
		name := strings.TrimSuffix(file, ".json")
		stem, isTF := strings.CutSuffix(name, ".tf")
		switch {
		case strings.HasPrefix(path.Base(file), "."):
			return true
		case m.distribution != fsm.OpenTofu:
			return !isTF
		case isTF:
			return c.tree.files[stem+".tofu"+file[len(name):]]
		}
		return !strings.HasSuffix(name, ".tofu")
	})
}

func (c codeReader) read(file string) (declarations, error) {
	d, cached := c.files[file]
	if !cached {
		data, err := c.tree.read(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return d, err
		}
		d = parseCode(file, data)
		c.files[file] = d
	}
	return d, nil
}

var worthParsing = regexp.MustCompile(`\b(module|cloud|backend)\b`)

// parseCode extracts what it can from a file. It ignores syntax errors, which
// Terraform will print.
func parseCode(name string, data []byte) (d declarations) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var file *hcl.File
	switch isJSON := strings.HasSuffix(name, ".json"); {
	case !worthParsing.Match(data), isJSON && !json.Valid(data):
		return d
	case len(data) > maxCode, !isJSON && tooDeep(data):
		return declarations{unparsed: true}
	case isJSON:
		file, _ = hcljson.Parse(data, name)
	default:
		file, _ = hclsyntax.ParseConfig(data, name, hcl.InitialPos)
	}
	for _, call := range blocks(file.Body, "module", "name") {
		if source := literal(call.Body, "source"); strings.HasPrefix(source, "./") || strings.HasPrefix(source, "../") || source == ".." {
			d.sources = append(d.sources, source)
		}
	}
	for _, terraform := range blocks(file.Body, "terraform") {
		d.hasBackend = d.hasBackend || len(blocks(terraform.Body, "backend", "type")) > 0
		for _, cloud := range blocks(terraform.Body, "cloud") {
			d.hasBackend = true
			for _, workspaces := range blocks(cloud.Body, "workspaces") {
				d.workspace = literal(workspaces.Body, "name")
			}
		}
	}
	return d
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// tooDeep reports whether a file has too many of the tokens on which the parser
// recurses.
func tooDeep(data []byte) bool {
	tokens, _ := hclsyntax.LexConfig(data, "", hcl.InitialPos)
	var open []hclsyntax.TokenType
	var operators int
	for _, token := range tokens {
		switch token.Type {
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion, hclsyntax.TokenStar, hclsyntax.TokenTemplateControl:
			operators++
		}
		if closer, opens := closers[token.Type]; opens {
			open = append(open, closer)
		} else if len(open) > 0 && open[len(open)-1] == token.Type {
			open = open[:len(open)-1]
		}
		if len(open) > maxNesting || operators > maxOperators {
			return true
		}
	}
	return false
}

func blocks(body hcl.Body, kind string, labels ...string) hcl.Blocks {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: kind, LabelNames: labels}}})
	return content.Blocks
}

// literal returns an attribute that is a plain string, or "".
func literal(body hcl.Body, name string) string {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: name}}})
	attr := content.Attributes[name]
	if attr == nil {
		return ""
	}
	if _, native := attr.Expr.(hclsyntax.Expression); native {
		if template, ok := attr.Expr.(*hclsyntax.TemplateExpr); !ok || !template.IsStringLiteral() {
			return ""
		}
	}
	v, problems := attr.Expr.Value(nil)
	if problems.HasErrors() || v.Type() != cty.String || !v.IsKnown() || v.IsNull() {
		return ""
	}
	return v.AsString()
}
