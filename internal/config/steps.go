package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/shlex"
	"go.yaml.in/yaml/v3"
)

var (
	builtInSteps = []StepKind{StepInit, StepPlan, StepShow, StepPolicyCheck, StepApply, StepImport, StepStateRm}
	readStepKind = oneOf(slices.Concat(builtInSteps, []StepKind{StepRun, StepEnv, StepMultiEnv})...)
)

// readWorkflows reads a "workflows" block. resplit is set for version 2 of the
// repository's file, which splits commands into words and joins them again.
// more returns the keys that a workflow may have besides its stages.
func readWorkflows(v value, resplit bool, more func(name string) fields) map[string]Workflow {
	workflows := map[string]Workflow{}
	for name, v := range v.entries {
		w := DefaultWorkflow()
		stage := func(steps *[]Step, resplit bool) func(value) {
			return func(v value) {
				v.object(fields{"steps": to(steps, listOf(func(v value) Step { return readStep(v, resplit) }))})
			}
		}
		known := fields{
			"plan": stage(&w.Plan, resplit),
			"apply": func(v value) {
				stage(&w.Apply, resplit)(v)
				adviseOnApply(v, w.Apply)
			},
			"policy_check": stage(&w.PolicyCheck, false),
			"import":       stage(&w.Import, false),
			"state_rm":     stage(&w.StateRm, false),
		}
		if more != nil {
			maps.Copy(known, more(name))
		}
		v.object(known)
		workflows[name] = w
	}
	return workflows
}

func readStep(v value, resplit bool) Step {
	name, body := v, value{v.d, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, v.key, v.line}
	if v.node.Kind == yaml.MappingNode {
		if len(v.node.Content) != 2 {
			v.failf(`a step has one key; start each step with "- ", and indent its settings further than its name`)
			return Step{}
		}
		name.node, body = v.node.Content[0], v.child(v.node.Content[0], v.node.Content[1])
	}
	s := Step{Kind: readStepKind(name)}
	switch {
	case slices.Contains(builtInSteps, s.Kind):
		body.object(fields{"extra_args": to(&s.ExtraArgs, listOf(readExtraArg))})
	case s.Kind == StepEnv:
		readEnv(body, &s)
	case s.Kind == StepRun, s.Kind == StepMultiEnv:
		readScript(body, &s)
	}
	if resplit && s.Kind == StepRun {
		words, err := shlex.Split(s.Command.Line)
		if err != nil {
			body.failf(`version 2 splits commands into words, and cannot split this one (%v); fix its quotes, or use "version: 3"`, err)
		}
		s.Command.Line = strings.Join(words, " ")
	}
	return s
}

// readScript reads the body of run or multienv.
func readScript(v value, s *Step) {
	if v.node.Kind != yaml.MappingNode {
		s.Command.Line = readCommandLine(v)
		return
	}
	var shell shellKeys
	v.object(shell.addTo(fields{
		"command": to(&s.Command.Line, readCommandLine),
		"output": func(v value) {
			switch {
			case s.Kind == StepMultiEnv && v.node.Kind == yaml.SequenceNode:
				s.Output = listOf(readVisibility)(v)
			case s.Kind == StepMultiEnv:
				s.Output = []Output{readVisibility(v)}
			case v.node.Kind == yaml.SequenceNode:
				s.Output = listOf(readOutput)(v)
			default:
				s.Output = []Output{readOutput(v)}
			}
		},
	}), "command")
	s.Command.Shell = shell.words()
}

func readVisibility(v value) Output { return Output{Mode: oneOf(OutputShow, OutputHide)(v)} }

func readOutput(v value) Output {
	if v.node.Kind != yaml.MappingNode {
		return Output{Mode: oneOf(OutputShow, OutputHide, OutputStripRefreshing)(v)}
	}
	out := Output{Mode: OutputFilterRegex}
	v.object(fields{"filter_regex": to(&out.Regex, value.regex)}, "filter_regex")
	return out
}

func readEnv(v value, s *Step) {
	var shell shellKeys
	v.object(shell.addTo(fields{
		"name": func(v value) {
			if s.Name = v.nonBlank(); strings.Contains(s.Name, "=") {
				v.failf(`a variable's name may not contain "="; give the rest as "value"`)
			}
		},
		"value":   to(&s.Value, readLiteral),
		"command": to(&s.Command.Line, readCommandLine),
	}), "name")
	s.Command.Shell = shell.words()
	switch hasCommand := s.Command.Line != ""; {
	case s.Name == "":
	case hasCommand && s.Value != "":
		v.failf(`"value" and "command" exclude each other; keep one`)
	case !hasCommand && !v.has("value"):
		v.failf(`give either "value" or "command"`)
	case !hasCommand && s.Command.Shell != nil:
		v.failf(`"shell" and "shellArgs" need a "command"`)
	}
}

// shellKeys are the keys that choose a command's shell.
type shellKeys struct {
	program string
	args    []string
}

func (s *shellKeys) addTo(others fields) fields {
	others["shell"] = to(&s.program, value.text)
	others["shellArgs"] = func(v value) {
		if v.node.Kind == yaml.SequenceNode {
			s.args = v.texts()
		} else {
			s.args = strings.Fields(v.text())
		}
	}
	return others
}

// words returns a Command's Shell.
func (s shellKeys) words() []string {
	switch {
	case s.program == "" && len(s.args) == 0:
		return nil
	case s.program == "":
		s.program = "sh"
	case len(s.args) == 0:
		s.args = []string{"-c"}
	}
	return append([]string{s.program}, s.args...)
}
