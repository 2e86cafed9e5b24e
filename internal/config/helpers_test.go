package config

import (
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/inputs"
)

var infra = fsm.Repo{Host: "git.test:3000", Name: "ops/infra"}

// files is a commit: contents by name.
type files map[string]string

func (f files) with(names string) files {
	for name := range strings.FieldsSeq(names) {
		f[name] = ""
	}
	return f
}

func (f files) read(name string) ([]byte, error) {
	if content, ok := f[name]; ok {
		return []byte(content), nil
	}
	return nil, fs.ErrNotExist
}

func (f files) tree() Tree { return treeOf(slices.Collect(maps.Keys(f)), f.read) }

// v3 makes a commit with a config and some empty files.
func v3(config, names string) files {
	return files{"atlantis.yaml": "version: 3\n" + config}.with(names)
}

// rulesOf returns the rules for infra's main branch. "" is no file, and "*" allows everything.
func rulesOf(t testing.TB, server string, d Defaults) Rules {
	t.Helper()
	var data []byte
	if server == "*" {
		server = "repos: [{id: /.*/, allow_custom_workflows: true, allowed_overrides: [" + strings.Join(overridable, ",") + "]}]"
	}
	if server != "" {
		data = []byte(server)
	}
	return must(ParseServer("repos.yaml", data, d))(t).For(infra, "main")
}

func load(t testing.TB, server string, d Defaults, f files) *Repo {
	t.Helper()
	return must(rulesOf(t, server, d).Load(f.tree()))(t)
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func sample(t testing.TB, name string) string {
	return string(must(os.ReadFile("testdata/" + name))(t))
}

// ids names projects as their statuses do, less the default workspace.
func ids(projects []Project) string {
	var names []string
	for _, p := range projects {
		names = append(names, strings.TrimSuffix(p.String(), "/default"))
	}
	return strings.Join(names, " ")
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("error: %v\n want: %s", err, want)
	}
}

// wantLines checks that each line holds the text in its place.
func wantLines(t testing.TB, lines []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(lines, want, strings.Contains) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(lines, "\n"), strings.Join(want, "\n"))
	}
}

func treeOf(names []string, read func(string) ([]byte, error)) Tree {
	return NewTree(inputs.Commit{Files: names, Read: read})
}
