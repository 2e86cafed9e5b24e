package ui

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

const hostileState = `team/<img src=x onerror=alert(5)> 100%?#`

func stateFile(serial int, resource string) string {
	return fmt.Sprintf(`{"version": 4, "serial": %d, "lineage": "l", "resources": [{"mode": "managed", "type": "t", "name": %q, "instances": [{}]}]}`, serial, resource)
}

// act presses a button, and then the one in its dialog.
func (s *site) act(t *testing.T, label string, fill func()) {
	t.Helper()
	s.ask(t, label)
	if fill != nil {
		fill()
	}
	s.confirm(t)
}

func TestStatePages(t *testing.T) {
	s := startSite(t)
	api := s.Nodes[0].API
	s.open(t, s.pages+"states")
	s.fill(t, "[name=token]", s.APISecret+kb.Enter)
	s.see(t, "main", "keeps no state yet")

	pull := s.NewRepo(t, nil).OpenPull(t, "feature", map[string]string{
		"network/main.tf": s.journal.Resource("network", "1", "cp left.txt left.tfstate"), "network/left.txt": stateFile(1, "left"),
	})
	must(t, os.WriteFile(s.journal.Path("talk"), nil, 0o644))
	pull.Answer(t, 1, "| planned |")
	pull.Ask(t, "atoll apply", "| applied |")
	s.visit(t, "queue", "rescued", "network/left.tfstate")
	s.act(t, "Adopt", nil)
	s.visit(t, "states", "adopted", ":network/left.tfstate")
	s.click(t, `a[href$="network/terraform.tfstate"]`)
	s.see(t, "main", "Written", s.Gitea.Author.Name, "Run ", pull.Head(t)[:7])
	s.survey(t, "state-project")

	file := filepath.Join(t.TempDir(), "file.tfstate")
	must(t, os.WriteFile(file, []byte(stateFile(1, hostileLine)), 0o644))
	s.visit(t, "states", "adopted", "The Terraform states")
	s.act(t, "Upload", func() {
		s.fill(t, "dialog [name=name]", hostileState)
		run(t, s.browser, chromedp.SetUploadFiles(chromedp.CSS("[name=file]"), []string{file}))
		s.survey(t, "states-upload")
	})
	must(t, api.WriteState(t.Context(), hostileState, []byte(stateFile(2, "second")), false))
	s.click(t, `a[href*="/states/team/"]`)
	s.see(t, "main", hostileState, "serial 2")
	s.click(t, ".compare button")
	s.see(t, "dialog", "From version 1 to 2", "t.second", "t."+hostileLine)
	s.expect(t, `!document.querySelector('main img, dialog script')`)
	s.survey(t, "state-diff")
	s.press(t, kb.Escape)
	s.ask(t, "Roll back: to version 1")
	must(t, api.WriteState(t.Context(), hostileState, []byte(stateFile(3, "third")), false))
	s.refused(t, "has changed since version 2")
	s.see(t, "main", "serial 3")
	s.act(t, "Roll back: to version 1", nil)
	s.see(t, "main", "Rolled back")
	s.expect(t, `fetch(document.querySelector('.heading a[download]').href).then((r) => r.text()).then((text) => { window.downloaded = text; })`)
	s.await(t, `window.downloaded?.includes('alert(3)')`)

	s.act(t, "Move", func() { s.fill(t, "dialog [name=to]", "team/dns") })
	s.see(t, "h1", "team/dns")
	lock, err := http.NewRequestWithContext(t.Context(), "LOCK", s.Nodes[0].URL+"/v1/states/team/dns", strings.NewReader(`{"ID": "1", "Operation": "OperationTypeApply", "Who": "<svg>@laptop"}`))
	must(t, err)
	lock.SetBasicAuth("ada", s.APISecret)
	resp, err := http.DefaultClient.Do(lock)
	must(t, err)
	must(t, resp.Body.Close())

	// A recovery leaves every state unconfirmed.
	for _, n := range s.Nodes {
		n.Stop(t)
	}
	node := s.Nodes[0]
	recovery := s.Command("recover", "--yes", "--data-dir", node.Dir)
	recovery.Env = node.Env
	if out, err := recovery.CombinedOutput(); err != nil || !strings.Contains(string(out), "Terraform states await confirmation (3)") {
		t.Fatalf("atoll recover: %v\n%s", err, out)
	}
	harness.Start(t, node)
	s.see(t, "main", "Moved from "+hostileState, "<svg>@laptop", "Unconfirmed")
	s.survey(t, "state-trouble")
	s.visit(t, "states", "full", "locked", "unconfirmed", "moved")

	token, err := api.CreateToken(t.Context(), wire.NewToken{Name: "wall", Role: wire.RoleReader})
	must(t, err)
	s.click(t, "#logout")
	s.fill(t, "[name=token]", token.Secret+kb.Enter)
	s.click(t, `a[href$="/states/team/dns"]`)
	s.see(t, "main", "Moved from", "took the lock")
	s.expect(t, `!document.querySelector('main :is(button, .button)')`)

	s.click(t, "#logout")
	s.fill(t, "[name=token]", s.APISecret+kb.Enter)
	s.act(t, "Confirm", nil)
	s.act(t, "Unlock", nil)
	s.act(t, "Delete", nil)
	s.see(t, "h1", "deleted")
	s.await(t, `!document.querySelector('.attention')`)
	s.open(t, s.pages+"states/team")
	s.see(t, "main", "There is no state team.")
}
