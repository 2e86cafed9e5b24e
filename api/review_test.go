package api

import (
	"testing"

	"github.com/atoll/atoll/fsm"
)

func TestLayersFollowGroupsAndDependencies(t *testing.T) {
	var all []fsm.Workspace
	want := map[fsm.Project]int{}
	add := func(dir string, group, layer int, dependsOn ...string) {
		ws := fsm.Workspace{Project: fsm.Project{Dir: dir}, ProjectSettings: fsm.ProjectSettings{Group: group}}
		for _, other := range dependsOn {
			ws.DependsOn = append(ws.DependsOn, fsm.Project{Dir: other})
		}
		all, want[ws.Project] = append(all, ws), layer
	}
	add("alerts", 5, 4)
	add("app", 0, 3, "db", "net")
	add("db", 0, 2, "net")
	add("dns", 0, 1, "not in the pull request")
	add("net", 0, 1)
	got := layersOf(all)
	for p, layer := range want {
		if got[p] != layer {
			t.Errorf("%s is in layer %d, not %d", p.Dir, got[p], layer)
		}
	}
}
