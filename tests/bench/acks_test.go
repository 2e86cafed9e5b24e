package bench

import (
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/atoll/atoll/tests/harness"
)

const clients = 16

func BenchmarkAcknowledgements(b *testing.B) {
	begin(b)
	writes := sized(2000, 160)
	atoll, etcd := startIntake(b), startEtcd(b)
	for _, way := range []struct {
		name    string
		members func(leader int) []int
	}{
		{"to all members", func(int) []int { return []int{0, 1, 2} }},
		{"to the leader", func(leader int) []int { return []int{leader} }},
	} {
		var ours, theirs samples
		for round := range 1 + rounds(9) {
			hooks := make([]harness.Webhook, writes)
			for i := range hooks {
				hooks[i] = atoll.webhook()
			}
			inTurn(round,
				func() { ours = append(ours, atoll.flood(b, way.members(atoll.leader(b)), hooks)) },
				func() { theirs = append(theirs, etcd.flood(b, way.members(etcd.leader(b)), hooks)) })
		}
		note("%d writes %s: Atoll %v, etcd %v, the first of each a warm-up", writes, way.name, ours, theirs)
		compare("durable acknowledgements, sent "+way.name, perSecond(writes, ours[1:].median()), perSecond(writes, theirs[1:].median()), noTarget)
	}

	status, err := atoll.Nodes[atoll.leader(b)].Status()
	must(b, err)
	if status.QueueDepth != atoll.made {
		b.Fatalf("the queue has %d events after %d webhooks", status.QueueDepth, atoll.made)
	}
}

// flood times the delivery of the webhooks, as etcd-load does their storing.
func (in *intake) flood(b *testing.B, members []int, hooks []harness.Webhook) time.Duration {
	b.Helper()
	settle()
	var next atomic.Int64
	writers, ctx := errgroup.WithContext(b.Context())
	return timed(func() {
		for client := range clients {
			writers.Go(func() error {
				for i := int(next.Add(1)) - 1; i < len(hooks); i = int(next.Add(1)) - 1 {
					if err := in.write(ctx, members[client%len(members)], hooks[i]); err != nil {
						return err
					}
				}
				return nil
			})
		}
		must(b, writers.Wait())
	})
}
