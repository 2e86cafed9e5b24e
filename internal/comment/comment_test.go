package comment

import (
	"errors"
	"path"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/atoll/atoll/fsm"
)

type Command = fsm.Request

var parser = Parser{Bot: "Infra-Bot", Rules: Rules{Allowed: []fsm.Verb{allVerbs}, VarFileRoots: []string{"/etc/vars"}}}

func same(a, b Command) bool { return reflect.DeepEqual(a, b) }

func plan(dir, workspace string) Command {
	return Command{Verb: fsm.VerbPlan, Selector: fsm.Selector{Dir: dir, Workspace: workspace}}
}

var commands = map[string]Command{
	"atoll plan":                  plan("", ""),
	"Atlantis PLAN":               plan("", ""),
	"run plan":                    plan("", ""),
	"@infra-BOT plan":             plan("", ""),
	"atoll plan --":               plan("", ""),
	"atoll plan # it's fixed now": plan("", ""),
	"atoll apply -d a":            {Verb: fsm.VerbApply, Selector: fsm.Selector{Dir: "a"}},
	"atoll resolve -w qa":         {Verb: fsm.VerbResolve, Selector: fsm.Selector{Workspace: "qa"}},
	"atoll unlock":                {Verb: fsm.VerbUnlock},
	"atoll cancel":                {Verb: fsm.VerbCancel},

	"atoll version --verbose":                                       {Verb: fsm.VerbVersion, Verbose: true},
	"atoll unlock -p a.b/c":                                         {Verb: fsm.VerbUnlock, Selector: fsm.Selector{Name: "a.b/c"}},
	"atoll plan -d 'live/**/db' -w qa":                              {Verb: fsm.VerbPlan, Selector: fsm.Selector{Dir: "live/**/db", Workspace: "qa", Pattern: true}},
	"atoll plan -- -var 'a=$(b) c' -h":                              {Verb: fsm.VerbPlan, Args: []string{"-var", "a=$(b) c", "-h"}},
	"atoll plan -- -var-file /etc/vars/a":                           {Verb: fsm.VerbPlan, Args: []string{"-var-file", "/etc/vars/a"}},
	"atoll apply --auto-merge-method=squash":                        {Verb: fsm.VerbApply, MergeMethod: fsm.MergeSquash},
	"atoll apply --auto-merge-disabled":                             {Verb: fsm.VerbApply, NoAutomerge: true},
	`atoll import 'a.b["c"]' -pdb i-1 -- -lock=false`:               {Verb: fsm.VerbImport, Selector: fsm.Selector{Name: "db"}, Operands: []string{`a.b["c"]`, "i-1"}, Args: []string{"-lock=false"}},
	"run state -d a rm x.y x.z":                                     {Verb: fsm.VerbState, Selector: fsm.Selector{Dir: "a"}, Operands: []string{"x.y", "x.z"}},
	"atoll approve_policies --policy-set s --clear-policy-approval": {Verb: fsm.VerbApprove, PolicySet: "s", ClearApprovals: true},

	"atoll":           {Verb: fsm.VerbHelp},
	"atoll help plan": {Verb: fsm.VerbHelp},
	"atoll --help":    {Verb: fsm.VerbHelp},
	"atoll apply -h":  {Verb: fsm.VerbHelp},
	"@infra-bot help": {Verb: fsm.VerbHelp},

	"atoll plan -da -w=qa":               plan("a", "qa"),
	"atoll plan --workspace qa --dir=a":  plan("a", "qa"),
	"atoll plan -da=b":                   plan("a=b", ""),
	"atoll plan -d /a//b/../c/":          plan("a/c", ""),
	"atoll plan -d a -w qa --dir b":      {Verb: fsm.VerbPlan, Selector: fsm.Selector{Dir: "a", Workspace: "qa"}, More: []fsm.Selector{{Dir: "b", Workspace: "qa"}}},
	"atoll plan -d /":                    plan(".", ""),
	"atoll plan -d ..a":                  plan("..a", ""),
	"atoll plan -w ''":                   plan("", "default"),
	`atoll plan -d "a \"b\" \c $HOME"`:   plan(`a "b" \c $HOME`, ""),
	`atoll plan -d a\ b#c`:               plan("a b#c", ""),
	`atoll plan -d 'a/\[old]'`:           plan("a/[old]", ""),
	"`atoll plan -d a`":                  plan("a", ""),
	"`` atoll plan -d 'a`b' ``":          plan("a`b", ""),
	"\n atoll plan\r\n\r\n":              plan("", ""),
	"atoll plan\n<!-- a\nb --> <!--c-->": plan("", ""),
	"\ufeffatoll\u00a0plan\t-d\u00a0a":   plan("a", ""),
	"atoll plan —dir “a b” –w ‘qa’":      plan("a b", "qa"),
	"atoll plan -d '—“a”'":               plan("—“a”", ""),
}

