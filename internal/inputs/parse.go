package inputs

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// These limits protect the server. The HCL parser runs in the server's process,
// recurses without a bound, and needs a hundred times a file's size in memory.
const (
	maxCode      = 2 << 20
	maxNesting   = 200
	maxOperators = 10_000
)

// file is what matters here of one parsed file. It does not depend on where
// the file is, and never changes once it is parsed.
type file struct {
	// strings are the expressions that may name a file.
	strings []use
	// names has the values of "local.x", and the defaults of "var.x".
	names map[string]expr
	// sources are those of its module blocks, or of Terragrunt's terraform block.
	sources []expr
	// includes has the paths of Terragrunt's include blocks, by label.
	includes map[string]expr
	// dependencies are the paths of Terragrunt's dependency and dependencies blocks.
	dependencies []expr
	// generates is set if it has a generate block of Terragrunt's that writes something to plan.
	generates bool
	// backend is nil without a backend or cloud block. Its keys are such as "backend.s3.key" and "cloud.workspaces.name".
	backend map[string]expr
	// unreadable is set if the file is past the limits.
	unreadable bool
	digest     [sha256.Size]byte
}

type syntax uint8

const (
	nativeSyntax syntax = iota
	jsonSyntax
	templateSyntax
)

func syntaxOf(name string, as syntax) syntax {
	if as == nativeSyntax && strings.HasSuffix(name, ".json") {
		return jsonSyntax
	}
	return as
}

// maxCached is how many bytes of source each of the cache's two generations stands for.
const maxCached = 8 << 20

// cache keeps parsed files by their content. Every job reads all of a repository's
// projects, and nearly all of those files are the same as in the job before.
var cache struct {
	sync.Mutex
	recent, older map[cacheKey]*file
	size          int
}

type cacheKey struct {
	digest [sha256.Size]byte
	syntax syntax
}

func parseCached(data []byte, as syntax) *file {
	key := cacheKey{sha256.Sum256(data), as}
	cache.Lock()
	f, isRecent := cache.recent[key]
	if !isRecent {
		f = cache.older[key]
	}
	cache.Unlock()
	if isRecent {
		return f
	} else if f == nil {
		f = parse(data, as)
		f.digest = key.digest
	}
	cache.Lock()
	defer cache.Unlock()
	const overhead = 256
	if cache.size += len(data) + overhead; cache.recent == nil || cache.size > maxCached {
		cache.older, cache.recent, cache.size = cache.recent, map[cacheKey]*file{}, len(data)
	}
	cache.recent[key] = f
	return f
}

// parse extracts what it can. It ignores syntax errors, which Terraform will print.
func parse(data []byte, as syntax) *file {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	f := &file{names: map[string]expr{}, includes: map[string]expr{}}
	switch {
	case as == jsonSyntax:
		var root any
		_ = json.Unmarshal(data, &root)
		f.addJSON(nil, root)
	case as == templateSyntax:
		f.addTemplate([]string{""}, data)
	case pastLimits(data, hclsyntax.LexConfig):
		f.unreadable = true
	default:
		parsed, _ := hclsyntax.ParseConfig(data, "", hcl.InitialPos)
		if body, ok := parsed.Body.(*hclsyntax.Body); ok {
			f.addBody(nil, body)
		}
	}
	return f
}

func (f *file) addBody(keys []string, body *hclsyntax.Body) {
	f.addBlock(keys)
	for _, name := range slices.Sorted(maps.Keys(body.Attributes)) {
		f.addAttribute(append(keys, name), body.Attributes[name].Expr)
	}
	for _, block := range body.Blocks {
		f.addBody(slices.Concat(keys, []string{block.Type}, block.Labels), block.Body)
	}
}

func (f *file) addJSON(keys []string, value any) {
	switch value := value.(type) {
	case map[string]any:
		f.addBlock(keys)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			f.addJSON(append(keys, name), value[name])
		}
	case []any:
		for _, element := range value {
			f.addJSON(keys, element)
		}
	case string:
		if len(keys) > 0 {
			f.addTemplate(keys, []byte(value))
		}
	}
}

