package api

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/tfstate"
)

// A state's name may have slashes, so these routes take it in the query or the body.
func (s *server) stateRoutes() {
	s.backendRoutes()
	handleRead(s, route{"GET /v1/states", "list-states", "List the Terraform states"}, func(v *fsm.View, q *wire.StateQuery) (wire.List[wire.State], error) {
		return listOf(s, v, wire.Query{Page: q.Page}, func(p fsm.Page) fsm.Listing[fsm.State] { return v.States(fsm.StateName(q.Prefix), p) }, nil, stateToWire)
	})
	handleRead(s, route{"GET /v1/state-versions", "list-state-versions", "List a state's versions"}, func(v *fsm.View, q *wire.StateVersionQuery) (wire.List[wire.StateVersion], error) {
		name := fsm.StateName(q.State)
		list, err := listOf(s, v, wire.Query{Page: q.Page}, func(p fsm.Page) fsm.Listing[fsm.StateVersion] { return v.StateVersions(name, p) }, nil, versionToWire)
		return list, cmp.Or(err, found(v.State(name).Latest.Number > 0, "state", name))
	})
	handleJSON(s, adminOnly, route{"GET /v1/state-diff", "diff-state", "List the resources that differ between two versions of a state"}, s.diffState)
	handleAction(s, route{"POST /v1/state-actions/move", "move-state", "Give a state another name"}, func(ctx context.Context, in *body[wire.MoveState]) error {
		to, err := s.stateName(ctx, in.Body.To)
		if err != nil {
			return err
		}
		return s.performOnState(ctx, in.Body.State, " to "+string(to), fsm.MoveState{From: fsm.StateName(in.Body.State), To: to, User: callOf(ctx).name, IfLatest: in.Body.IfLatest})
	})
	handleAction(s, route{"POST /v1/state-actions/roll-back", "roll-back-state", "Make an earlier version's content the latest"}, func(ctx context.Context, in *body[wire.RollBackState]) error {
		return s.performOnState(ctx, in.Body.State, " to version "+id(in.Body.Version), fsm.RollBackState{Name: fsm.StateName(in.Body.State), Version: in.Body.Version, User: callOf(ctx).name, IfLatest: in.Body.IfLatest})
	})
	handleAction(s, route{"POST /v1/state-actions/confirm", "confirm-state", "Confirm that a state is current, after a restore or a recovery"}, func(ctx context.Context, in *body[wire.ConfirmState]) error {
		return s.performOnState(ctx, in.Body.State, "", fsm.ConfirmState{Name: fsm.StateName(in.Body.State), IfLatest: in.Body.IfLatest})
	})
	handleAction(s, route{"POST /v1/state-actions/unlock", "force-unlock-state", "Release the lock that someone's own Terraform holds"}, func(ctx context.Context, in *body[wire.UnlockState]) error {
		return s.performOnState(ctx, in.Body.State, "", fsm.UnlockState{Name: fsm.StateName(in.Body.State), ID: in.Body.ID})
	})
	handleJSON(s, byMethod, route{"POST /v1/rescued/{id}/adopt", "adopt-rescued", "Make a rescued state file the latest version of a state"}, s.adoptState)
}

func (s *server) performOnState(ctx context.Context, state, detail string, op fsm.Op) error {
	name, err := s.stateName(ctx, state)
	if err != nil {
		return err
	}
	return s.perform(ctx, op, stateEntry(ctx, name, detail))
}

func (s *server) diffState(ctx context.Context, q *wire.StateDiffQuery) (diff wire.StateDiff, err error) {
	name := fsm.StateName(q.State)
	versions, err := find(ctx, s, name, func(v *fsm.View, name fsm.StateName) (pair [2]fsm.StateVersion, err error) {
		diff.To = cmp.Or(q.To, v.State(name).Latest.Number, 1)
		diff.From = cmp.Or(q.From, diff.To-1)
		for i, number := range []uint64{diff.From, diff.To} {
			var ok bool
			if pair[i], ok = v.StateVersion(name, number); !ok && number > 0 {
				return pair, problem(http.StatusNotFound, "state %.200s has no version %d", name, number)
			} else if pair[i].Encrypted {
				return pair, problem(http.StatusConflict, "OpenTofu has encrypted version %d, so Atoll cannot see its resources", number)
			}
		}
		return pair, nil
	})
	if err != nil {
		return diff, err
	}
	before, after := map[string]tfstate.Digest{}, map[string]tfstate.Digest{}
	for i, into := range []map[string]tfstate.Digest{before, after} {
		if versions[i].Blob != "" {
			_, readErr := s.readStateBlob(ctx, versions[i].Blob, func(address string, values tfstate.Digest) { into[address] = values })
			err = errors.Join(err, readErr)
		}
	}
	diff.Added, diff.Changed = []string{}, []string{}
	for _, address := range slices.Sorted(maps.Keys(after)) {
		if was, existed := before[address]; !existed {
			diff.Added = append(diff.Added, address)
		} else if was != after[address] {
			diff.Changed = append(diff.Changed, address)
		}
		delete(before, address)
	}
	diff.Removed = append([]string{}, slices.Sorted(maps.Keys(before))...)
	return diff, cmp.Or(err, s.audit(ctx, stateEntry(ctx, name, "")))
}

