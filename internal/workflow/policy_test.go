package workflow_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/workflow"
	"github.com/atoll/atoll/tests/harness"
)

func (p *project) policySet(name, rules string) config.PolicySet {
	if rules != "" {
		p.write(name+"/p.rego", "package main\n"+rules)
	}
	return config.PolicySet{Name: name, Path: p.path(name), ApproveCount: 2, ItemRegex: "(?s).+"}
}

func (r *run) expectVerdicts(want string) *run {
	r.Helper()
	var got []string
	for _, v := range r.Verdicts {
		got = append(got, v.Set+":"+map[[2]bool]string{{true, false}: "passed", {false, true}: "not-run", {}: "failed"}[[2]bool{v.Passed, v.NotRun}])
	}
	if strings.Join(got, " ") != want {
		r.Errorf("the verdicts are %q, want %q:\n%s", got, want, r.policies)
	}
	return r
}

func TestConftest(t *testing.T) {
	p := newProject(t, "tofu")
	p.write("main.tf", oneResource)
	p.Policy = &workflow.PolicyStage{Steps: config.DefaultWorkflow().PolicyCheck, Conftest: harness.Tool(t, "conftest"), Sets: []config.PolicySet{
		p.policySet("strict", `deny contains c.address if some c in input.resource_changes`),
		p.policySet("lost", ""),
		p.policySet("lax", `deny contains "never" if input.nothing`),
	}}
	r := p.do(fsm.RunPlan).succeeds("Policy set strict failed:\nFAIL - ./default.json - main - terraform_data.a", "no such file", "Policy set lax passed:")
	r.expectVerdicts("strict:failed lost:not-run lax:passed").sums(fsm.Summary{Add: 1})
	var file []struct {
		PolicySetName, PolicyOutput string
		Passed                      bool
		ReqApprovalCount            int
	}
	must(t, json.Unmarshal([]byte(p.read("default-policyout.json")), &file))
	if len(file) != 3 || !strings.Contains(file[0].PolicyOutput, "1 failure") || !file[2].Passed || file[2].ReqApprovalCount != 2 || r.Verdicts[0].Needed != 2 {
		t.Errorf("$POLICYCHECKFILE has %+v, and the result %+v", file, r.Verdicts)
	}
	if strings.Contains(r.text, "FAIL") || strings.Contains(r.log, "format_version") {
		t.Errorf("the plan's text has the check's, or the log has the plan's JSON:\n%s", r.log)
	}
	p.do(fsm.RunPlan, sh("false")).fails().expectVerdicts("")
}

func TestCheckThatDidNotRunIsNoPass(t *testing.T) {
	p := newProject(t, "")
	check, written := builtIn(config.StepPolicyCheck), sh(`echo {} > "$SHOWFILE"`)
	p.Policy = &workflow.PolicyStage{Steps: []config.Step{check}, Missing: "the mirror is away", Sets: []config.PolicySet{p.policySet("a", `deny contains "x" if input.bad`)}}
	p.do(fsm.RunPlan, written).succeeds("the mirror is away").expectVerdicts("a:not-run")
	p.Policy.Conftest = harness.Tool(t, "conftest")
	p.do(fsm.RunPlan, sh("true")).succeeds("no step has written $SHOWFILE").expectVerdicts("a:not-run")
	for _, steps := range [][]config.Step{nil, config.DefaultWorkflow().PolicyCheck, {sh("echo fine")}, {written, check, sh("false")}} {
		p.Policy.Steps = steps
		p.do(fsm.RunPlan, sh("true")).succeeds("Policy set a has no result").expectVerdicts("a:not-run")
	}
	p.Policy.Steps = []config.Step{written, builtIn(config.StepPolicyCheck, "-o json"), sh(`grep -o '"Passed":true' "$POLICYCHECKFILE"`)}
	p.do(fsm.RunPlan, sh("true")).succeeds(`"successes": 1`, `"Passed":true`).expectVerdicts("a:passed")
}

func TestCustomPolicyCheck(t *testing.T) {
	p := newProject(t, "")
	p.Policy = &workflow.PolicyStage{Custom: true, Sets: []config.PolicySet{p.policySet("a", `deny contains "x" if true`), p.policySet("b", "")}}
	for want, steps := range map[string][]config.Step{
		"a:passed b:passed":   {sh("true"), sh("echo FAIL", hide), sh("echo 0 failures"), sh("echo fine")},
		"a:failed b:passed":   {sh("echo {} | " + harness.Tool(t, "conftest") + " test --no-fail -p a --parser json -"), sh("echo fine")},
		"a:passed b:failed":   {sh("echo fine"), sh("echo fine"), sh("echo FAIL")},
		"a:failed b:not-run":  {sh("echo no; false"), sh("echo fine")},
		"a:not-run b:not-run": {sh("echo fine"), sh("echo fine"), sh("false")},
	} {
		p.Policy.Steps = steps
		p.do(fsm.RunPlan, sh("true")).succeeds().expectVerdicts(want)
	}
}

func TestStickyItems(t *testing.T) {
	p := newProject(t, "")
	p.Policy = &workflow.PolicyStage{Custom: true, Sets: []config.PolicySet{{Name: "a", Sticky: true, ItemRegex: `rule \d+`}}}
	items := func(rules int) []string {
		p.Policy.Steps = []config.Step{sh(fmt.Sprintf("echo FAIL; seq -f 'rule %%g' %d", rules))}
		return p.do(fsm.RunPlan, sh("true")).expectVerdicts("a:failed").Verdicts[0].Items
	}
	none, one, three, many, more := items(0), items(1), items(3), items(1000), items(1001)
	if len(none) != 1 || len(three) != 3 || !slices.IsSorted(three) || !slices.Contains(three, one[0]) || len(many) != 1 || many[0] == more[0] {
		t.Errorf("got %q", [][]string{none, one, three, many, more})
	}
}

func TestNoTestIsNoResult(t *testing.T) {
	p := newProject(t, "")
	written := sh(`echo {} > "$SHOWFILE"`)
	p.write("other/p.rego", "package terraform.rules\n"+`deny contains "x" if true`)
	p.Policy = &workflow.PolicyStage{Conftest: harness.Tool(t, "conftest"), Sets: []config.PolicySet{
		p.policySet("other", ""), p.policySet("strict", `deny contains "x" if true`), p.policySet("lax", `deny contains "x" if input.bad`),
	}}
	for _, extra := range []string{"", "--no-fail", "--no-fail -o json", "--no-fail -o tap", "--no-fail -o table", "--quiet"} {
		p.Policy.Steps = []config.Step{written, builtIn(config.StepPolicyCheck, extra), sh(`grep -o '"Passed":false' "$POLICYCHECKFILE"`)}
		p.do(fsm.RunPlan, sh("true")).succeeds("No rule was tested", `"Passed":false`).expectVerdicts("other:not-run strict:failed lax:passed")
	}
	p.Policy.Custom, p.Policy.Sets = true, p.Policy.Sets[:1]
	p.Policy.Steps = []config.Step{written, sh(p.Policy.Conftest + ` test -p other "$SHOWFILE"`)}
	p.do(fsm.RunPlan, sh("true")).succeeds("No rule was tested").expectVerdicts("other:not-run")
}
