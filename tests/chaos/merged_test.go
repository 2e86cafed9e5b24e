package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// Merges have a cluster of their own, because the released build does not know apply_on.
func TestMergesUnderFaults(t *testing.T) {
	if *seed == 0 {
		*seed = uint64(time.Now().UnixNano())
	}
	w := newWorld(t, 3, binary, false, "--repo-config-json", strings.Replace(greedyRules, `"id": "/.*/",`, `"id": "/.*/", "apply_on": "merge",`, 1))
	ctx, cancel := context.WithTimeout(t.Context(), max(*duration/4, 30*time.Second))
	var load sync.WaitGroup
	defer load.Wait()
	defer cancel()
	merged := make([][]string, authors)
	for i := range authors {
		load.Go(func() { merged[i] = w.merger(ctx, i) })
	}
	w.injectFaults(ctx)
	load.Wait()

	// The cluster is also idle while catch-up has yet to find a merge whose webhook was lost.
	e := evidence{Merged: slices.Concat(merged...)}
	for deadline := time.Now().Add(harness.Patience); ; pause(t.Context(), time.Second) {
		w.settle()
		e.Projects, e.Journal = harness.All(t, w.Cluster, (*client.Client).Projects), w.journal.Lines()
		if len(checkMergedIsTracked(e)) == 0 || time.Now().After(deadline) {
			break
		}
	}
	for _, v := range checkMergedIsTracked(e) {
		t.Error(v)
	}
	unapplied := slices.DeleteFunc(e.Projects, func(p wire.ProjectRecord) bool { return p.State != "unapplied" })
	t.Logf("seed %d: %d merges, %d unapplied\nfaults: %v", *seed, len(e.Merged), len(unapplied), w.faults)
	if len(w.faults) == 0 || len(e.Journal) == 0 && *duration >= 5*time.Minute {
		t.Error("too little happened for the check to mean anything")
	}
}

// merger merges one pull request after another, and returns their directories. Each has its own,
// so that no later merge can hide what became of it.
func (w *world) merger(ctx context.Context, id int) (dirs []string) {
	r := w.random(uint64(id) + 300)
	for n := 0; pause(ctx, between(r, 0, 2*time.Second)); n++ {
		dir := fmt.Sprintf("m%dn%d", id, n)
		p := w.open(dir, map[string]string{dir + "/main.tf": noState + w.journal.Resource(dir, "1", "sleep 2")})
		if await(ctx, func() bool { return p.planned(w.t) }); ctx.Err() == nil {
			p.Merge(w.t)
			dirs = append(dirs, dir) // it is not marked as closed: one that waits for an apply keeps its lock
		}
	}
	return dirs
}

func checkMergedIsTracked(e evidence) (v violations) {
	count := map[string]int{}
	for _, line := range e.Journal {
		word, dir, _ := journalFields(line)
		count[word+" "+dir]++
	}
	for _, dir := range e.Merged {
		listed := slices.ContainsFunc(e.Projects, func(p wire.ProjectRecord) bool { return p.Dir == dir && p.State == "unapplied" })
		switch begun := count["begin "+dir]; {
		case begun > 1:
			v.add("Merged is tracked", "the merge of %s was applied %d times", dir, begun)
		case count["end "+dir] == 0 && !listed:
			v.add("Merged is tracked", "%s is merged, and neither applied to its end nor listed as unapplied", dir)
		}
	}
	return v
}
