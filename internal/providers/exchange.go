package providers

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An init in a sandbox has one connection to its Fetcher. It sends a request and gets the
// entries that it may use. When it has ended, it sends a report and waits for the answer.
// The messages are JSON, and must stay readable, because a shim may be of a newer build
// than its supervisor.

// addressFile is in the scratch directory of a run that has a Fetcher.
const addressFile = "fetcher"

// These bound what a run can make its Fetcher do for one init.
const (
	maxNeeds    = 100
	maxExchange = 1 << 20
)

// need is a provider that an init is likely to install.
type need struct {
	Source string `json:"source"`
	// Version is a constraint, unless Locked says that it is the lock file's, like Hashes.
	Version string   `json:"version,omitempty"`
	Locked  bool     `json:"locked,omitempty"`
	Hashes  []string `json:"hashes,omitempty"`
	// Installed is set if the module has that very package already.
	Installed bool `json:"installed,omitempty"`
}

type request struct {
	Program  string `json:"program"`
	Needs    []need `json:"needs"`
	Readonly bool   `json:"readonly,omitempty"`
}

// report says which offered packages the init used, and which others it downloaded.
type report struct {
	Used       []packagePath `json:"used,omitempty"`
	Downloaded []packagePath `json:"downloaded,omitempty"`
}

// reply is a line for the log or, if it has none, the answer.
type reply struct {
	Line string `json:"line,omitempty"`
	// Entries are the ids of those that have been pinned.
	Entries []string `json:"entries,omitempty"`
}

// Listen opens the socket for the Fetcher of the run that has this scratch directory. It must
// be called inside the run's sandbox, which can reach no abstract socket that was opened outside.
func Listen(scratch string) (net.Listener, error) {
	address := "@atoll-" + rand.Text()
	if err := os.WriteFile(filepath.Join(scratch, addressFile), []byte(address), 0o600); err != nil {
		return nil, err
	}
	return net.Listen("unix", address)
}

// Serve answers inits until ctx ends. It closes the listener.
func (f Fetcher) Serve(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var inits sync.WaitGroup
	defer inits.Wait()
	for {
		conn, err := listener.Accept()
		if err != nil {
			_ = listener.Close() // so that later inits do not wait
			return
		}
		inits.Go(func() {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			defer func() { _ = conn.Close() }()
			f.answer(ctx, conn)
		})
	}
}

func (f Fetcher) answer(ctx context.Context, conn net.Conn) {
	from, to := json.NewDecoder(io.LimitReader(conn, maxExchange)), json.NewEncoder(conn)
	logLine := func(line string) { _ = to.Encode(reply{Line: line}) } // the next read fails too
	var q request
	if from.Decode(&q) != nil || f.create() != nil {
		return
	}
	failed := map[string]bool{}
	fetch := func(n need) {
		if kind := filepath.Base(n.Source); !n.Installed && !failed[kind] && f.Programs[q.Program] != "" {
			if err := f.fetch(ctx, q.Program, n, logLine); err != nil {
				failed[kind] = true
				logLine(fmt.Sprintf("Atoll's provider cache cannot get %.200q with the node's own settings: %v", n.Source, err))
			}
		}
	}
	for _, n := range q.Needs[:min(len(q.Needs), maxNeeds)] {
		fetch(n)
	}
	in := f.newInstallation(q.Needs, logLine)
	in.readonly = q.Readonly
	var offer reply
	if errors.Join(os.MkdirAll(in.private, 0o700), in.locked(unix.LOCK_SH, in.pinEntriesLocked)) != nil {
		return
	}
	for _, e := range in.offered {
		offer.Entries = append(offer.Entries, e.id())
	}
	var r report
	if to.Encode(offer) != nil || from.Decode(&r) != nil {
		return
	}
	for p, e := range in.offered {
		if slices.Contains(r.Used, p) {
			_ = os.Chtimes(e.pinFile(), time.Time{}, time.Now())
		} else {
			_ = os.Remove(in.pinOf(e))
		}
	}
	// The guess has missed these, as it does those of remote modules. Later runs will have them.
	for _, p := range r.Downloaded[:min(len(r.Downloaded), maxNeeds)] {
		fetch(need{Source: p.provider(), Version: p.version()})
	}
	_ = to.Encode(reply{})
}

// fetcherConn is an init's end of the connection.
type fetcherConn struct {
	net.Conn
	replies *json.Decoder
}

// ask sends a message, and returns the answer.
func (in *installation) ask(ctx context.Context, message any) (reply, error) {
	defer context.AfterFunc(ctx, func() { _ = in.fetcher.Close() })()
	err := json.NewEncoder(in.fetcher).Encode(message)
	for err == nil {
		var r reply
		if err = in.fetcher.replies.Decode(&r); err == nil && r.Line == "" {
			return r, nil
		} else if err == nil {
			in.logLine(r.Line)
		}
	}
	return reply{}, fmt.Errorf("ask the run's supervisor: %w", err)
}

// borrowEntries links the entries that the Fetcher at an address offers.
func (in *installation) borrowEntries(ctx context.Context) error {
	conn, err := net.Dial("unix", in.fetcherAddress)
	if err != nil {
		return err
	}
	in.fetcher = &fetcherConn{conn, json.NewDecoder(conn)}
	offer, err := in.ask(ctx, request{Program: in.program, Needs: in.needs(), Readonly: in.readonly})
	if err != nil {
		return err
	}
	for _, id := range offer.Entries {
		if e := readEntry(in.path("packages", id)); e.Place != "" {
			in.offered[e.Place] = e
		}
	}
	return in.linkOffered()
}

// needs joins the requirements of each provider.
func (in *installation) needs() (needs []need) {
	installed := slices.Collect(maps.Keys(in.installed()))
	for _, n := range in.requirements {
		if n.kind == "" {
			continue
		}
		source := cmp.Or(n.source, "hashicorp/"+n.kind)
		switch i := slices.IndexFunc(needs, func(other need) bool { return other.Source == source }); {
		case n.locked:
			has := slices.ContainsFunc(installed, func(p packagePath) bool { return p.provider() == source && p.version() == n.version })
			needs = append(needs, need{source, n.version, true, in.lock.selections[source].hashes, has})
		case i >= 0:
			needs[i].Version = strings.Trim(needs[i].Version+","+n.version, ",")
		case !strings.HasPrefix(source, "terraform.io/builtin/"):
			needs = append(needs, need{Source: source, Version: n.version})
		}
	}
	return needs
}

// sendReport tells the Fetcher what the init has installed.
func (in *installation) sendReport(ctx context.Context) error {
	var r report
	for p, path := range in.installed() {
		private := p.in(in.plugins())
		if info, err := os.Lstat(private); err != nil || !sameFile(path, private) {
			continue
		} else if info.IsDir() {
			r.Downloaded = append(r.Downloaded, p)
		} else {
			r.Used = append(r.Used, p)
		}
	}
	_, err := in.ask(ctx, r)
	return err
}