func (f *file) addTemplate(keys []string, text []byte) {
	switch {
	case !bytes.Contains(text, []byte("${")):
		f.addAttribute(keys, &hclsyntax.LiteralValueExpr{Val: cty.StringVal(string(text))})
	case pastLimits(text, hclsyntax.LexTemplate):
		f.unreadable = true
	default:
		template, _ := hclsyntax.ParseTemplate(text, "", hcl.InitialPos)
		f.addAttribute(keys, template)
	}
}

func isBackend(keys []string) bool {
	return len(keys) > 1 && keys[0] == "terraform" && (keys[1] == "backend" || keys[1] == "cloud")
}

func (f *file) addBlock(keys []string) {
	if isBackend(keys) && f.backend == nil {
		f.backend = map[string]expr{}
	}
	if isBackend(keys) && len(keys) >= 3 && keys[1] == "backend" && keys[2] == "local" {
		f.backend["backend.local"] = expr{}
	}
}

var plannable = regexp.MustCompile(`\b(resource|module|output)\s+"`)

// prose matches the attributes that are written for people.
var prose = regexp.MustCompile(`^(description|error_message|//)$`)

// addAttribute takes an attribute. keys are the types and labels of its blocks, and then its name.
func (f *file) addAttribute(keys []string, e hclsyntax.Expression) {
	block, name := keys[0], keys[len(keys)-1]
	switch depth := len(keys); {
	case isBackend(keys):
		f.addBlock(keys)
		f.backend[strings.Join(keys[1:], ".")] = f.convert(e)
	case name == "source" && (block == "module" && depth == 3 || block == "terraform" && depth == 2):
		f.sources = append(f.sources, f.convert(e))
	case block == "include" && name == "path":
		f.includes[strings.Join(keys[1:depth-1], "")] = f.convert(e)
	case block == "locals" && depth == 2:
		// A directory in a local is often only the start of a path, so it counts where it is used.
		f.names["local."+name] = f.convert(e)
		f.use(f.names["local."+name], asFile)
	case block == "variable" && depth == 3 && name == "default":
		f.names["var."+keys[1]] = expr{kind: oneOf, args: []expr{f.convert(e), {}}}
		f.use(f.names["var."+keys[1]], asText)
	case block == "generate" && name == "contents":
		contents := f.convert(e)
		f.use(contents, asText)
		f.generates = f.generates || slices.ContainsFunc(append(contents.args, contents), func(part expr) bool { return plannable.MatchString(part.text) })
	case block == "dependency" || block == "dependencies":
		// Another unit's files reach this one only through that unit's state.
		values := []hclsyntax.Expression{e}
		if list, ok := e.(*hclsyntax.TupleConsExpr); ok {
			values = list.Exprs
		}
		for _, value := range values {
			if converted := f.convert(value); name == "config_path" || name == "paths" {
				f.dependencies = append(f.dependencies, converted)
			}
		}
	case !prose.MatchString(name):
		f.collect(name, e)
	}
}

var closers = map[hclsyntax.TokenType]hclsyntax.TokenType{
	hclsyntax.TokenOBrace:          hclsyntax.TokenCBrace,
	hclsyntax.TokenOBrack:          hclsyntax.TokenCBrack,
	hclsyntax.TokenOParen:          hclsyntax.TokenCParen,
	hclsyntax.TokenTemplateInterp:  hclsyntax.TokenTemplateSeqEnd,
	hclsyntax.TokenTemplateControl: hclsyntax.TokenTemplateSeqEnd,
}

// pastLimits reports whether source is too long, or has too many of the tokens on which the parser recurses.
func pastLimits(source []byte, lex func([]byte, string, hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)) bool {
	if len(source) > maxCode {
		return true
	}
	tokens, _ := lex(source, "", hcl.InitialPos)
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
