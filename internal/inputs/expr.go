package inputs

import (
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// expr is an HCL expression, reduced to the ways in which people build a path.
// The zero value stands for any text.
type expr struct {
	kind exprKind
	text string
	args []expr
}

type exprKind uint8

const (
	unknown exprKind = iota
	// literal is text.
	literal
	// concat is its args, one after the other.
	concat
	// oneOf is any of its args.
	oneOf
	// reference is the name in text, such as "local.dir" or "path.module".
	reference
	// call is the function in text, with args.
	call
)

// use is an expression, with what its place says about it.
type use struct {
	value expr
	as    role
}

type role uint8

const (
	// asText is any string. It counts if it looks like a path, or has words that do.
	asText role = iota
	// asFile counts only if it is exactly the name of a file.
	asFile
	// asPath is known to be the path of a file or a directory.
	asPath
	// asTemplate is the path of a template, which may itself read files.
	asTemplate
	// asCommand is a command line, or a word of one, that may be executed during a plan.
	asCommand
)

func (f *file) use(value expr, as role) {
	if value.kind != unknown {
		f.strings = append(f.strings, use{value, as})
	}
}

// pathAttribute matches the names of attributes that usually hold a path.
var pathAttribute = regexp.MustCompile(`(^|_)(dir|directory|folder|path|file|filename|source|chart|context)s?$`)

// commandAttribute matches the commands of the external data source, of shell providers and of Terragrunt's hooks.
var commandAttribute = regexp.MustCompile(`^(program|execute|read)$`)

// collect records the strings in the value of an attribute.
func (f *file) collect(name string, e hclsyntax.Expression) {
	switch list, isList := e.(*hclsyntax.TupleConsExpr); {
	case isList:
		for _, element := range list.Exprs {
			f.collect(name, element)
		}
	case pathAttribute.MatchString(name):
		f.use(f.convert(e), asPath)
	case commandAttribute.MatchString(name):
		f.use(f.convert(e), asCommand)
	default:
		f.use(f.convert(e), asText)
	}
}

// convert reduces an expression. The strings in those parts of it that do not
// become part of its value are recorded on the way.
func (f *file) convert(e hclsyntax.Expression) expr {
	var parts []hclsyntax.Expression
	switch e := e.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() == cty.String && e.Val.IsKnown() && !e.Val.IsNull() {
			return expr{kind: literal, text: e.Val.AsString()}
		}
	case *hclsyntax.TemplateExpr:
		if len(e.Parts) == 1 {
			return f.convert(e.Parts[0])
		}
		return f.convertAll(concat, "", e.Parts...)
	case *hclsyntax.TemplateWrapExpr:
		return f.convert(e.Wrapped)
	case *hclsyntax.ParenthesesExpr:
		return f.convert(e.Expression)
	case *hclsyntax.ConditionalExpr:
		f.convert(e.Condition)
		return f.convertAll(oneOf, "", e.TrueResult, e.FalseResult)
	case *hclsyntax.ScopeTraversalExpr:
		return convertReference(e.Traversal)
	case *hclsyntax.FunctionCallExpr:
		return f.convertCall(e)
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			f.collect(hcl.ExprAsKeyword(item.KeyExpr), item.ValueExpr)
			f.collect("", item.KeyExpr)
		}
	case *hclsyntax.ObjectConsKeyExpr:
		return f.convert(e.Wrapped)
	case *hclsyntax.TupleConsExpr:
		parts = e.Exprs
	case *hclsyntax.ForExpr:
		parts = []hclsyntax.Expression{e.CollExpr, e.KeyExpr, e.ValExpr, e.CondExpr}
	case *hclsyntax.TemplateJoinExpr:
		parts = []hclsyntax.Expression{e.Tuple}
	case *hclsyntax.IndexExpr:
		parts = []hclsyntax.Expression{e.Collection, e.Key}
	case *hclsyntax.RelativeTraversalExpr:
		parts = []hclsyntax.Expression{e.Source}
	case *hclsyntax.SplatExpr:
		parts = []hclsyntax.Expression{e.Source}
	case *hclsyntax.BinaryOpExpr:
		parts = []hclsyntax.Expression{e.LHS, e.RHS}
	case *hclsyntax.UnaryOpExpr:
		parts = []hclsyntax.Expression{e.Val}
	}
	for _, part := range parts {
		f.collect("", part)
	}
	return expr{}
}

