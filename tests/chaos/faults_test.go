package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/tests/harness"
)

// fault strikes, and may return what mends it. Nodes that are down afterwards
// are started again, and the network and the forge mended, in any case.
type fault struct {
	name   string
	strike func(victims []*harness.Node, r *rand.Rand) (mend func())
}

func each(do func(*harness.Node)) func([]*harness.Node, *rand.Rand) func() {
	return func(victims []*harness.Node, _ *rand.Rand) func() {
		for _, n := range victims {
			do(n)
		}
		return nil
	}
}

func (w *world) nodeFaults() []fault {
	everyone := func(do func(*harness.Node)) func([]*harness.Node, *rand.Rand) func() {
		return func(_ []*harness.Node, r *rand.Rand) func() { return each(do)(w.Nodes, r) }
	}
	faults := []fault{
		{"kill", each((*harness.Node).Kill)},
		{"power off", each(w.powerOff)},
		{"kill all", everyone((*harness.Node).Kill)},
		{"power off all", everyone(w.powerOff)},
		{"lose quorum", func(victims []*harness.Node, r *rand.Rand) func() {
			return each((*harness.Node).Kill)(w.Others(victims...), r)
		}},
		{"stop", each(func(n *harness.Node) { n.Stop(w.t) })},
		{"pause", each((*harness.Node).Pause)},
		{"wipe", each(w.wipe)},
		{"skew clock", func(victims []*harness.Node, r *rand.Rand) func() {
			for _, n := range victims { // it stays wrong until the node's next start
				n.Kill()
				n.Launch(w.t, "--clock-offset", between(r, -6*time.Hour, 6*time.Hour).String())
			}
			return nil
		}},
	}
	if w.disks != nil {
		faults = append(faults, fault{"fill disk", w.fillDisks})
	}
	if w.mixed { // the released build does not survive bad parts
		faults = append(faults, slices.Repeat([]fault{{"switch release", w.switchRelease}}, 4)...)
	} else {
		faults = append(faults, w.badPartFaults()...)
	}
	if w.Network == nil {
		return faults
	}
	link := func(block func(t harness.T, victim, other int)) func([]*harness.Node, *rand.Rand) func() {
		return each(func(n *harness.Node) {
			for _, other := range w.Others(n) {
				block(w.t, w.host(n), w.host(other))
			}
		})
	}
	return append(faults,
		fault{"partition", func(victims []*harness.Node, _ *rand.Rand) func() {
			var hosts []int
			for _, n := range victims {
				hosts = append(hosts, w.host(n))
			}
			w.Network.Isolate(w.t, hosts...)
			return nil
		}},
		fault{"deafen", link(func(t harness.T, victim, other int) { w.Network.Block(t, other, victim) })},
		fault{"cannot call", link(w.Network.BlockDials)},
		fault{"cannot be called", link(func(t harness.T, victim, other int) { w.Network.BlockDials(t, other, victim) })},
		fault{"cut one link", each(func(n *harness.Node) { w.Network.Block(w.t, w.host(n), w.host(w.Others(n)[0])) })},
	)
}

func (w *world) host(n *harness.Node) int { return slices.Index(w.Nodes, n) }

// powerOff notes which runs it cuts off.
func (w *world) powerOff(n *harness.Node) {
	n.PowerOff()
	w.killed = append(w.killed, runsOnDisk(n)...)
	if w.disks != nil && w.Network != nil {
		w.disks[n].CutPower(w.t)
		w.newBootID(n)
	}
}

func (w *world) wipe(n *harness.Node) {
	n.PowerOff()
	w.killed, w.dead = append(w.killed, runsOnDisk(n)...), append(w.dead, runsOnDisk(n)...)
	n.Wipe(w.t)
}

func runsOnDisk(n *harness.Node) (ids []string) {
	dirs, _ := os.ReadDir(filepath.Join(n.Dir, "runs"))
	for _, dir := range dirs {
		id, _, _ := strings.Cut(dir.Name(), "-")
		ids = append(ids, id)
	}
	return ids
}

func (w *world) fillDisks(victims []*harness.Node, _ *rand.Rand) func() {
	for _, n := range victims {
		ballast, err := os.Create(filepath.Join(n.Dir, "ballast"))
		must(w.t, err)
		for chunk := make([]byte, 1<<20); err == nil; {
			_, err = ballast.Write(chunk)
		}
		if !errors.Is(err, syscall.ENOSPC) {
			w.t.Fatal(err)
		}
		must(w.t, ballast.Close())
	}
	return func() {
		for _, n := range victims {
			must(w.t, os.Remove(filepath.Join(n.Dir, "ballast")))
		}
	}
}

func (w *world) forgeFaults() []fault {
	var calls atomic.Uint64
	via := func(f harness.Fault) func([]*harness.Node, *rand.Rand) func() {
		return func([]*harness.Node, *rand.Rand) func() { w.Forge.Fail(f); return nil }
	}
	return []fault{
		{"forge down", via(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })},
		{"forge rate-limits", via(func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			rw.Header().Set("Retry-After", "2")
			rw.WriteHeader(http.StatusTooManyRequests)
		})},
		{"forge slow", via(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if pause(r.Context(), time.Second) {
				next.ServeHTTP(rw, r)
			}
		})},
		{"forge fails a third", via(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if calls.Add(1)%3 == 0 {
				rw.WriteHeader(http.StatusInternalServerError)
			} else {
				next.ServeHTTP(rw, r)
			}
		})},
		{"forge loses replies to writes", via(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method != http.MethodPost {
				next.ServeHTTP(rw, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			rw.WriteHeader(http.StatusGatewayTimeout)
		})},
		{"forge fails one pull request", func([]*harness.Node, *rand.Rand) func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if len(w.pulls) > 0 && !w.mixed {
				number := w.pulls[len(w.pulls)-1].Number
				w.shunned = append(w.shunned, number)
				w.Forge.Fail(harness.FailPull(number))
			}
			return nil
		}},
		{"webhooks lost", func([]*harness.Node, *rand.Rand) func() {
			w.Balancer.Drop.Store(true)
			return func() { w.Balancer.Drop.Store(false) }
		}},
	}
}