func TestCommands(t *testing.T) {
	for body, want := range commands {
		if got, err := parser.Parse(body); err != nil || !same(got, want) {
			t.Errorf("Parse(%q) = %+v, %v; want %+v", body, got, err, want)
		}
	}
}

var prose = []string{
	"", "LGTM", "run", "run it again", "run apply after lunch", "run the plan, it's fixed",
	"@infra-bot", "@infra-bot thanks!", "@infra-bot plan looks good", "@other plan", "@ plan",
	"terraform", "terraform is slow", "terraform plan failed", "atlantic ocean",
	"Atlantis didn't like this one", "> atoll apply", "please atoll apply",
	"atoll apply\nwhen you are ready", "```\natoll apply\n```",
	"`atoll apply` is next", "`atoll plan` then `atoll apply`", "<!-- atoll apply -->",
	"atoll apply " + Marker("7"), "atoll apply\n" + Marker("a --> b"),
	strings.Repeat("long ", 2000),
}

func TestProse(t *testing.T) {
	for _, body := range prose {
		if got, err := parser.Parse(body); !errors.Is(err, ErrNotCommand) {
			t.Errorf("Parse(%q) = %+v, %v; want ErrNotCommand", body, got, err)
		}
	}
}

var mistakes = map[string]string{
	"terraform plan -d a":                `Did you mean "atoll plan -d a"?`,
	"atlantsi apply":                     `Did you mean "atlantis apply"?`,
	"atoll plna":                         `Did you mean "atoll plan"?`,
	"atoll teardown":                     `Unknown command "teardown". Usage: atoll plan|apply|`,
	"atoll destroy":                      `works on one project`,
	"atoll destroy -d live/*":            `works on one project`,
	"atoll force-unlock 1234":            `works on one project`,
	"atoll force-unlock -d db":           `Give the lock's id`,
	"atoll plan prod":                    `Did you mean "-d prod" or "-p prod"? Usage: atoll plan [-d DIR] [-w WORKSPACE]`,
	"atoll apply when ready":             `Unexpected word "when".`,
	"atoll plan --dri a":                 "Did you mean --dir?",
	"atoll plan -dir=a":                  "Did you mean --dir?",
	"atoll plan -D a":                    "Did you mean -d?",
	"atoll plan -=":                      "Unknown flag",
	"atoll plan -é":                      `Unknown flag "-é"`,
	"atoll plan -d":                      "needs a value",
	"atoll import -d a --dir b x y":      "given twice",
	"atoll plan -w a -w b":               "given twice",
	"atoll cancel -d a":                  "takes no flags",
	"atoll plan -d 'a":                   "never closed",
	`atoll plan -d a\`:                   "backslash",
	"atoll plan -d ''":                   "empty",
	"atoll plan -d a/../..":              "outside the repository",
	"atoll plan -d /../a":                "outside the repository",
	`atoll plan -d '\.\./\*'`:            "outside the repository",
	"atoll plan -d 'a\x1bb'":             "control character",
	"atoll plan -w a/b":                  "may not hold",
	"atoll plan -w 'a b'":                "may not hold",
	"atoll plan -w a..b":                 "may not hold",
	"atoll plan -w -a":                   "may not be",
	"atoll plan -d 'live/['":             "not a valid glob",
	"atoll plan -p db -w qa":             "cannot go with",
	"atoll plan --policy-set a":          "does not take",
	"atoll plan -destroy":                `goes after "--"`,
	"atoll plan -parallelism=1":          `goes after "--"`,
	"atoll unlock -- -a":                 "passes nothing",
	"atoll import a.b":                   "an address and an id",
	"atoll state mv a b":                 `only state command is "rm"`,
	"atoll apply --auto-merge-method ff": "none of merge",

	"atoll apply -- -target=a":                     "cannot take -target",
	"atoll apply — --target a":                     "cannot take -target",
	"atoll plan -- -chdir=/":                       "--blocked-extra-args",
	"atoll plan -- --var-file=/etc/vars/../passwd": "--var-file-allowlist",
	"atoll plan -- -var-file /etc/vars2/a":         "--var-file-allowlist",
	"atoll plan -- -var-file a/../../b":            "--var-file-allowlist",

	"atoll plan -d " + strings.Repeat("a", maxLine): "longer than 4 KiB",
}

func TestMistakes(t *testing.T) {
	for body, want := range mistakes {
		if got, err := parser.Parse(body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %+v, %v; want an error with %q", body, got, err, want)
		}
	}
}

func TestCustomNamesIgnoreCommandsForOtherServers(t *testing.T) {
	p := Parser{Names: []string{"Infra-A", "terraform"}}
	for _, body := range []string{"infra-a plan", "terraform plan", "run plan", p.Format(plan("", ""))} {
		if _, err := p.Parse(body); err != nil {
			t.Errorf("Parse(%q): %v", body, err)
		}
	}
	for _, body := range []string{"infra-b plan", "atoll plan", "atlantsi plan"} {
		if _, err := p.Parse(body); !errors.Is(err, ErrNotCommand) {
			t.Errorf("Parse(%q): %v; want ErrNotCommand", body, err)
		}
	}
}

func TestRules(t *testing.T) {
	planOnly, err := ParseAllowed([]string{"Plan", "policy_check"})
	if _, unknown := ParseAllowed([]string{"aply"}); err != nil || unknown == nil {
		t.Fatalf("ParseAllowed: %v, and for a typo %v", err, unknown)
	}
	for body, rules := range map[string]Rules{
		"atoll import a b": {}, "atoll apply -d a": {Allowed: planOnly}, "atoll apply": {NoApplyAll: true},
		"atoll plan -- --destroy": {BlockedArgs: []string{"-destroy"}},
	} {
		_, err := Parser{Rules: rules}.Parse(body)
		if _, ok := errors.AsType[Forbidden](err); !ok {
			t.Errorf("Parse(%q) under %+v: %v; want Forbidden", body, rules, err)
		}
	}
	if help := (Parser{Rules: Rules{Allowed: planOnly}}).Help(); strings.Contains(help, "apply`") {
		t.Errorf("the help offers what is not allowed:\n%s", help)
	}
}

