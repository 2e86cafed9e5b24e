package ui

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/sandbox"
	"github.com/atoll/atoll/tests/harness"
)

var resources = flag.Int("resources", 600, "the size of the large plan, at least 600")

const layered = "version: 3\nprojects: [{name: net, dir: net}, {name: dns, dir: dns}, {name: app, dir: app, depends_on: [net]}]"

const netBefore = `resource "terraform_data" "bastion" { input = { size = "small" } }
resource "terraform_data" "database" {
  triggers_replace = "postgres-15"
  input            = { port = 5432, password = sensitive("s3cret-old") }
}
resource "terraform_data" "firewall" { input = { ports = [22, 443], tags = { team = "platform", "cost centre" = "7" } } }
resource "terraform_data" "old_name" {}
`

const netAfter = `resource "terraform_data" "cache" { input = "` + hostileLine + `" }
resource "terraform_data" "database" {
  triggers_replace = "postgres-16"
  input            = { port = 5432, password = sensitive("s3cret-new") }
}
resource "terraform_data" "firewall" { input = { ports = [22, 8443], tags = { team = "network", "cost centre" = "7" } } }
resource "terraform_data" "new_name" {}
moved {
  from = terraform_data.old_name
  to   = terraform_data.new_name
}
output "token" {
  value     = "s3cret-output"
  sensitive = true
}
`

// lastRun waits for a run of a pull request, and returns the newest of that kind and directory.
func (s *site) lastRun(t *testing.T, p *harness.Pull, kind, dir string) (run wire.Run) {
	t.Helper()
	harness.Eventually(t, "the "+kind+" of "+dir, func() bool {
		for _, run = range slices.Backward(s.Runs(t)) {
			if run.Repo == p.Repo.FullName() && run.Pull == p.Number && run.Kind == kind && run.Dir == dir {
				return true
			}
		}
		return false
	})
	return run
}

func (s *site) reviewPlan(t *testing.T) {
	const plain = `resource "terraform_data" "a" {}`
	pull := s.NewRepo(t, map[string]string{"atlantis.yaml": layered}).OpenPull(t, "upgrade-the-database", map[string]string{
		"net/main.tf": s.journal.LocalState("net") + netBefore, "dns/main.tf": plain, "app/main.tf": plain,
	})
	pull.Answer(t, 1)
	pull.Ask(t, "atoll apply -p net")
	s.AwaitIdle(t)
	answers := len(pull.Answers(t))
	pull.Push(t, map[string]string{"net/main.tf": s.journal.LocalState("net") + netAfter})
	pull.Answer(t, answers+1)
	plan := s.lastRun(t, pull, "plan", "net")

	s.open(t, s.pages+"runs/"+plan.ID)
	s.see(t, "#changes", "terraform_data.bastion", "moved from terraform_data.old_name", "output.token")
	s.expect(t, `[...document.querySelectorAll('.group')].map((el) => el.dataset.action).join() === 'delete,replace,update,create,move,output'`)
	s.expect(t, `!document.querySelector('.attributes')`)
	// Attributes come a moment after a click and move the rows below, so each is awaited before the next click.
	s.click(t, "[data-action=replace] summary")
	s.see(t, "[data-action=replace]", `"postgres-15" → "postgres-16"`, "forces replacement", "input.password", "(sensitive value)", "(known after apply)")
	s.click(t, "[data-action=create] summary")
	s.see(t, "[data-action=create]", hostileLine)
	s.click(t, "[data-action=output] summary")
	s.see(t, "[data-action=output]", "(sensitive value)")
	s.click(t, "[data-action=delete] summary")
	s.press(t, "/8443")
	s.see(t, "#changes", "1 of 6", "input.ports[1]", "443 → 8443")
	s.survey(t, "run-changes-search")
	s.fill(t, "#changes input", "s3cret")
	s.see(t, "#changes", "No change matches.")
	s.fill(t, "#changes input", kb.Backspace)
	s.press(t, kb.Tab+kb.Enter+kb.Tab+kb.Enter+kb.Tab+kb.Enter)
	s.see(t, "#changes", `"small"`, "postgres-16", `"platform" → "network"`)
	s.survey(t, "run-changes")

	s.click(t, ".heading a")
	s.see(t, ".review table:first-of-type", "net", "dns", "+2", "~1", "−2", "1 move", "The same changes as run", "Follows the apply of run")
	pull.Push(t, map[string]string{"net/main.tf": s.journal.LocalState("net") + strings.Replace(netAfter, `"cache"`, `"queue"`, 1)})
	pull.Answer(t, answers+2)
	s.see(t, ".review table:first-of-type", "2 differences from run")
	s.see(t, ".differences", "terraform_data.cache no longer to add")
	s.see(t, ".review table:last-of-type", "app", "after net")
	s.see(t, ".review", "Layer 2 is applied after layer 1")
	s.survey(t, "pull-review")

	if sandbox.Unavailable() == nil {
		s.open(t, s.pages+"runs/"+s.lastRun(t, pull, "plan", "dns").ID)
		s.see(t, "main", "This plan is kept from run ", "Changes", "terraform_data.a")
		s.survey(t, "run-kept")
	}
}

