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

// ask presses a button, and waits until its dialog has the texts.
func (s *site) ask(t *testing.T, label string, texts ...string) {
	t.Helper()
	// A click misses if the page's data arrives just then, and moves the button.
	harness.Eventually(t, "the dialog for "+label, func() bool {
		if s.holds(t, `document.querySelector('dialog[open]')`) {
			s.press(t, kb.Escape)
		}
		s.click(t, fmt.Sprintf(`main [aria-label^=%q]`, label))
		return strings.HasPrefix(s.text(t, "dialog[open] h2"), label)
	})
	s.see(t, "dialog", texts...)
}

func (s *site) confirm(t *testing.T) {
	t.Helper()
	s.click(t, "#confirm")
	s.await(t, `!document.querySelector('dialog')`)
}

// refused confirms the dialog, and closes it once it has failed.
func (s *site) refused(t *testing.T, why string) {
	t.Helper()
	s.click(t, "#confirm")
	s.see(t, "dialog .failure", why)
	s.press(t, kb.Escape)
	s.await(t, `!document.querySelector('dialog')`)
}

func (s *site) applyLock(t *testing.T) {
	api := s.Nodes[0].API
	expect := func(reason string) {
		t.Helper()
		if lock := harness.Ask(t, s.Cluster, (*client.Client).ApplyLock); lock.Reason != reason {
			t.Fatalf("the lock is %+v, and should have the reason %q", lock, reason)
		}
	}
	s.open(t, s.pages+"locks")
	s.ask(t, "Stop applies")
	s.press(t, "incident 42")
	s.survey(t, "locks-stop-applies")
	s.press(t, kb.Enter)
	s.see(t, "main", "incident 42")
	expect("incident 42")

	long := "https://status.example.com/" + strings.Repeat("x", 900)
	s.ask(t, "Allow applies", "incident 42")
	must(t, api.SetApplyLock(t.Context(), long))
	s.refused(t, "has changed: api-secret has set it since")
	expect(long)
	s.see(t, "main", long)
	s.survey(t, "locks-long-reason")
	s.act(t, "Allow applies", nil)
	expect("")

	s.ask(t, "Stop applies")
	must(t, api.SetApplyLock(t.Context(), "the other admin's"))
	s.refused(t, "has changed")
	expect("the other admin's")
	must(t, api.ClearApplyLock(t.Context()))
}

func (s *site) abortSlot(t *testing.T) {
	api := s.Nodes[0].API
	begin := func(holder string) wire.Slot {
		slot, err := api.BeginMaintenance(t.Context(), wire.BeginMaintenance{Machine: "db1", Holder: holder})
		must(t, err)
		return slot
	}
	open := func() []wire.Slot { return harness.Ask(t, s.Cluster, (*client.Client).Maintenance).Slots }
	begin("first")
	s.open(t, s.pages+"maintenance")
	s.ask(t, "Abort")
	_, err := api.AbortMaintenance(t.Context(), "db1")
	must(t, err)
	harness.Eventually(t, "the first slot to end", func() bool { return len(open()) == 0 })
	second := begin("second")
	s.refused(t, "has ended, and db1 has slot")
	if slots := open(); len(slots) != 1 || slots[0].ID != second.ID || slots[0].Outcome != "" {
		t.Fatalf("the slots are %+v", slots)
	}
	s.see(t, "main table", "second")
	s.act(t, "Abort", nil)
	s.see(t, "main", "No machine has asked")
}

func (s *site) backClosesDialog(t *testing.T) {
	s.open(t, s.pages+"audit")
	s.click(t, `nav a[href$="/locks"]`)
	s.ask(t, "Stop applies")
	s.expect(t, `history.back() ?? true`)
	s.see(t, "h1", "Audit")
	s.await(t, `!document.querySelector('dialog')`)
}

func (s *site) sessionEnds(t *testing.T) {
	api := s.Nodes[0].API
	token, err := api.CreateToken(t.Context(), wire.NewToken{Name: "short-lived", Role: wire.RoleAdmin})
	must(t, err)
	s.open(t, s.pages+"locks")
	s.click(t, "#logout")
	s.fill(t, "[name=token]", " "+token.Secret+" "+kb.Enter)
	s.ask(t, "Stop applies")
	must(t, api.RevokeToken(t.Context(), token.Name))
	s.press(t, kb.Enter)
	s.see(t, ".login", "Your session has ended.", "“Stop applies: every repository”", "carried out")
	s.survey(t, "login-ended")
	s.fill(t, "[name=token]", s.APISecret+kb.Enter)
	s.see(t, "main", "applies may start")
}
