package bench

import (
	"fmt"
	"testing"
)

func BenchmarkOneProject(b *testing.B) {
	begin(b)
	// A small plan warms only the nodes that it lands on.
	atoll, baseline := planAgainstBare(b, startRig(b, clusterSize), 1, 1, sized(clusterSize, 1), rounds(9))
	compare("1 project", atoll, baseline, atMost(1.5))
}

func BenchmarkThirtyProjects(b *testing.B) {
	begin(b)
	projects, resources := sized(30, 4), sized(700, 20)
	r := startRig(b, clusterSize)
	reportMemory := watchMemory(b, r.Cluster)
	atoll, baseline := planAgainstBare(b, r, projects, resources, 1, rounds(5))
	compare(fmt.Sprintf("%d projects, %d resources", projects, resources), atoll, baseline, atMost(1.3))
	reportMemory(fmt.Sprintf("%d projects", projects), 40)
}

// planAgainstBare has both plan a new pull request in each round.
func planAgainstBare(b *testing.B, r *rig, projects, resources, warmUps, measured int) (atoll, baseline figure) {
	repo := r.NewRepo(b, nil)
	x := newBare(b, r, repo)
	var ours, theirs samples
	for round := range warmUps + measured {
		pull, hook := r.open(b, repo, fmt.Sprint("change-", round), terraformProjects(projects, resources, round))
		inTurn(round, func() {
			ours = append(ours, r.plan(b, pull, hook, projects))
		}, func() {
			x.discard(b)
			theirs = append(theirs, timed(func() { x.clone(b, pull.Branch); x.initAndPlan(b, projects) }))
		})
		r.close(b, pull)
	}
	note("Atoll: %v, after a warm-up of %v", ours[warmUps:], ours[:warmUps])
	note("bare:  %v, after a warm-up of %v", theirs[warmUps:], theirs[:warmUps])
	return seconds(ours[warmUps:].median()), seconds(theirs[warmUps:].median())
}
