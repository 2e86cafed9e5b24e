package chaos

import (
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

func TestGuardHoldsThroughAPartition(t *testing.T) {
	t.Parallel()
	network, err := harness.NewNetwork(3)
	if err != nil {
		t.Skipf("no partitions: %v", err)
	}
	c := harness.StartCluster(t, harness.ClusterConfig{Binary: binary, Gitea: gitea(), Size: 3, Network: network, Args: []string{"--node-timeout", "3s"}})
	repo, journal := c.NewRepo(t, nil), harness.NewJournal(t, t.TempDir())
	stateless := func(version string) map[string]string {
		return map[string]string{"db/main.tf": noState + journal.Resource("db", version, "")}
	}
	first := repo.OpenPull(t, "first", stateless("1"))
	first.Answer(t, 1, "| planned |")
	release := journal.Hold(t, "db")
	first.Comment(t, "atoll apply")
	journal.Await(t, "begin db 1")
	runs := c.Runs(t)
	cut := c.Node(t, runs[len(runs)-1].Node)
	network.Isolate(t, slices.Index(c.Nodes, cut))
	first.Answer(t, 2, "was interrupted", "atoll resolve")

	// The minority takes a webhook into its spool, and decides nothing.
	c.Balancer.Drop.Store(true)
	first.Comment(t, "atoll help")
	if status, body := c.Balancer.Await(t, `"body": "atoll help"`).Send(cut); status != http.StatusAccepted {
		t.Errorf("the minority answered a webhook with %d %s", status, body)
	}
	cut.Pause() // only so that the balancer passes it over
	c.Balancer.Drop.Store(false)
	first.Close(t)
	second := repo.OpenPull(t, "second", stateless("2"))
	harness.Eventually(t, "the second pull request to have a plan", func() bool {
		return second.Statuses(t, second.Head(t))["atlantis/plan"].State == "success"
	})
	second.Ask(t, "atoll apply", "Nothing was applied", "may still be running")
	cut.Resume()

	network.Heal(t)
	harness.Eventually(t, "the node to forward its spool", func() bool {
		status, err := cut.Status()
		return err == nil && status.Leader != "" && status.Spooled == 0
	})
	second.Ask(t, "atoll apply", "Nothing was applied", "may still be running")
	c.AwaitIdle(t)
	answers := len(first.Answers(t))
	release()
	first.Answer(t, answers+1, "true outcome", "| applied |")
	second.Ask(t, "atoll apply", "| applied |")
	if got, want := journal.Lines(), []string{"begin db 1", "end db 1", "begin db 2", "end db 2"}; !slices.Equal(got, want) {
		t.Errorf("journal: got %q, want %q", got, want)
	}
}

func TestNodeThatCannotCallTheLeaderKeepsNoRuns(t *testing.T) {
	t.Parallel()
	network, err := harness.NewNetwork(3)
	if err != nil {
		t.Skipf("no partitions: %v", err)
	}
	c := harness.StartCluster(t, harness.ClusterConfig{Binary: binary, Gitea: gitea(), Size: 3, Network: network})
	mute := c.Others(c.Leader(t))[0]
	for _, other := range c.Others(mute) {
		network.BlockDials(t, slices.Index(c.Nodes, mute), slices.Index(c.Nodes, other))
	}
	journal, files := harness.NewJournal(t, t.TempDir()), map[string]string{}
	for _, name := range []string{"a", "b", "c"} {
		maps.Copy(files, journal.Project(name, "1"))
	}
	c.Balancer.Drop.Store(true)
	pull := c.NewRepo(t, nil).OpenPull(t, "feature", files)
	c.Balancer.Await(t, `"opened"`).Send(c.Others(mute)[0])
	pull.Answer(t, 1, "Ran Plan for 3 projects")
}
