package gitea

import (
	"errors"
	"strconv"
	"time"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/internal/forge"
)

// listAll reads a list that Gitea sorts oldest first. It returns the items in
// the order of their ids, and Gitea's time at the first page.
//
// It counts pages from X-Total-Count and the length of the first, because
// Gitea silently caps the page size, and sends no Link header with comments.
func listAll[T any](f *Forge, op string, id func(*T) int64, list func(sdk.ListOptions) ([]*T, *sdk.Response, error)) ([]*T, time.Time, error) {
	page, resp, err := list(sdk.ListOptions{Page: 1, PageSize: f.config.PageSize})
	if err != nil {
		return nil, time.Time{}, f.failed(op, resp, err)
	}
	now := forge.ServerTime(resp.Header)
	total, err := strconv.Atoi(resp.Header.Get("X-Total-Count"))
	if err != nil {
		return nil, time.Time{}, forge.BadResponse(op, errors.New("the answer has no X-Total-Count header"))
	}
	size, pages := len(page), 1
	if size > 0 {
		pages = (total-1)/size + 1
	}
	all, err := forge.CollectPages(page, pages, id, func(n int) ([]*T, error) {
		page, resp, err := list(sdk.ListOptions{Page: n, PageSize: size})
		if err != nil {
			return nil, f.failed(op, resp, err)
		}
		return page, nil
	})
	return all, now, err
}
