package workflow_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/terraform"
)

func (r *run) details() string {
	text, _ := os.ReadFile(filepath.Join(r.stage.Scratch, terraform.DetailsFile))
	return string(text)
}

func TestDetailsHoldNoSensitiveValue(t *testing.T) {
	withBoth(t, func(p *project) {
		p.write("main.tf", `resource "terraform_data" "a" { input = { name = "first", deep = [{ key = sensitive("s3cret-1") }] } }
output "o" {
  value     = "s3cret-2"
  sensitive = true
}`)
		created := p.do(fsm.RunPlan, builtIn(config.StepPlan)).succeeds().details()
		p.do(fsm.RunApply).succeeds()
		p.write("main.tf", `resource "terraform_data" "a" { input = { name = "second", deep = [{ key = "s3cret-3" }] } }`)
		changed := p.do(fsm.RunPlan, builtIn(config.StepPlan)).succeeds().details()
		for details, name := range map[string]string{created: "first", changed: "second"} {
			for _, want := range []string{`"after":"\"` + name, `{"path":"input.deep[0].key","sensitive":true}`, `{"path":"value","sensitive":true}`} {
				if !strings.Contains(details, want) || strings.Contains(details, "s3cret") {
					p.Errorf("want %s and no secret in\n%s", want, details)
				}
			}
		}
	})
}

func TestDetailsHaveOnlyTheValuesOfTheLog(t *testing.T) {
	p := newProject(t, "tofu")
	p.write("main.tf", `resource "terraform_data" "a" { input = { private = "private" } }`)
	const plan = `$TF plan -out "$PLANFILE"`
	for _, c := range []struct {
		step config.Step
		// want is empty if there must be no details.
		want string
	}{
		{sh(plan), "private"},
		{sh(plan, hide), "private"},
		{sh(plan + " > /dev/null"), "values_withheld"},
		{sh(plan + " | sed s/priv.te/x/g"), "values_withheld"},
		{sh(plan + " -json"), "values_withheld"},
		{sh("'" + p.Binary.Path + `' plan -out "$PLANFILE" > /dev/null`), "values_withheld"},
		{sh(plan, filter("priv.te")), ""},
	} {
		r := p.do(fsm.RunPlan, c.step).succeeds()
		details := r.details()
		if !strings.Contains(details, c.want) || (details == "") != (c.want == "") || strings.Contains(details, "private") != strings.Contains(r.log, "private") {
			t.Errorf("%+v gives the details\n%s\nand the log\n%s", c.step, details, r.log)
		}
	}
}
