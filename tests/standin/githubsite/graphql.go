package githubsite

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"

	"github.com/atoll/atoll/tests/standin"
)

// field is a value that is worked out only when a query asks for it.
type field = func(arguments) any

// arguments are a field's, as JSON has them.
type arguments map[string]any

func (a arguments) text(name string) string {
	text, _ := a[name].(string)
	return text
}

func (a arguments) number(name string) int64 {
	switch n := a[name].(type) {
	case float64:
		return int64(n)
	case int64:
		return n
	}
	return 0
}

// admits reports whether a filter, which may be one value or a list, lets value through.
func (a arguments) admits(name, value string) bool {
	list, _ := a[name].([]any)
	return a[name] == nil || a.text(name) == value || slices.Contains(list, any(value))
}

// failure is the value of a field that is null, and an entry in "errors".
type failure struct{ kind, message string }

// execution is one query's, over objects whose values are plain, or fields, or failures.
type execution struct {
	variables map[string]any
	errors    []object
}

var newerFields = regexp.MustCompile(`stackEntry|requiredReviewers|allowedMergeMethods`)

func (h *hub) serveGraphQL(r *request) reply {
	var body struct {
		Query     string
		Variables map[string]any
	}
	if r.app != nil {
		return refusal(http.StatusUnauthorized, "Bad credentials")
	}
	if !r.decode(&body) {
		return notJSON
	}
	doc, err := parser.ParseQuery(&ast.Source{Input: body.Query})
	if err != nil || len(doc.Operations) != 1 {
		return reply{http.StatusOK, object{"errors": []object{{"message": fmt.Sprint("Parse error: ", err)}}}}
	}
	operation, g := doc.Operations[0], graph{h, r.caller}
	root, cost := g.query(), standin.Read
	if operation.Operation == ast.Mutation {
		root, cost = g.mutation(), standin.Write
	}
	if field := newerFields.FindString(body.Query); h.old && field != "" {
		return reply{http.StatusOK, object{"errors": []object{{"message": "Field '" + field + "' doesn't exist", "extensions": object{"code": "undefinedField"}}}}}
	}
	if allowance := h.spend(r, "graphql", cost); allowance.Exhausted {
		return reply{http.StatusOK, object{"errors": []object{{"type": "RATE_LIMITED", "message": "API rate limit exceeded for " + r.name() + "."}}}}
	} else if allowance.Wait > 0 {
		return tooFast
	}
	x := &execution{variables: body.Variables}
	answer := object{"data": x.complete(root, operation.SelectionSet, nil)}
	if x.errors != nil {
		answer["errors"] = x.errors
	}
	return reply{http.StatusOK, answer}
}

func (x *execution) complete(value any, selections ast.SelectionSet, path []any) any {
	switch v := value.(type) {
	case failure:
		x.errors = append(x.errors, object{"type": v.kind, "message": v.message, "path": path})
		return nil
	case object:
		result := object{}
		x.collect(result, v, selections, path)
		return result
	case []any:
		results := make([]any, len(v))
		for i, item := range v {
			results[i] = x.complete(item, selections, append(slices.Clip(path), i))
		}
		return results
	}
	return value
}

func (x *execution) collect(result, o object, selections ast.SelectionSet, path []any) {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.InlineFragment:
			if o["__typename"] == s.TypeCondition {
				x.collect(result, o, s.SelectionSet, path)
			}
		case *ast.Field:
			if include := s.Directives.ForName("include"); include != nil {
				if wanted, _ := include.Arguments[0].Value.Value(x.variables); wanted == false {
					continue
				}
			}
			value, served := o[s.Name]
			if !served {
				value = failure{"UNSERVED", "The stand-in does not serve the field " + s.Name}
			}
			if resolve, ok := value.(field); ok {
				args := arguments{}
				for _, arg := range s.Arguments {
					args[arg.Name], _ = arg.Value.Value(x.variables) // the parser has checked the literals
				}
				value = resolve(args)
			}
			result[s.Alias] = x.complete(value, s.SelectionSet, append(slices.Clip(path), s.Alias))
		}
	}
}

// connection is the page of items that args ask for. Unlike GitHub's, its
// cursors are offsets.
func connection[T any](args arguments, items []T, render func(T) object) any {
	size := int(max(args.number("first"), args.number("last")))
	if size < 1 || size > maxPageSize {
		return failure{"EXCESSIVE_PAGINATION", "A connection needs a `first` or `last` value from 1 to 100."}
	}
	start, _ := strconv.Atoi(args.text("after"))
	if args["last"] != nil {
		start = max(len(items)-size, 0)
	}
	end, nodes := min(start+size, len(items)), []any{}
	for _, item := range items[min(start, end):end] {
		nodes = append(nodes, render(item))
	}
	return object{"nodes": nodes, "totalCount": len(items), "pageInfo": object{"hasNextPage": end < len(items), "endCursor": strconv.Itoa(end)}}
}

// listOf is a field that is a connection without filters.
func listOf[T any](items []T, render func(T) object) field {
	return func(args arguments) any { return connection(args, items, render) }
}

func itself(o object) object { return o }

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
