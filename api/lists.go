package api

import (
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

// maxScan is how many records are examined for one page. A filtered page can therefore
// be short or empty, and still have a next page.
const maxScan = 2000

var cursors = base64.RawURLEncoding

type byID struct {
	ID uint64 `path:"id"`
}

type byOpaqueID struct {
	ID string `path:"id"`
}

type byName struct {
	Name string `path:"name"`
}

// handleList adds a route that lists a table, filtered only by repository and pull request.
func handleList[Record, Item any](s *server, r route, read func(*fsm.View, fsm.Page) fsm.Listing[Record], pullOf func(Record) fsm.PullID, toWire func(Record) Item) {
	handleRead(s, r, func(v *fsm.View, q *wire.Query) (wire.List[Item], error) {
		return listOf(s, v, *q, func(p fsm.Page) fsm.Listing[Record] { return read(v, p) },
			func(scope fsm.Scope, record Record) bool { return within(scope, pullOf(record)) }, toWire)
	})
}

func within(scope fsm.Scope, p fsm.PullID) bool {
	return scope == fsm.Scope{} || scope.Repo == p.Repo && (scope.Number == 0 || scope.Number == p.Number)
}

// listOf returns one page of the records that keep accepts. A nil keep accepts all.
func listOf[Record, Item any](
	s *server, v *fsm.View, q wire.Query, read func(fsm.Page) fsm.Listing[Record], keep func(fsm.Scope, Record) bool, toWire func(Record) Item,
) (out wire.List[Item], err error) {
	page, terms, err := s.firstPage(v, q)
	if err != nil {
		return out, err
	}
	out.Items = []Item{}
	for scanned := 0; len(out.Items) < q.Limit && scanned < maxScan && (scanned == 0 || len(page.After) > 0); scanned += page.Limit {
		page.Limit = q.Limit - len(out.Items)
		listing := read(page)
		for _, record := range listing.Items {
			if (keep == nil || keep(page.Scope, record)) && terms.finds(record) {
				out.Items = append(out.Items, toWire(record))
			}
		}
		page.After = listing.Next
	}
	out.Next = cursors.EncodeToString(page.After)
	return out, nil
}

var errCursor = errors.New("the cursor is not the `next` of an earlier page")

// firstPage returns where a query begins to read, and what it searches for.
func (s *server) firstPage(v *fsm.View, q wire.Query) (page fsm.Page, terms search, err error) {
	page.Reverse, terms = q.Order == "desc", parseSearch(q.Search)
	if page.After, err = cursors.DecodeString(q.Cursor); err != nil {
		return page, nil, problem(http.StatusBadRequest, "%v", errCursor)
	}
	if page.Scope, err = s.scope(v, q.Scope); page.Scope == (fsm.Scope{}) {
		page.Scope = s.scopeOfSearch(v, terms)
	}
	return page, terms, err
}

// scope returns the repository and pull request that a query refers to.
func (s *server) scope(v *fsm.View, q wire.Scope) (fsm.Scope, error) {
	if q.Repo == "" {
		if q != (wire.Scope{}) {
			return fsm.Scope{}, problem(http.StatusBadRequest, "host and pull need repo")
		}
		return fsm.Scope{}, nil
	}
	var hosts, matches []string
	var known fsm.Repo
	for _, f := range s.Forges {
		hosts = append(hosts, f.Host())
		if name, ok := strings.CutPrefix(q.Repo, f.Host()+"/"); ok && q.Host == "" {
			q.Host, q.Repo = f.Host(), name
		}
	}
	if q.Host != "" {
		hosts = []string{strings.ToLower(q.Host)}
	}
	for _, host := range hosts {
		if repo, ok := v.Repo(fsm.Repo{Host: host, Name: q.Repo}); ok {
			matches, known = append(matches, host), repo.Repo
		}
	}
	if len(matches) > 1 {
		return fsm.Scope{}, problem(http.StatusBadRequest, "there is a %s on each of %s: name the host too", q.Repo, strings.Join(matches, " and "))
	} else if len(matches) == 0 {
		known = fsm.Repo{Host: slices.Concat(hosts, []string{""})[0], Name: q.Repo}
	}
	return fsm.Scope{Repo: known, Number: q.Pull}, nil
}

func id[N ~uint64](n N) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatUint(uint64(n), 10)
}

func subject(p fsm.PullID) wire.Subject {
	return wire.Subject{Host: p.Repo.Host, Repo: p.Repo.Name, Pull: p.Number}
}
