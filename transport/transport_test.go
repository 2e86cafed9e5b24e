package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
)

var key, otherKey = GenerateKey(), GenerateKey()

type identity struct {
	node fsm.NodeID

	mu      sync.Mutex
	cluster ClusterID
}

func (i *identity) Node() fsm.NodeID { return i.node }

func (i *identity) Cluster() ClusterID {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.cluster
}

func (i *identity) Adopt(id ClusterID) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.cluster = id
	return nil
}

func config(id fsm.NodeID, cluster ClusterID, keys ...Key) Config {
	return Config{
		Identity: &identity{node: id, cluster: cluster}, Keys: keys, ListenAddr: "127.0.0.1",
		Meta: Meta{Name: "name of " + string(id)}, Log: slog.New(slog.DiscardHandler),
	}
}

// serve starts a peer that answers /echo with its id and the request's body.
func serve(t *testing.T, cfg Config) *Transport {
	t.Helper()
	peer, err := Listen(cfg)
	check(t, err)
	t.Cleanup(func() { check(t, peer.Close()) })
	peer.Handle("POST /echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s: %s", cfg.Identity.Node(), body)
	})
	peer.Serve()
	return peer
}

func echo(t *testing.T, from *Transport, to fsm.NodeID) (string, error) {
	r, err := from.Call(t.Context(), to, http.MethodPost, "/echo", strings.NewReader("hello"))
	if err != nil {
		return "", err
	}
	defer r.Close()
	body, err := io.ReadAll(r)
	return string(body), err
}

// eventually is the harness's, which imports this package.
func eventually(t *testing.T, what string, cond func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !cond(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPeersFindAndCallEachOtherByID(t *testing.T) {
	t.Parallel()
	a, b, c := serve(t, config("a", "", key)), serve(t, config("b", "", key)), serve(t, config("c", "", key))
	check(t, a.Join(b.Addr()))
	check(t, c.Join(b.Addr()))
	eventually(t, "a to hear of c", func() bool {
		return slices.Contains(a.Neighbours(), Neighbour{"c", c.Addr(), Meta{Name: "name of c"}})
	})
	if got, err := echo(t, a, "c"); got != "c: hello" {
		t.Errorf("the call gave %q, %v", got, err)
	}
	_, err := a.Call(t.Context(), "c", http.MethodGet, "/absent", nil)
	if e, ok := errors.AsType[*callError](err); !ok || e.Status != http.StatusNotFound {
		t.Errorf("an unknown call ended with %v, want a 404", err)
	}
	check(t, c.Close())
	eventually(t, "c to be missed", func() bool { return len(a.Neighbours()) == 2 })
}

func TestWhoMayConnect(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		a, b Config
		want error
	}{
		"one key":                {config("a", "x", key), config("b", "x", key), nil},
		"a newcomer":             {config("a", "x", key), config("b", "", key), nil},
		"a key being introduced": {config("a", "x", key), config("b", "x", key, otherKey), nil},
		"a key being switched":   {config("a", "x", otherKey, key), config("b", "x", key, otherKey), nil},
		"a key used too early":   {config("a", "x", otherKey, key), config("b", "x", key), ErrWrongKey},
		"another key":            {config("a", "x", key), config("b", "x", otherKey), ErrWrongKey},
		"another cluster":        {config("a", "x", key), config("b", "y", key), ErrOtherCluster},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := serve(t, tt.a), serve(t, tt.b)
			for from, to := range map[*Transport]*Transport{a: b, b: a} {
				if _, err := from.Probe(t.Context(), to.Addr()); !errors.Is(err, tt.want) {
					t.Errorf("a probe ended with %v, want %v", err, tt.want)
				}
				id := to.cfg.Identity.Node()
				from.book.learn(id, to.Addr(), fromGossip)
				if _, err := echo(t, from, id); !errors.Is(err, tt.want) {
					t.Errorf("a call ended with %v, want %v", err, tt.want)
				}
				if err := from.Join(to.Addr()); (err == nil) != (tt.want == nil) {
					t.Errorf("gossip ended with %v, want %v", err, tt.want)
				}
				if _, err := from.gossip.Ping(string(id), net.UDPAddrFromAddrPort(to.Addr())); err == nil && errors.Is(tt.want, ErrWrongKey) {
					t.Error("a datagram was answered")
				}
			}
		})
	}
}

