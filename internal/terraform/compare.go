package terraform

import (
	"encoding/json"
	"io"
	"maps"
	"slices"
)

// Difference is an address that two plans treat differently. A side is nil if that plan leaves the address alone.
type Difference struct{ Was, Is *Change }

// Compare reads two lists of changes, and returns their differences in the order of the addresses.
func Compare(before, now io.Reader) (differences []Difference, _ error) {
	pairs := map[string]Difference{}
	for side, list := range []io.Reader{before, now} {
		for in := json.NewDecoder(list); in.More(); {
			c := new(Change)
			if err := in.Decode(c); err != nil {
				return nil, err
			}
			key := c.Address + "\x00" + c.Deposed + "\x00" + c.Dir
			pair := pairs[key]
			if side == 0 {
				pair.Was = c
			} else {
				pair.Is = c
			}
			pairs[key] = pair
		}
	}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if d := pairs[key]; d.Was == nil || d.Is == nil || d.Was.Digest != d.Is.Digest || d.Was.MovedFrom != d.Is.MovedFrom || !slices.Equal(d.Was.Actions, d.Is.Actions) {
			differences = append(differences, d)
		}
	}
	return differences, nil
}
