package bench

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func BenchmarkLargeRepo(b *testing.B) {
	begin(b)
	files := sized(50_000, 500)
	r := startRig(b, clusterSize)
	repo := r.NewRepo(b, nil)
	commitAll(b, repo.Clone(b, r.Gitea.Author), distinctFiles(files, 512))
	x := newBare(b, r, repo)

	pull, hook := r.open(b, repo, "change", terraformProjects(1, 1, 0))
	first := r.plan(b, pull, hook, 1)
	x.clone(b, pull.Branch)
	x.initAndPlan(b, 1)

	var ours, clones, plans samples
	for round := range rounds(5) {
		hook := r.push(b, pull, terraformProjects(1, 1, round+1))
		inTurn(round, func() {
			ours = append(ours, r.plan(b, pull, hook, 1))
		}, func() {
			x.discard(b)
			clones = append(clones, timed(func() { x.clone(b, pull.Branch) }))
			settle() // a plan slowed by the clone's writes would shrink Atoll's overhead
			plans = append(plans, timed(func() { x.initAndPlan(b, 1) }))
		})
	}
	note("Atoll: %v, after a first plan of %v", ours, samples{first})
	note("shallow clone: %v", clones)
	note("bare init and plan: %v", plans)
	compare(fmt.Sprintf("%d files, overhead of a later plan", files), seconds(ours.median()-plans.median()), seconds(clones.median()), under(1))
}

// distinctFiles returns files of hexadecimal digits, 50 to a directory.
func distinctFiles(count, size int) map[string]string {
	files, random, content := map[string]string{}, rand.NewChaCha8([32]byte{}), make([]byte, size/2)
	for i := range count {
		_, _ = random.Read(content)
		files[fmt.Sprintf("src/%d/%d/%d.txt", i/2500, i/50, i)] = fmt.Sprintf("%x\n", content)
	}
	return files
}