func (f *file) convertAll(kind exprKind, text string, args ...hclsyntax.Expression) expr {
	e := expr{kind: kind, text: text, args: make([]expr, len(args))}
	for i, arg := range args {
		e.args[i] = f.convert(arg)
	}
	return e
}

func convertReference(t hcl.Traversal) expr {
	name := t.RootName()
	if name != "path" && name != "local" && name != "var" && name != "include" {
		return expr{}
	}
	names := []string{name}
	for _, step := range t[1:] {
		attribute, ok := step.(hcl.TraverseAttr)
		if !ok {
			return expr{}
		}
		names = append(names, attribute.Name)
	}
	return expr{kind: reference, text: strings.Join(names, ".")}
}

var (
	readsFile = regexp.MustCompile(`^(file\w*|templatefile|sops_decrypt_file|read_tfvars_file|mark_as_read)$`)
	// evaluated matches the functions that scope.call knows.
	evaluated = regexp.MustCompile(`^(dirname|basename|find_in_parent_folders|read_terragrunt_config|path_relative_\w+|get_\w+_(dir|root))$`)
	// formatVerb matches what format replaces, and globSyntax what fileset does.
	formatVerb = regexp.MustCompile(`%[^a-zA-Z%]*[a-zA-Z]`)
	globSyntax = regexp.MustCompile(`\*\*/|[*?]+|\[[^\]]*\]|\{[^}]*\}`)
)

var slash = expr{kind: literal, text: "/"}

func (f *file) convertCall(c *hclsyntax.FunctionCallExpr) expr {
	if c.Name == "join" && len(c.Args) == 2 {
		if list, ok := c.Args[1].(*hclsyntax.TupleConsExpr); ok {
			joined, separator := expr{kind: concat}, f.convert(c.Args[0])
			for _, element := range list.Exprs {
				joined.args = append(joined.args, separator, f.convert(element))
			}
			joined.args = joined.args[min(1, len(joined.args)):]
			return joined
		}
	}
	e := f.convertAll(call, c.Name, c.Args...)
	args := e.args
	switch {
	case c.Name == "read_terragrunt_config", c.Name == "find_in_parent_folders":
		f.use(e, asFile) // so that it is evaluated wherever its result goes
		return e
	case evaluated.MatchString(c.Name):
		return e
	case len(args) == 0:
	case c.Name == "abspath", c.Name == "pathexpand", c.Name == "tostring", c.Name == "trimspace":
		return args[0]
	case c.Name == "try", c.Name == "coalesce":
		return expr{kind: oneOf, args: args}
	case c.Name == "get_env":
		return expr{kind: oneOf, args: append(args[1:], expr{})}
	case c.Name == "format" && args[0].kind == literal && !strings.Contains(args[0].text, "%["):
		return expandFormat(args[0].text, args[1:])
	case c.Name == "fileset" && len(args) == 2:
		f.use(expr{kind: concat, args: []expr{args[0], slash, {kind: call, text: "glob", args: args[1:]}}}, asPath)
		return expr{}
	case c.Name == "run_cmd":
		for _, arg := range args {
			f.use(arg, asCommand)
		}
		return expr{}
	case c.Name == "templatefile":
		f.use(args[0], asTemplate)
		return expr{}
	case readsFile.MatchString(c.Name):
		f.use(args[0], asPath)
		return expr{}
	}
	for _, arg := range args {
		f.use(arg, asText)
	}
	return expr{}
}

func expandFormat(format string, args []expr) expr {
	e := expr{kind: concat}
	pieces := formatVerb.Split(format, -1)
	for i, piece := range pieces {
		e.args = append(e.args, expr{kind: literal, text: piece})
		if i < len(args) && i < len(pieces)-1 {
			e.args = append(e.args, args[i])
		} else if i < len(pieces)-1 {
			e.args = append(e.args, expr{})
		}
	}
	return e
}