func (s *site) largePlan(t *testing.T) {
	pull := s.NewRepo(t, nil).OpenPull(t, "many", map[string]string{"main.tf": fmt.Sprintf(`resource "terraform_data" "host" {
  count = %d
  input = { name = "host-${count.index}.example.com", zone = count.index %% 3 }
}`, *resources)})
	pull.Answer(t, 1)
	s.open(t, s.pages+"runs/"+s.lastRun(t, pull, "plan", ".").ID)
	s.see(t, "#changes", "terraform_data.host[0]")
	s.expect(t, `document.querySelectorAll('#changes details').length === 50`)
	s.click(t, "#changes .pager button")
	s.await(t, `document.querySelectorAll('#changes details').length === 550`)
	last := strconv.Itoa(*resources - 1)
	s.fill(t, "#changes input", "HOST-"+last+".")
	s.see(t, "#changes", "1 of", "terraform_data.host["+last+"]", "input.zone")
	t.Log(run(t, s.browser, chromedp.Evaluate[string](`(() => {
		const fetched = performance.getEntriesByType('resource').find((entry) => entry.name.endsWith('/changes'));
		const search = document.querySelector('#changes input'), began = performance.now();
		search.value = 'example';
		search.dispatchEvent(new Event('input'));
		document.body.offsetHeight;
		return fetched.decodedBodySize + ' bytes came in ' + Math.round(fetched.duration) + ' ms, and a search that finds all took ' + Math.round(performance.now() - began) + ' ms';
	})()`)))
}

func (s *site) awaitedDependency(t *testing.T) {
	pull := s.NewRepo(t, nil).OpenPull(t, "feature", map[string]string{
		"atlantis.yaml": "version: 3\nprojects: [{name: net, dir: net}, {name: app, dir: app, depends_on: [net]}]",
		"net/main.tf":   `resource "terraform_data" "a" {}`,
		"app/main.tf":   `resource "terraform_data" "a" { input = file("not-there-yet") }`,
	})
	pull.Answer(t, 1, "| planned |")
	s.open(t, s.pages+"runs/"+s.lastRun(t, pull, "plan", "app").ID)
	s.see(t, "main", "It is planned once net has been applied.")
	s.click(t, ".heading a")
	s.see(t, "main", "awaiting dependency")
	s.see(t, ".job", "waiting")
	s.expect(t, `!document.querySelector('main .bad')`)
	s.survey(t, "pull-awaiting")
}

func (s *site) refusedApply(t *testing.T) {
	pull := s.NewRepo(t, nil).OpenPull(t, "feature", map[string]string{
		"atlantis.yaml": "version: 3\nprojects: [{dir: ., apply_requirements: [approved]}]", "main.tf": `resource "terraform_data" "a" {}`,
	})
	pull.Answer(t, 1)
	pull.Ask(t, "atoll apply")
	s.open(t, s.pages+"runs/"+s.lastRun(t, pull, "apply", ".").ID)
	s.see(t, "main .notes", "The pull request must first be approved")
}
