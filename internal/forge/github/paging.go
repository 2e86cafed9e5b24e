package github

import (
	"context"
	"errors"

	sdk "github.com/google/go-github/v93/github"

	"github.com/atoll/atoll/internal/forge"
)

// The parts of a query that reads a list by pages.
const (
	pageParams = ", $first: Int!, $after: String"
	pageArgs   = "first: $first, after: $after"
	pageInfo   = " pageInfo { hasNextPage endCursor } "
)

// connection is a page of a list in GraphQL.
type connection[T any] struct {
	Nodes    []*T
	PageInfo struct {
		HasNextPage bool
		EndCursor   string
	}
}

// items leaves out those that the credential may not see.
func (c connection[T]) items() (items []T) {
	for _, node := range c.Nodes {
		if node != nil {
			items = append(items, *node)
		}
	}
	return items
}

// readAll reads a list to its end. Cursors keep their place while it changes.
func readAll[T any](c *call, read func(page variables) (connection[T], error)) (all []T, err error) {
	for after := ""; ; {
		vars := variables{"first": c.forge.config.PageSize}
		if after != "" {
			vars["after"] = after
		}
		page, err := read(vars)
		if err != nil {
			return nil, err
		}
		all = append(all, page.items()...)
		switch next := page.PageInfo.EndCursor; {
		case !page.PageInfo.HasNextPage:
			return all, nil
		case next == "" || next == after:
			return nil, forge.BadResponse(c.op, errors.New("the list does not advance"))
		default:
			after = next
		}
	}
}

// listOfPull reads a paged list of a pull request. fields must give the list
// the alias "list". If the list belongs to a field of the pull request, that
// field must have the alias "part".
func listOfPull[T any](ctx context.Context, c *call, number int64, name, fields string) ([]T, error) {
	type holder struct {
		List *connection[T]
		Part struct{ List connection[T] }
	}
	return readAll(c, func(page variables) (connection[T], error) {
		pull, _, err := askPull[holder](ctx, c, number, selection{name, pageParams, fields}, page)
		if pull.List != nil {
			return *pull.List, err
		}
		return pull.Part.List, err
	})
}

// listAll reads a list of the REST API to its end.
func listAll[T any](c *call, id func(*T) int64, list func(sdk.ListOptions) ([]*T, *sdk.Response, error)) ([]*T, error) {
	var links *sdk.Response
	read := func(page int) (items []*T, err error) {
		items, links, err = list(sdk.ListOptions{Page: page, PerPage: c.forge.config.PageSize})
		return items, c.outcome(links, err)
	}
	listed, err := read(1)
	// GitHub does not always link to the last page.
	for page := 2; err == nil && links.LastPage == 0 && links.NextPage == page; page++ {
		var more []*T
		more, err = read(page)
		listed = append(listed, more...)
	}
	if err != nil {
		return nil, err
	}
	return forge.CollectPages(listed, links.LastPage, id, read)
}
