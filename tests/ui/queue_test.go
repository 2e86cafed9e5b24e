package ui

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/atoll/atoll/api/wire"
)

// hang keeps the forge from answering calls about a pull request, until mend.
func (s *site) hang(t *testing.T, number int64) (mend func()) {
	about, mended := regexp.MustCompile(fmt.Sprintf(`/(pulls|issues)/%d(/|$)`, number)), make(chan struct{})
	s.Forge.Fail(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !about.MatchString(r.URL.Path) {
			next.ServeHTTP(w, r)
			return
		}
		<-mended
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	mend = sync.OnceFunc(func() { s.Forge.Fail(nil); close(mended) })
	t.Cleanup(mend)
	return mend
}

// searchFor types into the page's filter.
func (s *site) searchFor(t *testing.T, page, text string) {
	t.Helper()
	s.open(t, s.pages+page)
	s.fill(t, "[name=search]", text+kb.Enter)
	s.await(t, `location.search.includes('search=') && document.querySelector('[name=search]')`)
}

func (s *site) hangingForge(t *testing.T) {
	repo := s.NewRepo(t, nil)
	repo.OpenPull(t, "holder", s.journal.Project("queue", "1")).Answer(t, 1)
	waiter := repo.OpenPull(t, "waiter", s.journal.Project("queue", "2"))
	waiter.Answer(t, 1)
	s.AwaitIdle(t)
	mend := s.hang(t, waiter.Number)
	s.searchFor(t, "locks", repo.Name)
	s.act(t, "Release: queue", nil)

	s.visit(t, "queue", "hanging", "Grant", "to return the pull request's current state")
	s.ask(t, "Drop: grant", "loses that lock and its place in line")
	s.confirm(t)
	comment := fmt.Sprintf("comment for %s#%d", repo.FullName(), waiter.Number)
	s.see(t, `[data-key=Outbox]`, "to accept it")
	s.ask(t, "Drop: "+comment, "cannot be applied until the comment is retried")
	s.confirm(t)
	s.see(t, `[data-key="Set aside"]`, "dropped by web:api-secret")
	s.ask(t, "Drop: "+comment, "can then never be applied")
	s.press(t, kb.Escape)
	s.act(t, "Retry: "+comment, nil)
	mend()
	waiter.Answer(t, 2, "web:api-secret has dropped the plan", "has lost that lock and its place in line")
	if slices.ContainsFunc(s.Locks(t), func(l wire.Lock) bool { return l.Repo == repo.FullName() }) {
		t.Error("the project is still locked")
	}
	s.searchFor(t, "audit", repo.FullName()+"#2")
	s.see(t, "main", "retry-set-aside", "set-aside item 1, the answer to job")
}

func (s *site) rescuedState(t *testing.T) {
	dir := strings.Repeat("a_directory_with_a_long_name/", 6) + "db"
	pull := s.NewRepo(t, nil).OpenPull(t, "feature", map[string]string{
		dir + "/main.tf": s.journal.Resource("rescue", "1", "cp left.txt left.tfstate"), dir + "/left.txt": stateFile(1, "left"),
	})
	pull.Answer(t, 1)
	pull.Ask(t, "atoll apply")
	s.visit(t, "queue", "long-path", dir+"/left.tfstate")
	s.ask(t, "Discard", "when it applied "+dir+" of "+pull.Repo.FullName()+"#1")
	s.survey(t, "queue-discard")
	s.confirm(t)
	s.searchFor(t, "audit", pull.Repo.Name)
	s.see(t, "main", "discard-rescued", dir+"/left.tfstate of run")
	s.visit(t, "locks", "long-path", dir)
}
