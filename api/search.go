package api

import (
	"slices"
	"strconv"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

// term is one word of a list's search, in lower case.
type term struct {
	text string
	// pull is set by a word such as "infra#5" or "#5". Its text is then only about the repository.
	pull int64
}

type search []term

func parseSearch(text string) (terms search) {
	for word := range strings.FieldsSeq(text) {
		repo, number, _ := strings.Cut(word, "#")
		if n, err := strconv.ParseInt(number, 10, 64); err == nil && n > 0 {
			terms = append(terms, term{repo, n})
		} else {
			terms = append(terms, term{text: word})
		}
	}
	return terms
}

// finds reports whether every term is in the record.
func (terms search) finds(record any) bool {
	if len(terms) == 0 {
		return true
	}
	pull, texts := searchable(record)
	for _, t := range terms {
		has := func(text string) bool { return contains(text, t.text) }
		if t.pull != 0 && t.pull != pull.Number || !has(pull.Repo.String()) && (t.pull != 0 || !slices.ContainsFunc(texts, has)) {
			return false
		}
	}
	return true
}

// contains ignores case.
func contains(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}

// scopeOfSearch returns the pull request that a search names in full, if any, so that an index can find its older records too.
func (s *server) scopeOfSearch(v *fsm.View, terms search) fsm.Scope {
	for _, t := range terms {
		if t.pull == 0 || t.text == "" {
			continue
		}
		if scope, err := s.scope(v, wire.Scope{Repo: t.text, Pull: t.pull}); err == nil {
			if _, known := v.Repo(scope.Repo); known {
				return scope
			}
		}
	}
	return fsm.Scope{}
}

func namesOf(p fsm.Project) []string { return []string{p.Name, p.Dir + "/" + p.Workspace} }

// searchable returns what a search looks at in a record.
func searchable(record any) (fsm.PullID, []string) {
	switch r := record.(type) {
	case fsm.Pull:
		return r.ID, []string{r.State.Title, r.State.Author, r.State.HeadBranch}
	case fsm.Run:
		return r.Pull, append(namesOf(r.Project), r.NodeName)
	case fsm.Job:
		return r.Pull, []string{r.User, string(r.Verb)}
	case fsm.AuditRecord:
		return r.Pull, []string{r.User, r.Action, r.Target}
	case fsm.Lock:
		return r.Owner.Pull, namesOf(r.Resource.Project)
	case fsm.Workspace:
		return r.Pull, namesOf(r.Project)
	case fsm.ProjectRecord:
		return fsm.PullID{Repo: r.Repo}, namesOf(r.Project)
	case fsm.Rescue:
		return r.Pull, append(namesOf(r.Project), r.Path)
	case fsm.QueuedEvent:
		return r.Pull, []string{r.User, string(r.Request.Verb)}
	case fsm.DeadLetter:
		return r.Pull, []string{r.Error}
	case outboxItem:
		return r.drop.Pull, []string{r.About}
	}
	return fsm.PullID{}, nil
}
