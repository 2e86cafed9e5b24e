package api

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/store"
)

func (s *server) backupRoutes() {
	handleStream(s, adminOnly, route{"GET /v1/backup", "backup", "Download a backup, encrypted under the cluster key"}, "application/octet-stream", s.backup)
	handleJSON(s, byMethod, route{"GET /v1/keys", "show-keys", "Say which cluster keys each node still needs"}, func(ctx context.Context, _ *none) (wire.Keys, error) {
		nodes, err := s.Store.Keys(ctx)
		return keysToWire(nodes), err
	})
}

func (s *server) backup(ctx context.Context, _ *none) (func(http.ResponseWriter), error) {
	return func(w http.ResponseWriter) {
		out := &backupStream{to: w}
		if err := s.Store.Backup(ctx, out); err != nil && out.started {
			s.Log.Warn("a backup was cut short", "error", err)
			panic(http.ErrAbortHandler) // the only way to fail after a 200
		} else if err != nil {
			s.fail(w, "GET /v1/backup", err)
		} else if s.Store.Format() >= fsm.Format2 {
			_ = s.perform(ctx, fsm.RecordBackup{}, nil) // without it, the warning only comes early
		}
	}, s.audit(ctx, auditEntry(ctx))
}

type backupStream struct {
	to      http.ResponseWriter
	started bool
}

func (b *backupStream) Write(p []byte) (int, error) {
	b.started = true
	return b.to.Write(p)
}

func keysToWire(nodes []store.NodeKeys) wire.Keys {
	out := wire.Keys{Nodes: []wire.NodeKeys{}, Unused: []string{}}
	used, complete := map[string]bool{}, true
	for _, n := range nodes {
		node := wire.NodeKeys{Node: cmp.Or(n.Name, string(n.ID)), Keys: []wire.Key{}}
		if n.Err != nil {
			node.Error, complete = n.Err.Error(), false
		}
		for i, k := range n.Keys {
			node.Keys = append(node.Keys, wire.Key(k))
			used[k.ID] = used[k.ID] || i == 0 || k.Blobs > 0
		}
		out.Nodes = append(out.Nodes, node)
	}
	for _, id := range slices.Sorted(maps.Keys(used)) {
		if complete && !used[id] {
			out.Unused = append(out.Unused, id)
		}
	}
	return out
}
