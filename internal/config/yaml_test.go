package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	around := func(before, after string) func(string) string {
		return func(s string) string { return before + s + after }
	}
	encode := func(e encoding.Encoding) func(string) string {
		return func(s string) string { return must(e.NewEncoder().String(strings.ReplaceAll(s, "\n", "\r\n")))(t) }
	}
	repo, server := sample(t, "atlantis.yaml"), sample(t, "repos.yaml")
	clean := load(t, server, Defaults{}, files{"atlantis.yaml": repo})
	equal(t, "version", clean.Projects()[0].Version, "1.10.0")
	for name, save := range map[string]func(string) string{
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"byte-order mark":  around("\uFEFF", ""),
		"UTF-16LE":         encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":         encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"document markers": around("---\n", "---\n# end\n"),
		"Latin-1 comment":  around("# caf\xe9\n", ""),
		"yes and no":       replace(": true", ": Yes", ": false", ": no"),
		"unquoted numbers": replace(`"1.10"`, "1.10", `"3"`, "3", `"0.60"`, "0.60"),
		"quoted numbers":   replace("version: 3", `version: "3"`, "count: 2", `count: "2"`),
		"anchors and merge": func(s string) string {
			return "shared:\n  a: &a {workspace: staging, dir: lost}\n  b: &b {<<: *a}\n  c: &c {workspace: lost}\n  d: &d shared\n" +
				replace("workspace: staging", "<<: [*b, *c]", "workflow: shared", "workflow: *d")(s)
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := load(t, save(server), Defaults{}, files{"atlantis.yml": save(repo)})
			equal(t, "projects", got.Projects(), clean.Projects())
			equal(t, "switches", []bool{got.Automerge, got.ParallelApply}, []bool{true, false})
			equal(t, "digest", got.rules.server.Digest(), clean.rules.server.Digest())
		})
	}
}

func TestOtherEncodingsAreRefused(t *testing.T) {
	for _, text := range []string{"version: 3\nprojects: [{dir: café}]\n", `{"version": 3, "projects": [{"dir": "café"}]}`} {
		latin1 := strings.ReplaceAll(text, "é", "\xe9")
		saved := []string{latin1, "\uFEFF" + latin1}
		for _, e := range []encoding.Encoding{
			unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
			utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
		} {
			saved = append(saved, must(e.NewEncoder().String(text))(t))
		}
		for _, content := range saved {
			_, err := rulesOf(t, "", Defaults{}).Load(files{"atlantis.yaml": content}.tree())
			wantError(t, err, " as UTF-8")
		}
	}
}

func TestErrorsInRepoFiles(t *testing.T) {
	step := func(s string) string { return "workflows: {w: {plan: {steps: [" + s + "]}}}" }
	project := func(s string) string { return "projects:\n- dir: a\n  " + s }
	for config, want := range map[string]string{
		project("workspce: qa"):                                `atlantis.yaml:4: projects[0].workspce: unknown key; did you mean "workspace"?`,
		project("repo_locks: {mode: on_aply}"):                 `:4: projects[0].repo_locks.mode: unknown value "on_aply"; did you mean "on_apply"?`,
		project("apply_requirements: [aproved]"):               `did you mean "approved"?`,
		project("apply_requirements: approved"):                `expected a list; write ["approved"]`,
		project("terraform_distribution: x"):                   `use one of "terraform", "opentofu"`,
		project("terraform_version: '~> 1.9'"):                 `expected one version`,
		project("workspace: ../x"):                             `is not a valid workspace name`,
		project("name: my db"):                                 `did you mean "my-db"?`,
		project("name: ''"):                                    `the value is empty`,
		project("branch: main"):                                `did you mean "/^main$/"?`,
		project("branch: /(/"):                                 `not a regular expression: missing closing )`,
		project("workflow: defalt"):                            `did you mean "default"?`,
		project("execution_order_group: first"):                `expected a whole number`,
		project("autoplan: false"):                             `expected lines of "key: value"`,
		project("autoplan: {when_modified: ['[a']}"):           `"[a" is not a file pattern`,
		project("autoplan: {when_modified: [*.tf]}"):           `:4: this is not valid YAML`,
		project("dir: b"):                                      `:4: the key "dir" is already set on line 3`,
		project("<<: *nope"):                                   `:4: no anchor "nope"`,
		project("<<: 1"):                                       `"<<" merges only keys and values`,
		project("name: caf\xe9"):                               `:4: "caf�" is not valid UTF-8`,
		project("name: \x1b[0m"):                               `:4: the line holds a control character`,
		project("\n- dir: ./a/"):                               `:5: projects[1]: the project on line 3 has the same dir`,
		project("name: n\n- {dir: b, name: n}"):                `is also named "n"`,
		project("autoplan:\n    when_modified:\n    - !old\n"): `:6: YAML reads "!old" as a tag`,
		project("name: a\n  depends_on: [b]\n- {dir: b, name: b, depends_on: [a]}"): `cycle, a -> b -> a`,
		"projects: [{dir: a/../../b}]":                                              `may not hold ".."`,
		"projects: [{dir: 'a/[b'}]":                                                 `is not a glob`,
		"projects: [{name: a}]":                                                     `the key "dir" is required`,
		"projects:\n\t- dir: a":                                                     `indent with spaces, not tabs`,
		"projcts: &all [{dir: a}]":                                                  `did you mean "projects"?`,
		"automerge: &t true\nautomatic: *t":                                         `automatic: unknown key`,
		"automerge:\u00a0true\nprojects: []":                                        `:2: this is not valid YAML (could not find expected ':'); replace the non-breaking space`,
		"```":                                                                       `remove the Markdown fence`,
		"automerge: maybe":                                                          `expected true or false`,
		"autodiscover: {mode: enable}":                                              `did you mean "enabled"?`,
		"autodiscover: {ignore_paths: [/a]}":                                        `did you mean "a"?`,
		"x: &x [*x]":                                                                `within its own anchor`,
		"---\nversion: 3":                                                           `:2: a second document`,
		step("int"):                                                                 `steps[0]: unknown value "int"; did you mean "init"?`,
		step("version"):                                                             `unknown value "version"`,
		step("run"):                                                                 `the value is missing`,
		step("{plan: , extra_args: [a]}"):                                           `a step has one key`,
		step("{plan: {extra-args: [a]}}"):                                           `did you mean "extra_args"?`,
		step("{env: {name: A}}"):                                                    `either "value" or "command"`,
		step("{env: {name: A, value: b, command: c}}"):                              `exclude each other`,
		step("{env: {name: A, value: b, shell: sh}}"):                               `need a "command"`,
		step("{run: {command: a, output: hid}}"):                                    `did you mean "hide"?`,
		step("{run: {command: a, output: [{filter_regex: '('}]}}"):                  `not a regular expression`,
		step("{multienv: {command: a, output: strip_refreshing}}"):                  `use one of "show", "hide"`,
	} {
		_, err := rulesOf(t, "*", Defaults{}).Load(v3(config, "").tree())
		wantError(t, err, want)
		if list, _ := errors.AsType[diagnostics](err); len(list) != 1 {
			t.Errorf("%q gives %d errors: %v", config, len(list), err)
		}
	}
	for config, want := range map[string]string{"": "is empty", "projects: []": `"version" is required`, "version: 4": `write "version: 3"`} {
		_, err := rulesOf(t, "", Defaults{}).Load(files{"atoll.yaml": config}.tree())
		wantError(t, err, want)
	}
}