func TestDatagramsAreAnsweredUnderAnyListedKey(t *testing.T) {
	t.Parallel()
	a, b := serve(t, config("a", "", key, otherKey)), serve(t, config("b", "", otherKey, key))
	eventually(t, "an answer by UDP", func() bool {
		_, err := a.gossip.Ping("b", net.UDPAddrFromAddrPort(b.Addr()))
		return err == nil
	})
}

// An honest peer hangs up first, so this one does not check whom it talks to.
func TestNoHelloWithoutTheKey(t *testing.T) {
	t.Parallel()
	a := serve(t, config("a", "x", key))
	foreign, err := peerTLS("b", Keyring{otherKey})
	check(t, err)
	for name, wrap := range map[string]func(net.Conn) net.Conn{
		"no TLS":         func(c net.Conn) net.Conn { return c },
		"no certificate": func(c net.Conn) net.Conn { return tls.Client(c, &tls.Config{InsecureSkipVerify: true}) },
		"another key's": func(c net.Conn) net.Conn {
			return tls.Client(c, &tls.Config{InsecureSkipVerify: true, Certificates: foreign.Certificates})
		},
	} {
		raw, err := net.Dial("tcp", a.Addr().String())
		check(t, err)
		conn := wrap(raw)
		_ = hello{Channel: callChannel, Addr: a.Addr()}.write(conn)
		if h, err := readHello(conn); err == nil || len(a.book.lookUp("b")) > 0 {
			t.Errorf("%s: answered with %+v", name, h)
		}
		raw.Close()
	}
}

func TestAddressThatChangedHandsLeadsNowhere(t *testing.T) {
	t.Parallel()
	a, successor := serve(t, config("a", "x", key)), serve(t, config("successor", "", key))
	a.book.learn("gone", successor.Addr(), fromPeer)
	if _, err := a.dialNode(t.Context(), "gone", raftChannel); err == nil || !strings.Contains(err.Error(), "successor is there now") {
		t.Errorf("dialling ended with %v", err)
	}
	if _, err := echo(t, a, "successor"); err != nil || successor.cfg.Identity.Cluster() != "" {
		t.Errorf("a call ended with %v and left its receiver in cluster %q", err, successor.cfg.Identity.Cluster())
	}
	conn, err := a.dialNode(t.Context(), "successor", raftChannel)
	check(t, err)
	conn.Close()
	if successor.cfg.Identity.Cluster() != "x" {
		t.Error("Raft's call did not take the node into the cluster")
	}
	if _, err := a.dialNode(t.Context(), "successor", "raft/9"); err == nil || !strings.Contains(err.Error(), "upgrade it") {
		t.Errorf("a newer channel ended with %v", err)
	}
}

func TestVoteGetsPastConnectionsToAnEndedProcess(t *testing.T) {
	t.Parallel()
	a := serve(t, config("a", "x", key))
	candidate := a.Raft(idleNode{})
	defer candidate.Close()
	for range 2 {
		b := serve(t, config("b", "x", key))
		voter := b.Raft(idleNode{})
		a.book.learn("b", b.Addr(), fromPeer)
		var voting sync.WaitGroup
		voting.Go(func() {
			select {
			case rpc := <-voter.Consumer():
				rpc.Respond(&raft.RequestPreVoteResponse{Granted: true}, nil)
			case <-b.ctx.Done():
			}
		})
		var resp raft.RequestPreVoteResponse
		if err := candidate.RequestPreVote("b", "b", &raft.RequestPreVoteRequest{}, &resp); !resp.Granted {
			t.Errorf("no vote: %v", err)
		}
		check(t, errors.Join(voter.Close(), b.Close()))
		voting.Wait()
	}
}

func TestListenNamesTheFlagAtFault(t *testing.T) {
	t.Parallel()
	taken := serve(t, config("a", "", key)).Addr().Port()
	for flag, misconfigure := range map[string]func(*Config){
		"--cluster-port":   func(c *Config) { c.Port = int(taken) },
		"--advertise-addr": func(c *Config) { c.Advertise = "127.0.0.1:http" },
		"--node-name":      func(c *Config) { c.Meta.Name = strings.Repeat("n", 600) },
	} {
		cfg := config("b", "", key)
		misconfigure(&cfg)
		if _, err := Listen(cfg); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("Listen ended with %v, want %s named", err, flag)
		}
	}
}