func (s *server) readStateBlob(ctx context.Context, id fsm.BlobID, visit func(string, tfstate.Digest)) (fsm.StateContent, error) {
	blob, err := s.Store.Blobs().OpenVerified(ctx, id)
	if err != nil {
		return fsm.StateContent{}, err
	}
	defer func() { _ = blob.Close() }()
	content, err := tfstate.Read(blob, visit)
	content.Blob = id
	return content, err
}

type adoption struct {
	ID   uint64 `path:"id"`
	Body wire.AdoptState
}

func (s *server) adoptState(ctx context.Context, in *adoption) (wire.State, error) {
	rescue, err := find(ctx, s, in.ID, findRescue)
	if err != nil {
		return wire.State{}, err
	}
	file := tfstate.OutOfCache(rescue.Path)
	if in.Body.State == "" && (rescue.Pull == fsm.PullID{} || path.Base(file) == "errored.tfstate") {
		return wire.State{}, problem(http.StatusBadRequest, "the path %s does not say which state this is: name the state, or push the file to its backend", rescue.Path)
	}
	op := fsm.WriteState{User: callOf(ctx).name, Replace: in.Body.Force, Adopt: rescue.ID}
	if op.Name, err = s.stateName(ctx, cmp.Or(in.Body.State, string(fsm.StateAt(rescue.Pull.Repo, file)))); err != nil {
		return wire.State{}, err
	}
	if op.Content, err = s.readStateBlob(ctx, rescue.Blob, nil); errors.Is(err, tfstate.ErrInvalid) || errors.Is(err, tfstate.ErrTooLarge) {
		return wire.State{}, problem(http.StatusConflict, "%s cannot be adopted, because %v", rescue.Path, err)
	} else if err != nil {
		return wire.State{}, err
	}
	if err := s.commitState(ctx, op, rescue.Pull); err != nil {
		return wire.State{}, err
	}
	return find(ctx, s, op.Name, func(v *fsm.View, name fsm.StateName) (wire.State, error) { return stateToWire(v.State(name)), nil })
}

func stateToWire(s fsm.State) wire.State {
	out := wire.State{Name: string(s.Name), Unconfirmed: s.Unconfirmed}
	if s.Latest.Number > 0 {
		out.Latest = new(versionToWire(s.Latest))
	}
	if l := s.Lock; l != nil {
		out.Lock = &wire.StateLock{ID: l.ID, Operation: l.Operation, Who: l.Who, User: l.User, Run: id(l.Run), Created: l.Created}
	}
	return out
}

func versionToWire(v fsm.StateVersion) wire.StateVersion {
	out := wire.StateVersion{
		Version: v.Number, Action: string(v.Action), Size: v.Size, Serial: v.Serial, Lineage: v.Lineage, Resources: v.Resources, Encrypted: v.Encrypted,
		Other: string(v.Other), User: v.User, Run: id(v.Run), Commit: string(v.Commit), Time: v.Time,
	}
	if v.Run != 0 {
		out.Pull = new(subject(v.Pull))
	}
	return out
}

// backupInterval is how long a cluster may keep state without a backup before it warns.
const backupInterval = 7 * 24 * time.Hour

func (w *warnings) ofStates(v *fsm.View, now time.Time) {
	if _, n := v.StateCounts(); n > 0 {
		w.add("Terraform states from before a restore or a recovery await confirmation (%d): atoll states list", n)
	}
	if age := v.TimeWithoutBackup(now); age > backupInterval {
		w.add("the cluster keeps Terraform state, and has had no backup for %d days: atoll backup", age/(24*time.Hour))
	}
}
