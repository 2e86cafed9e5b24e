package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

// The clusters run side by side, since their runs only sleep.
func BenchmarkScaleOut(b *testing.B) {
	begin(b)
	runs, sleep := sized(60, 20), sized(10*time.Second, time.Second)
	clusters := []struct {
		size    int
		speedUp float64
		*rig
		pull  *harness.Pull
		hook  harness.Webhook
		await func() time.Duration
	}{{size: 1}, {size: 3, speedUp: 2.7}, {size: 5, speedUp: 4.3}}

	for i := range clusters {
		c := &clusters[i]
		c.rig = startRig(b, c.size)
		repo := c.NewRepo(b, nil)
		warmUp, hook := c.open(b, repo, "warm-up", commandProjects(c.size*slotsEach, "true"))
		c.plan(b, warmUp, hook, c.size*slotsEach)
		c.close(b, warmUp)
		c.pull, c.hook = c.open(b, repo, "sleep", commandProjects(runs, fmt.Sprint("sleep ", sleep.Seconds())))
	}
	settle()
	for i := range clusters {
		c := &clusters[i]
		c.await = c.startPlan(b, c.pull, c.hook, runs)
		// Out of step, the clusters do not start their runs at the same moments.
		time.Sleep(sleep / time.Duration(len(clusters)))
	}
	alone := clusters[0].await()
	for _, c := range clusters[1:] {
		took := c.await()
		reportRatio(fmt.Sprintf("%d runs of sleep %v, speed-up of %d nodes", runs, sleep.Seconds(), c.size),
			seconds(took), seconds(alone), float64(alone)/float64(took), atLeast(c.speedUp))
	}
}

func BenchmarkThirtyNodes(b *testing.B) {
	begin(b)
	const slots, waves = 2, 3
	nodes, sleep := sized(30, 4), sized(8*time.Second, time.Second)
	r := prepareRig(b, nodes)
	var founders []string
	for _, n := range r.Nodes[:clusterSize] {
		founders = append(founders, n.PeerAddr())
	}
	for i, n := range r.Nodes {
		expect := 0
		if i < clusterSize {
			expect = clusterSize
		}
		n.Args = append(n.Args, "--join", strings.Join(founders, ","), "--bootstrap-expect", fmt.Sprint(expect), "--run-slots", fmt.Sprint(slots))
	}
	harness.Start(b, r.Nodes...)
	repo, runs := r.NewRepo(b, nil), nodes*slots*waves
	warmUp, hook := r.open(b, repo, "warm-up", commandProjects(nodes*slots, "true"))
	r.plan(b, warmUp, hook, nodes*slots)
	r.close(b, warmUp)
	pull, hook := r.open(b, repo, "sleep", commandProjects(runs, fmt.Sprint("sleep ", sleep.Seconds())))
	compare(fmt.Sprintf("%d runs of %v on %d nodes", runs, sleep, nodes), seconds(r.plan(b, pull, hook, runs)), seconds(waves*sleep), atMost(1.2))
}
