package config

import (
	"regexp"
	"slices"
	"strings"
)

// shellSyntax finds what only a shell would understand in an argument.
var shellSyntax = regexp.MustCompile(strings.Join([]string{
	"\\$\\(|`",                       // a command's output
	`\$\{\w*[^\w}]`,                  // an expansion with an operator
	`(^|[=\s])\\?['"~]`,              // quotes around a value, or a home directory
	`^-[\w-]+\s|\s--?[a-z]`,          // several arguments in one
	`(^|\s)(\||&&|;|<|\d?>)|;(\s|$)`, // pipes, lists and redirections
}, "|"))

var serverSecret = regexp.MustCompile(`\bATLANTIS_(GH|GITLAB|GITEA|SLACK|TFE)_TOKEN\b`)

func readExtraArg(v value) string {
	arg := readLiteral(v)
	if shellSyntax.MatchString(arg) {
		v.advisef("%s looks like shell syntax, but no shell reads extra_args: each item is one argument, and only $NAME and ${NAME} are expanded", quote(arg))
	}
	return arg
}

func readLiteral(v value) string     { return adviseOnText(v, v.text()) }
func readCommandLine(v value) string { return adviseOnText(v, v.nonBlank()) }

func adviseOnText(v value, text string) string {
	if strings.Contains(text, "/atlantis-data") {
		v.advisef("/atlantis-data is hard-coded, but Atoll's checkouts are elsewhere, and files outside them do not follow a plan to another node; use $DIR or $PLANFILE")
	}
	if name := serverSecret.FindString(text); name != "" {
		v.advisef("%s will be empty: runs do not inherit the server's secrets; give this step a token of its own, under another name", name)
	}
	return text
}

func adviseOnApply(v value, steps []Step) {
	usesPlan := func(s Step) bool {
		return s.Kind == StepApply || strings.Contains(s.Command.Line, "PLANFILE")
	}
	if len(steps) > 0 && !slices.ContainsFunc(steps, usesPlan) {
		v.advisef("this apply stage never names $PLANFILE, so it plans again, and fails if that plan differs from the one that was reviewed")
	}
}
