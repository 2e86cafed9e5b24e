package fsm

import (
	"fmt"
	"testing"
	"time"
)

func TestSigningKeysKeepTheirBlobs(t *testing.T) {
	m := newMachine(t)
	add := func(id string) AddSigningKey {
		return AddSigningKey{ID: id, Public: "{}", Private: BlobID(id), Delay: time.Hour}
	}
	revoking := add("c")
	revoking.RevokeOthers = true
	for i, step := range []struct {
		op   Op
		want string
	}{
		{add("a"), "a"},
		{add("b"), "ab"},
		{AddSigningKey{ID: "no parts", RevokeOthers: true}, "ab"},
		{RetireSigningKey{ID: "a"}, "b"},
		{RetireSigningKey{ID: "a"}, "b"},
		{revoking, "c"},
	} {
		applyCommand(t, m, Command{Format: Format2, Key: fmt.Sprint(i), Term: 1, Op: step.op})
		var keys, blobs string
		check(t, m.Read(func(v *View) {
			for _, k := range v.SigningKeys() {
				if keys += k.ID; k.SignsFrom.Sub(k.Published) != time.Hour {
					t.Errorf("key %+v has lost its delay", k)
				}
			}
			for _, b := range v.BlobsAfter(0, 10) {
				blobs += string(b.ID)
			}
		}))
		if keys != step.want || blobs != step.want {
			t.Errorf("after %+v the keys are %q and the blobs %q, want %q", step.op, keys, blobs, step.want)
		}
	}
}
