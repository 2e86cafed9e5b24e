package ui

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// rows waits until the page's table has exactly one row for each text, in that order.
func (s *site) rows(t *testing.T, texts ...string) {
	t.Helper()
	s.await(t, fmt.Sprintf(`document.querySelectorAll('main tbody tr').length === %d`, len(texts)))
	for i, text := range texts {
		s.see(t, fmt.Sprintf("main tbody tr:nth-child(%d)", i+1), text)
	}
}

func (s *site) filters(t *testing.T) {
	repo := s.NewRepo(t, nil)
	first := repo.OpenPull(t, "first", s.journal.Project("billing", "1"))
	first.Answer(t, 1)
	repo.OpenPull(t, "second", s.journal.Project("shipping", "1")).Answer(t, 1)
	repo.OpenPull(t, "broken", map[string]string{"atlantis.yaml": "version: 3\nprojekts: []", "main.tf": ""}).Answer(t, 1)
	first.Ask(t, "atoll plan")

	for _, text := range []string{repo.Name, strings.ToUpper(repo.FullName()), repo.Name[1:] + " " + s.Gitea.Author.Name} {
		s.searchFor(t, "pulls", text)
		s.rows(t, "first", "cannot be planned", "second")
	}
	s.survey(t, "pulls-search")
	for _, text := range []string{repo.FullName() + "#3", strings.ToUpper(repo.Name) + "#3"} {
		s.searchFor(t, "pulls", text)
		s.rows(t, "broken")
	}
	s.click(t, "main tbody a")
	s.see(t, ".attention", "It cannot be planned", "projekts")
	s.survey(t, "pull-broken")
	s.searchFor(t, "pulls", repo.Name+" nobody")
	s.see(t, "main", "No open pull request matches.")

	s.await(t, fmt.Sprintf(`(window.paged ??= (async () => {
		const page = async (cursor) => (await fetch('/atoll/v1/pulls?sort=activity&order=desc&limit=2&search=%s&cursor=' + cursor)).json();
		const first = await page(''), second = await page(first.next);
		window.branches = [...first.items, ...second.items].map((p) => p.branch).join() + second.next;
	})()) && window.branches`, repo.Name))
	s.expect(t, `window.branches === 'first,broken,second'`)

	s.searchFor(t, "runs", repo.Name)
	s.fill(t, "[name=project]", "BILL"+kb.Enter)
	s.rows(t, "Plan billing", "Plan billing")
	s.survey(t, "runs-search")
	s.searchFor(t, "audit", repo.Name+" "+strings.ToUpper(s.Gitea.Author.Name[:4])+" PLA #2")
	s.rows(t, "#2")
}

func (s *site) busyOverview(t *testing.T) {
	repo := s.NewRepo(t, nil)
	repo.OpenPull(t, "done", s.journal.Project("finished", "1")).Answer(t, 1)
	release := s.Backend.Hold("slow")
	defer release()
	files := map[string]string{"atlantis.yaml": "version: 3\nprojects:\n- dir: slow\n", "slow/main.tf": s.Backend.Config("slow")}
	for i := range 45 {
		files["atlantis.yaml"] += fmt.Sprintf("- {dir: p%d, execution_order_group: 1}\n", i)
		files[fmt.Sprintf("p%d/main.tf", i)] = "# empty"
	}
	pull := repo.OpenPull(t, "wide", files)
	s.Backend.AwaitHeld(t, "slow")
	s.open(t, s.pages)
	s.see(t, `[data-key="Recent runs"]`, "Plan finished")

	slots := harness.Ask(t, s.Cluster, (*client.Client).Status).Nodes[0].Slots
	s.see(t, ".tiles", fmt.Sprintf("%d slots in service", 3*slots))
	s.act(t, "Cordon: node3", nil)
	s.see(t, ".tiles", fmt.Sprintf("%d slots in service", 2*slots))
	s.ask(t, "Uncordon: node3")
	must(t, s.Nodes[0].API.Cordon(t.Context(), "node3", wire.Cordon{Reason: "a newer reason"}))
	s.refused(t, "has cordoned node3 since")
	s.see(t, "main", "a newer reason")
	s.act(t, "Uncordon: node3", nil)
	pull.Ask(t, "atoll cancel")
}