// injectFaults deals faults from a shuffled deck, so that even a short run has
// most kinds. Three in four have a forge's fault on top.
func (w *world) injectFaults(ctx context.Context) {
	t, r := w.t, w.random(0)
	record, err := os.Create(filepath.Join(w.Dir, "faults.log"))
	must(t, err)
	defer record.Close()
	nodeDeck, forgeDeck := deck(w.nodeFaults(), r), deck(w.forgeFaults(), r)
	began := time.Now()
	for pause(ctx, between(r, 500*time.Millisecond, 3*time.Second)) && !t.Failed() {
		if w.mixed && time.Since(began) > *duration/4 {
			w.finishUpgrade()
			nodeDeck = deck(w.nodeFaults(), r)
		}
		faults := []fault{nodeDeck()}
		if r.IntN(4) > 0 {
			faults = append(faults, forgeDeck())
		}
		victims, hold := w.chooseVictims(r), between(r, 500*time.Millisecond, 6*time.Second)
		if r.IntN(8) == 0 { // long enough for a successor to finish what a leader began
			hold *= 3
		}
		var mends []func()
		for _, f := range faults {
			fmt.Fprintf(record, "%s %s, %s, for %s\n", time.Now().Format(time.TimeOnly+".000"), f.name, names(victims), hold.Round(time.Millisecond))
			w.faults[f.name]++
			mends = append(mends, f.strike(victims, r))
		}
		struck := w.Up()
		pause(t.Context(), hold)
		for _, mend := range slices.Backward(mends) {
			if mend != nil {
				mend()
			}
		}
		for _, n := range struck {
			if !n.Running() && (faults[0].name != "fill disk" || n.Binary != released) {
				t.Errorf("%s ended by itself during %q:\n%s", n.Name, faults[0].name, n.Process().Tail())
			}
		}
		w.heal()
		fmt.Fprintf(record, "%s healed\n", time.Now().Format(time.TimeOnly+".000"))
	}
	if w.mixed {
		w.finishUpgrade()
	}
}

func deck(faults []fault, r *rand.Rand) (draw func() fault) {
	var left []fault
	return func() fault {
		if len(left) == 0 {
			left = slices.Clone(faults)
			r.Shuffle(len(left), func(i, j int) { left[i], left[j] = left[j], left[i] })
		}
		f := left[0]
		left = left[1:]
		return f
	}
}

// chooseVictims picks a minority. Half the time it includes a node that is
// running Terraform, and a quarter of the time the leader.
func (w *world) chooseVictims(r *rand.Rand) []*harness.Node {
	nodes := slices.Clone(w.Nodes)
	r.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	aim, count := r.IntN(4), 1+r.IntN(len(nodes)/2)
	first := 0
	switch aim {
	case 0:
		first = slices.Index(nodes, w.Leader(w.t))
	case 1, 2:
		first = max(w.awaitBusy(nodes), 0)
	}
	nodes[0], nodes[first] = nodes[first], nodes[0]
	return nodes[:count]
}

// awaitBusy gives the nodes a moment for one to be running Terraform, and
// returns its index, or -1.
func (w *world) awaitBusy(nodes []*harness.Node) int {
	ctx, cancel := context.WithTimeout(w.t.Context(), 3*time.Second)
	defer cancel()
	for {
		busy := slices.IndexFunc(nodes, func(n *harness.Node) bool { return len(runsOnDisk(n)) > 0 })
		if busy >= 0 || !pause(ctx, 50*time.Millisecond) {
			return busy
		}
	}
}

func names(nodes []*harness.Node) (list []string) {
	for _, n := range nodes {
		list = append(list, n.Name)
	}
	return list
}

// heal returns when every node is a live voter again, so that the next fault
// does not take a majority's disks.
func (w *world) heal() {
	t := w.t
	w.Forge.Fail(nil)
	if w.Network != nil {
		w.Network.Heal(t)
	}
	harness.Eventually(t, "the cluster to heal", func() bool {
		var ids []string
		for _, n := range w.Nodes {
			if !n.Running() { // also one of the released build that is still stopping over a full disk
				n.Launch(t)
			}
			n.Resume()
		}
		for _, n := range w.Nodes {
			status, err := n.Status()
			self := slices.IndexFunc(status.Nodes, func(s wire.Node) bool { return s.Name == n.Name && s.Voter })
			if ready, _ := n.Get("/readyz"); err != nil || ready != http.StatusOK || self < 0 || len(status.Nodes) != len(w.Nodes) {
				return false
			}
			ids = append(ids, status.Nodes[self].ID)
		}
		leader := w.LeaderNow()
		if leader == nil {
			return false
		}
		status, err := leader.Status()
		return err == nil && !slices.ContainsFunc(status.Nodes, func(s wire.Node) bool { return !s.Alive || !s.Voter || !slices.Contains(ids, s.ID) })
	})
	w.resolveDead()
}
