package providers

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// lockFile is a .terraform.lock.hcl. One that does not exist has no selections.
type lockFile struct {
	path string
	text []byte
	// selections are by provider address.
	selections map[string]selection
}

type selection struct {
	version string
	hashes  []string
	// list is the offset in the text just after the opening bracket of the
	// hashes.
	list int
}

func (s selection) zips() []string {
	return slices.DeleteFunc(slices.Clone(s.hashes), func(h string) bool { return !strings.HasPrefix(h, "zh:") })
}

func readLockFile(dir string) (lockFile, error) {
	l := lockFile{path: filepath.Join(dir, ".terraform.lock.hcl"), selections: map[string]selection{}}
	var err error
	if l.text, err = readSource(l.path); errors.Is(err, fs.ErrNotExist) {
		return l, nil
	} else if err != nil {
		return l, err
	}
	file, problems := hclsyntax.ParseConfig(l.text, l.path, hcl.InitialPos)
	if problems.HasErrors() {
		return l, problems
	}
	for _, block := range file.Body.(*hclsyntax.Body).Blocks {
		if block.Type != "provider" || len(block.Labels) != 1 {
			continue
		}
		var s selection
		if version := block.Body.Attributes["version"]; version != nil {
			s.version = literal(version.Expr)
		}
		if hashes := block.Body.Attributes["hashes"]; hashes != nil {
			list, ok := hashes.Expr.(*hclsyntax.TupleConsExpr)
			if !ok {
				return l, fmt.Errorf("%s: the hashes are not a list", hashes.SrcRange)
			}
			s.list = list.OpenRange.End.Byte
			for _, item := range list.Exprs {
				s.hashes = append(s.hashes, literal(item))
			}
		}
		l.selections[block.Labels[0]] = s
	}
	return l, nil
}

// of returns the selection that Terraform checks a package against, if there is one.
func (l lockFile) of(p packagePath) (selection, bool) {
	s := l.selections[p.provider()]
	return s, s.version == p.version() && len(s.hashes) > 0
}

// addChecksums adds the entries' h1 checksums, as Terraform would after a
// download.
func (l lockFile) addChecksums(entries []entry) error {
	if len(entries) == 0 {
		return nil
	}
	offset := func(e entry) int { return l.selections[e.Place.provider()].list }
	text := slices.Clone(l.text)
	for _, e := range slices.SortedFunc(slices.Values(entries), func(a, b entry) int { return offset(b) - offset(a) }) {
		text = slices.Insert(text, offset(e), fmt.Appendf(nil, "\n    %q,", e.H1)...)
	}
	return renameio.WriteFile(l.path, text, 0o644, renameio.WithTempDir(filepath.Dir(l.path)))
}

// maxSource bounds what is parsed of a pull request's files.
const maxSource = 1 << 20

func readSource(path string) ([]byte, error) {
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxSource {
		return nil, fmt.Errorf("%s is not a file of at most %d MiB", path, maxSource>>20)
	}
	return os.ReadFile(path)
}

// literal returns an expression's value if that is a constant string, or "".
func literal(expr hcl.Expression) string {
	value, _ := expr.Value(nil)
	if value.Type() != cty.String || !value.IsKnown() || value.IsNull() {
		return ""
	}
	return value.AsString()
}
