package ui

import (
	"os"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/atoll/atoll/api/wire"
)

func TestProjectPages(t *testing.T) {
	s := startSite(t)
	s.open(t, s.pages+"projects")
	s.fill(t, "[name=token]", s.APISecret+kb.Enter)
	s.see(t, "main", "No project has been applied, merged or checked yet.")

	outside := s.journal.Path("outside")
	must(t, os.WriteFile(outside, []byte("as applied"), 0o644))
	must(t, os.WriteFile(s.journal.Path("talk"), nil, 0o644))
	pull := s.NewRepo(t, nil).OpenPull(t, "feature", map[string]string{"db/main.tf": `resource "terraform_data" "a" { input = file("` + outside + `") }`})
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	pull.Merge(t)
	s.see(t, "main table", "in sync")

	must(t, os.WriteFile(outside, []byte(hostileLine), 0o644))
	s.click(t, "main a.name")
	s.act(t, "Check now", nil)
	s.see(t, "main table", "~1")
	s.open(t, s.pages+"projects?state=failed")
	s.see(t, "main", "No project matches.")
	s.open(t, s.pages+"projects?state=drifted")
	s.see(t, "main table", "db", "drifted")
	s.survey(t, "projects")
	s.click(t, "main a.name")
	s.see(t, "main", "no pull request explains", "History", "applied", s.Gitea.Author.Name)
	s.survey(t, "project")

	s.act(t, "Plan repair", nil)
	s.see(t, "main", "can be applied", hostileLine, "1 to change")
	s.expect(t, `!document.querySelector('main script')`)
	s.survey(t, "plan")
	s.act(t, "Apply", nil)
	s.see(t, "h1", "applied")
	s.see(t, "main", "Apply complete")

	token, err := s.Nodes[0].API.CreateToken(t.Context(), wire.NewToken{Name: "wall", Role: wire.RoleReader})
	must(t, err)
	s.click(t, "#logout")
	s.fill(t, "[name=token]", token.Secret+kb.Enter)
	s.click(t, `nav a[href$="/projects"]`)
	s.click(t, "main a.name")
	s.see(t, "main", "What is deployed matches its branch.")
	s.expect(t, `!document.querySelector('main button')`)
}
