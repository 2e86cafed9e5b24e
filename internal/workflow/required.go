package workflow

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/atoll/atoll/fsm"
)

// maxSourceFile bounds what the server reads of a pull request's files.
const maxSourceFile = 1 << 20

var (
	sourceFile   = regexp.MustCompile(`^([^.].*)\.(tf|tofu)(\.json)?$`)
	exactVersion = regexp.MustCompile(`^\s*=?\s*(v?\d[\w.+-]*)\s*$`)
)

// requiredVersion returns a module's required_version if it has exactly one,
// and also the version if the constraint allows only one. It ignores errors in
// the files, which Terraform will print.
func requiredVersion(checkout, dir string, d fsm.Distribution) (required version.Constraints, exact string) {
	root, err := os.OpenRoot(checkout)
	if err != nil {
		return nil, ""
	}
	defer root.Close()
	dir, _ = filepath.Rel(checkout, dir)
	exists := func(name string) bool {
		info, err := root.Stat(filepath.Join(dir, name))
		return err == nil && info.Mode().IsRegular()
	}
	var found []string
	entries, _ := fs.ReadDir(root.FS(), dir)
	for _, e := range entries {
		m := sourceFile.FindStringSubmatch(e.Name())
		switch {
		case m == nil, d != fsm.OpenTofu && m[2] == "tofu":
		case d == fsm.OpenTofu && m[2] == "tf" && exists(m[1]+".tofu"+m[3]):
		default:
			found = append(found, requirementsIn(root, filepath.Join(dir, e.Name()))...)
		}
	}
	if len(found) != 1 {
		return nil, ""
	}
	required, err = version.NewConstraint(found[0])
	if err != nil {
		return nil, ""
	}
	if m := exactVersion.FindStringSubmatch(found[0]); m != nil {
		exact = m[1]
	}
	return required, exact
}

func requirementsIn(root *os.Root, path string) []string {
	if info, err := root.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxSourceFile {
		return nil
	}
	source, _ := root.ReadFile(path)
	switch {
	case !strings.Contains(string(source), "required_version"):
		return nil
	case strings.HasSuffix(path, ".json"):
		return requirementsInJSON(source)
	}
	return requirementsInHCL(source)
}

// requirementsInHCL uses only the lexer. The parser recurses without a bound,
// so a deeply nested file could crash the server.
func requirementsInHCL(source []byte) (found []string) {
	tokens, _ := hclsyntax.LexConfig(source, "", hcl.InitialPos)
	tokens = slices.DeleteFunc(tokens, func(t hclsyntax.Token) bool { return t.Type == hclsyntax.TokenComment })
	matchesAt := func(at int, words ...string) bool {
		return at >= 0 && at+len(words) < len(tokens) &&
			slices.EqualFunc(tokens[at:at+len(words)], words, func(t hclsyntax.Token, word string) bool { return string(t.Bytes) == word })
	}
	depth, inTerraform := 0, false
	for i, token := range tokens {
		switch {
		case token.Type == hclsyntax.TokenOBrace:
			if depth++; depth == 1 {
				inTerraform = matchesAt(i-1, "terraform")
			}
		case token.Type == hclsyntax.TokenCBrace:
			depth--
		case depth == 1 && inTerraform && matchesAt(i, "required_version", "=", `"`):
			found = append(found, string(tokens[i+3].Bytes))
		}
	}
	return found
}

func requirementsInJSON(source []byte) (found []string) {
	type block struct {
		RequiredVersion string `json:"required_version"`
	}
	var one struct{ Terraform block }
	var many struct{ Terraform []block }
	if json.Unmarshal(source, &one) == nil {
		many.Terraform = []block{one.Terraform}
	} else if json.Unmarshal(source, &many) != nil {
		return nil
	}
	for _, b := range many.Terraform {
		if b.RequiredVersion != "" {
			found = append(found, b.RequiredVersion)
		}
	}
	return found
}