func TestRegexpProjects(t *testing.T) {
	p := Parser{Regexp: true}
	for value, want := range map[string]fsm.Selector{"db": {Name: "db"}, `'a\.b'`: {Name: "a.b"}, "db-.*": {Name: "db-.*", Pattern: true}} {
		got, err := p.Parse("atoll plan -p " + value)
		if err != nil || got.Selector != want {
			t.Errorf("-p %s = %+v, %v; want %+v", value, got.Selector, err, want)
		}
		if again, err := p.Parse(p.Format(got)); err != nil || !same(again, got) {
			t.Errorf("%q reads back as %+v, %v", p.Format(got), again, err)
		}
	}
}

func TestHelpNamesEveryVerb(t *testing.T) {
	help := Parser{Names: []string{"infra"}, Rules: parser.Rules}.Help()
	for _, name := range verbNames() {
		if !strings.Contains(help, "`infra "+name) {
			t.Errorf("help lacks %s:\n%s", name, help)
		}
	}
}

func TestFormatRoundTrips(t *testing.T) {
	awkward := rapid.SampledFrom([]string{
		"a", "/", ".", " ", "'", `"`, `\`, "`", "#", "$", "-", "--", "-h", "=", "*", "[", "?",
		"—", "“", "’", "\u00a0", "\ufeff", "-->", Marker("1"),
	})
	printable := rapid.String().Filter(func(s string) bool { return !strings.ContainsFunc(s, unicode.IsControl) })
	text := rapid.Map(rapid.SliceOfN(rapid.OneOf(awkward, awkward, printable), 0, 6),
		func(parts []string) string { return strings.Join(parts, "") })

	rapid.Check(t, func(t *rapid.T) {
		v := rapid.SampledFrom(verbs).Draw(t, "verb")
		want := Command{Verb: v.name}
		if takesOperands(string(v.name)) {
			want.Operands = []string{"a" + text.Draw(t, "address"), "b" + text.Draw(t, "id")}
		}
		if v.name.RunKind() != "" {
			want.Args = []string{text.Draw(t, "argument")}
		}
		if dir := text.Draw(t, "dir"); len(v.flags) > 0 && filepath.IsLocal(dir) {
			want.Selector.Dir = path.Clean(dir)
		}
		if workspace, err := readWorkspace(text.Draw(t, "workspace")); len(v.flags) > 0 && err == nil {
			want.Selector.Workspace = workspace
		}
		switch v.name {
		case verbDestroy:
			want.Verb, want.Destroy, want.Args, want.Selector.Workspace = fsm.VerbPlan, true, []string{destroyArg}, "prod"
		case fsm.VerbForceUnlock:
			want.Operands, want.Args, want.Selector.Workspace = want.Operands[:1], nil, "prod"
		}
		body := parser.Format(want)
		if got, err := parser.Parse(body); err != nil || !same(got, want) {
			t.Fatalf("Parse(%q) = %+v, %v; want %+v", body, got, err, want)
		}
	})
}

func FuzzParse(f *testing.F) {
	for body := range commands {
		f.Add(body)
	}
	for body := range mistakes {
		f.Add(body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		cmd, err := parser.Parse(body)
		if err != nil {
			if msg := err.Error(); strings.ContainsFunc(msg, unicode.IsControl) || !utf8.ValidString(msg) || len(msg) > 2000 {
				t.Fatalf("not one short paragraph: %q", msg)
			}
			return
		}
		if dir := cmd.Selector.Project().Dir; !filepath.IsLocal(dir) || dir != path.Clean(dir) {
			t.Fatalf("accepted the directory %q", dir)
		}
		if line := parser.Format(cmd); len(line) <= maxLine {
			if again, err := parser.Parse(line); err != nil || !same(again, cmd) {
				t.Fatalf("Parse(%q) = %+v, %v; want %+v", line, again, err, cmd)
			}
		}
	})
}
