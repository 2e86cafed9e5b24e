package gitlab

import (
	"maps"
	"slices"
	"time"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/internal/forge"
)

// pageSize is the most that GitLab gives.
const pageSize = 100

// listing is a list that GitLab hands out in pages.
type listing[T any] struct {
	page func(sdk.ListOptions) ([]*T, *sdk.Response, error)
	id   func(*T) int64
	// stopAt, if set, matches an item after which no further page is needed.
	stopAt func(*T) bool
}

// read returns the items in the order of their ids, and GitLab's time at the
// first page.
//
// It uses only X-Next-Page, because long lists have no totals, and a page is
// short if items are hidden. It then reads the pages again in reverse, because
// an item that left the list meanwhile has moved another onto a page that was
// already read.
func (l listing[T]) read(t task) ([]*T, time.Time, error) {
	var now time.Time
	byID := map[int64]*T{}
	visit := func(n int64) (more bool, err error) {
		items, resp, err := l.page(sdk.ListOptions{Page: n, PerPage: pageSize})
		if err != nil {
			return false, t.failed(resp, err)
		}
		if now.IsZero() {
			now = forge.ServerTime(resp.Header)
		}
		more = resp.NextPage > n
		for _, item := range items {
			if item != nil {
				byID[l.id(item)] = item
				more = more && (l.stopAt == nil || !l.stopAt(item))
			}
		}
		return more, nil
	}

	n, more, err := int64(0), true, error(nil)
	for more {
		n++
		more, err = visit(n)
	}
	for n--; n > 0 && err == nil; n-- {
		_, err = visit(n)
	}
	if err != nil {
		return nil, time.Time{}, err
	}
	all := make([]*T, 0, len(byID))
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		all = append(all, byID[id])
	}
	return all, now, nil
}

// before and notBefore are false for a time that GitLab left out.
func before(at *time.Time, limit time.Time) bool { return at != nil && at.Before(limit) }

func notBefore(at *time.Time, limit time.Time) bool { return at != nil && !at.Before(limit) }
