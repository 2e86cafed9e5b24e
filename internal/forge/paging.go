package forge

import (
	"maps"
	"slices"
)

// CollectPages reads the rest of a list of numbered pages that is sorted oldest
// first. first is the first page. It returns the items in the order of their
// ids.
//
// It reads the pages from last to first. If an item leaves the list meanwhile,
// the later items move onto pages that are yet to be read, so none is skipped.
func CollectPages[T any](first []*T, pages int, id func(*T) int64, read func(page int) ([]*T, error)) ([]*T, error) {
	byID := map[int64]*T{}
	keep := func(items []*T) {
		for _, item := range items {
			if item != nil {
				byID[id(item)] = item
			}
		}
	}
	keep(first)
	for n := pages; pages > 1 && n >= 1; n-- {
		items, err := read(n)
		if err != nil {
			return nil, err
		}
		keep(items)
	}
	all := make([]*T, 0, len(byID))
	for _, key := range slices.Sorted(maps.Keys(byID)) {
		all = append(all, byID[key])
	}
	return all, nil
}
