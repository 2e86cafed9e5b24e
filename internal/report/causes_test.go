package report

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
)

// declaredCauses reads the constants of type Cause from the source of package
// fsm, so that a new one is tested without being added to a list.
func declaredCauses(t *testing.T) (causes []fsm.Cause) {
	t.Helper()
	paths, err := filepath.Glob("../../fsm/*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok {
				continue
			}
			if typ, ok := spec.Type.(*ast.Ident); !ok || typ.Name != "Cause" {
				continue
			}
			for _, value := range spec.Values {
				if literal, ok := value.(*ast.BasicLit); ok {
					cause, _ := strconv.Unquote(literal.Value) // the parser has checked it
					causes = append(causes, fsm.Cause(cause))
				}
			}
		}
	}
	return causes
}

func TestEveryCauseHasAWording(t *testing.T) {
	causes := declaredCauses(t)
	if len(causes) != len(wordings) {
		t.Errorf("fsm declares %d causes, and there are %d wordings", len(causes), len(wordings))
	}
	a, db := job(fsm.VerbApply), project("db")
	for _, cause := range causes {
		if w := wordings[cause]; w.brief == nil || w.clause == nil || w.comment == nil {
			t.Errorf("the wording of %q is missing or incomplete", cause)
			continue
		}
		for _, why := range []fsm.Reason{
			{Cause: cause},
			{Cause: cause, Text: "text", Pull: fsm.PullID{Number: 4}, Place: 2, Commit: oldHead, Run: 3},
			{Cause: cause, Text: "undiverged", Pull: fsm.PullID{Number: -4}, Run: 3},
		} {
			for _, text := range []string{
				brief(why), Describe(why, Situation{}), Describe(why, Situation{Ref: true, InterruptedOn: "node2"}), a.explain(why, nil), a.explain(why, &db),
			} {
				if text == "" || strings.Contains(text, "%!") || strings.Contains(text, "%s") {
					t.Errorf("%+v is shown as %q", why, text)
				}
			}
		}
	}
}

func TestUndivergedIsShownInPlainWords(t *testing.T) {
	why := fsm.Reason{Cause: fsm.CauseRequirement, Text: "undiverged"}
	for _, text := range []string{brief(why), Describe(why, Situation{}), job(fsm.VerbApply).explain(why, nil)} {
		if !strings.Contains(text, "branch is behind") {
			t.Errorf("got %q, want it to say that the branch is behind", text)
		}
	}
}

func TestUnknownCauseIsStillShown(t *testing.T) {
	why := fsm.Reason{Cause: "from_the_future", Text: "details"}
	if got, want := Describe(why, Situation{}), "from the future details"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
