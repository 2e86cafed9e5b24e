package checkout

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestProjectsShareTheirModules(t *testing.T) {
	area, blobs := newArea(t), new(memBlobs)
	var parts [][]string
	for _, project := range []string{"one", "live/two"} {
		plan, apply := claim(t, area, fmt.Sprint("plan", len(parts))), claim(t, area, fmt.Sprint("apply", len(parts)))
		check(t, plan.Mark())
		write(t, plan.Path(), project+"/default.tfplan", project)
		write(t, plan.Path(), project+"/.terraform/modules/vpc/.git/index", project)
		write(t, plan.Path(), project+"/.terraform/modules/vpc/large", large)
		for i := range 400 {
			write(t, plan.Path(), fmt.Sprintf("%s/.terraform/modules/vpc/%s%d.tf", project, []string{"", "m/", "m/", "m/", "m-n/"}[i%5], i), strings.Repeat(fmt.Sprint(i), 500))
		}
		bundle := capture(t, plan, blobs)
		if size := len(blobs.get(bundle.Manifest)); size > 20<<10 {
			t.Errorf("%s has %d bytes of its own", project, size)
		}
		check(t, apply.Restore(t.Context(), blobs, bundle))
		if diff := cmp.Diff(describe(t, plan.Path()), describe(t, apply.Path())); diff != "" {
			t.Error(diff)
		}
		parts = append(parts, strings.Fields(fmt.Sprint(bundle.Parts)))
	}
	if diff := cmp.Diff(parts[0], parts[1]); diff != "" || len(parts[0]) != 3 {
		t.Errorf("want the same large file and two packs in both, got %v", parts)
	}
}

func TestBundleForFormat1HasNoPacks(t *testing.T) {
	c := claim(t, newArea(t), "hooks")
	check(t, c.MarkForFormat1(false))
	write(t, c.Path(), "generated/file", strings.Repeat("x", packSize))
	if parts := capture(t, c, new(memBlobs)).Parts; len(parts) > 0 {
		t.Errorf("it has the parts %v", parts)
	}
}