func TestAdvertisedAddress(t *testing.T) {
	own := serve(t, config("a", "", key)).Addr().String()
	for _, tt := range []struct {
		cfg         Config
		bound, want string
	}{
		{Config{}, "127.0.0.2:4142", "127.0.0.2:4142"},
		{Config{Advertise: "127.0.0.3"}, "0.0.0.0:4142", "127.0.0.3:4142"},
		{Config{Advertise: "127.0.0.3:9"}, "0.0.0.0:4142", "127.0.0.3:9"},
		{Config{Advertise: "::1"}, "[::]:4142", "[::1]:4142"},
		{Config{Join: []string{own}}, "[::]:4142", "127.0.0.1:4142"},
	} {
		if got, err := advertised(tt.cfg, netip.MustParseAddrPort(tt.bound)); got.String() != tt.want {
			t.Errorf("%+v on %s gave %v, %v, want %s", tt.cfg, tt.bound, got, err, tt.want)
		}
	}
}

func TestParseKeys(t *testing.T) {
	ring, err := ParseKeys(key.Encode() + ",\n " + otherKey.Encode() + "\n")
	if err != nil || !slices.Equal(ring, Keyring{key, otherKey}) {
		t.Errorf("parsed %v, %v", ring, err)
	}
	for text, want := range map[string]string{",,": "no key", key.Encode() + ",c2VjcmV0": "key 2 is not 32 bytes"} {
		if _, err := ParseKeys(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "c2VjcmV0") {
			t.Errorf("parsing ended with %v, want %q and no secret", err, want)
		}
	}
}

func FuzzParseKeys(f *testing.F) {
	f.Add(Key{}.Encode() + ", " + Key{}.Encode())
	f.Fuzz(func(t *testing.T, text string) {
		ring, err := ParseKeys(text)
		if (err == nil) != (len(ring) > 0) {
			t.Fatalf("parsed %v, %v", ring, err)
		}
		for _, k := range ring {
			if again, err := ParseKeys(k.Encode()); !slices.Equal(again, Keyring{k}) {
				t.Fatalf("key %v came back as %v, %v", k, again, err)
			}
		}
	})
}

func FuzzHello(f *testing.F) {
	var seed bytes.Buffer
	_ = hello{Channel: raftChannel, Cluster: "x", Addr: netip.MustParseAddrPort("[::1]:4142"), To: "a"}.write(&seed)
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		h, err := readHello(bytes.NewReader(data))
		var buf bytes.Buffer
		if err != nil || len(data) > 4096 || h.write(&buf) != nil {
			return
		}
		buf.WriteString("next")
		if again, err := readHello(&buf); err != nil || again != h || buf.String() != "next" {
			t.Fatalf("%+v came back as %+v, %v, leaving %q", h, again, err, &buf)
		}
	})
}

// The library's pipeline can block for ever once a follower has rejected an entry.
func TestReplicationIsNotPipelined(t *testing.T) {
	t.Parallel()
	leader := serve(t, config("a", "x", key)).Raft(idleNode{})
	defer leader.Close()
	if _, err := leader.AppendEntriesPipeline("b", "b"); !errors.Is(err, raft.ErrPipelineReplicationNotSupported) {
		t.Errorf("asking for a pipeline gave %v", err)
	}
}

// idleNode is a Node whose disk works, and which is asked nothing else.
type idleNode struct{ Node }

func (idleNode) Stalled() error { return nil }

// The library's own handler would change the node's term beside its main thread.
func TestHeartbeatsGoThroughRaftsMainThread(t *testing.T) {
	t.Parallel()
	a, b := serve(t, config("a", "x", key)), serve(t, config("b", "x", key))
	leader, follower := a.Raft(idleNode{}), b.Raft(idleNode{})
	defer leader.Close()
	defer follower.Close()
	a.book.learn("b", b.Addr(), fromPeer)
	follower.SetHeartbeatHandler(func(rpc raft.RPC) {
		t.Error("the library's handler was called")
		rpc.Respond(&raft.AppendEntriesResponse{}, nil)
	})
	beat := func(term uint64) error {
		req := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ID: []byte("a"), Addr: []byte("a")}, Term: term}
		return leader.NetworkTransport.AppendEntries("b", "b", req, &raft.AppendEntriesResponse{})
	}
	// Nothing reads from Consumer, as when the main thread writes to a slow disk.
	if err := beat(idleTerm); err != nil {
		t.Errorf("the present leader got no answer: %v", err)
	}
	if err := beat(idleTerm - 1); err == nil {
		t.Error("a deposed leader was answered as if it still led")
	}
}

const idleTerm = 5

func (idleNode) Term() uint64 { return idleTerm }