func TestErrorsAreListedOnceEachAndBounded(t *testing.T) {
	rules := rulesOf(t, "", Defaults{})
	_, err := rules.Load(v3("projects:\n- &p {dri: a}\n- *p\nautomerge: 2", "").tree())
	wantLines(t, strings.Split(err.Error(), "\n"), `:3: projects[0].dri: unknown key; did you mean "dir"?`, ":5: automerge")

	_, err = rules.Load(v3("projects:\n"+strings.Repeat("- {dir: a, "+strings.Repeat("k", 1000)+": 1}\n", 100), "").tree())
	if wantError(t, err, "there may be more"); len(err.Error()) > 20_000 {
		t.Errorf("the error has %d bytes", len(err.Error()))
	}
}

func TestLimits(t *testing.T) {
	bomb := func(first, next string) string {
		text := "a0: &a0 " + first + "\n"
		for i := 1; i < 80; i++ {
			text += fmt.Sprintf("a%d: &a%[1]d "+next+"\n", i, i-1)
		}
		return text
	}
	var siblings, wide strings.Builder
	for i := range maxSiblings + 1 {
		fmt.Fprintf(&siblings, "- {dir: a, name: n%d}\n", i)
	}
	var dirs string
	for i := range 150 {
		fmt.Fprintf(&wide, "- {dir: '*', workspace: w%d}\n", i)
		dirs += fmt.Sprintf(" d%d/x.tf", i)
	}
	for _, tc := range []struct{ config, want string }{
		{strings.Repeat("#", MaxFile), "limit of 8 MiB"},
		{"x: [" + strings.Repeat(",", maxWrittenValues), "more values than the limit"},
		{bomb("x", "[*a%[2]d, *a%[2]d]"), "aliases expand the file past the limit"},
		{bomb("{k: v}", "{<<: [*a%[2]d, *a%[2]d]}"), "aliases expand the file past the limit"},
		{"x: &x " + strings.Repeat("y", 1<<16) + "\nz: [" + strings.Repeat("*x,", 2000) + "]", "aliases expand the file past the limit"},
		{"projects: [&p {dir: a}" + strings.Repeat(",*p", maxProjects) + "]", "more projects than the limit of 20000"},
		{"projects:\n" + wide.String(), "globs make more projects than the limit of 20000"},
		{"projects:\n" + siblings.String(), "limit of 500"},
		{"projects: [{dir: '*" + strings.Repeat("{a,b}", 40) + "'}]", "limit of 1024"},
	} {
		_, err := rulesOf(t, "", Defaults{}).Load(v3(tc.config, dirs).tree())
		wantError(t, err, tc.want)
	}
}
