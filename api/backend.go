package api

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/tfstate"
	"github.com/atoll/atoll/store"
)

// Terraform's http backend. It takes 204 and 404 for "there is no state", and then plans to create
// everything. So 204 answers only a consistent read that found none, and no read is answered 404.

const (
	statePath = "/v1/states/{name...}"
	// maxStateName is in bytes.
	maxStateName = 2048
)

func (s *server) backendRoutes() {
	for r, handle := range map[route]func(http.ResponseWriter, *http.Request, fsm.StateName) error{
		{"GET " + statePath, "read-state", "Read a Terraform state, or with ?version=N an earlier one. 204 if there is none"}:      s.readState,
		{"POST " + statePath, "write-state", "Write a Terraform state. With ?force=true an admin may give any serial and lineage"}: s.writeState,
		{"DELETE " + statePath, "delete-state", "Delete a Terraform state. Its versions stay for 90 days"}:                         s.deleteState,
		{"LOCK " + statePath, "lock-state", ""}:     s.lockState,
		{"UNLOCK " + statePath, "unlock-state", ""}: s.unlockState,
	} {
		s.handleRaw(stateUsers, r, func(w http.ResponseWriter, req *http.Request) error {
			name, err := s.stateName(req.Context(), req.PathValue("name"))
			if err != nil {
				return err
			}
			return handle(w, req, name)
		})
	}
}

// stateName checks that a text can name a state, and that the caller may use that state.
func (s *server) stateName(ctx context.Context, name string) (fsm.StateName, error) {
	who := callOf(ctx).caller
	switch {
	case len(name) > maxStateName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || path.Clean("/"+name) != "/"+name || name == "":
		return "", problem(http.StatusBadRequest, "%.100q is not a state's name: that is a clean, relative path of up to %d bytes, such as team/network", name, maxStateName)
	case who.role == fsm.RoleState && !slices.ContainsFunc(who.states, func(pattern string) bool { return matchesState(pattern, name) }):
		return "", problem(http.StatusForbidden, "%s may use only the states %s", who.name, strings.Join(who.states, ", "))
	}
	if s.Store.Format() < fsm.Format2 { // this node may only be behind
		if err := s.read(ctx, func(*fsm.View) {}); err != nil {
			return "", err
		} else if refusal := fsm.RequireFormat("keeping Terraform's state", fsm.Format2, s.Store.Format()); refusal != nil {
			return "", refusal
		}
	}
	return fsm.StateName(name), nil
}

func matchesState(pattern, name string) bool {
	prefix, isPrefix := strings.CutSuffix(pattern, "*")
	return name == pattern || isPrefix && strings.HasPrefix(name, prefix)
}

// stateEntry returns the audit trail's entry for a call on a state.
func stateEntry(ctx context.Context, name fsm.StateName, detail string) *fsm.AuditEntry {
	return auditEntryOn(ctx, fsm.PullID{}, string(name)+detail)
}

func (s *server) readState(w http.ResponseWriter, r *http.Request, name fsm.StateName) error {
	ctx, wanted := r.Context(), r.URL.Query().Get("version")
	version, err := find(ctx, s, name, func(v *fsm.View, name fsm.StateName) (fsm.StateVersion, error) {
		latest := v.State(name).Latest
		if wanted == "" && latest.Action == fsm.StateMovedOut {
			return latest, problem(http.StatusGone, "state %s was moved to %s", name, latest.Other)
		} else if wanted == "" {
			return latest, nil
		}
		number, _ := strconv.ParseUint(wanted, 10, 64)
		if earlier, _ := v.StateVersion(name, number); earlier.Blob != "" {
			return earlier, nil
		}
		return latest, problem(http.StatusGone, "state %s has no version %.20s with content", name, wanted)
	})
	if err != nil {
		return err
	} else if version.Blob == "" {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	if err := s.audit(ctx, stateEntry(ctx, name, ", version "+id(version.Number))); err != nil {
		return err
	}
	return s.streaming(ctx, w, func(ctx context.Context) error {
		content, err := s.openBlob(ctx, version.Blob)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.FormatInt(version.Size, 10))
		send(streamOf(ctx), content)
		return nil
	})
}

// streaming calls do within the limit for streams.
func (s *server) streaming(ctx context.Context, w http.ResponseWriter, do func(context.Context) error) error {
	var err error
	return errors.Join(s.streams.serve(ctx, w, func(ctx context.Context) { err = do(ctx) }), err)
}

func (s *server) writeState(w http.ResponseWriter, r *http.Request, name fsm.StateName) error {
	ctx, query := r.Context(), r.URL.Query()
	op := fsm.WriteState{Name: name, User: callOf(ctx).name, Lock: query.Get("ID"), Replace: query.Get("force") == "true"}
	if op.Replace && callOf(ctx).role != fsm.RoleAdmin {
		return problem(http.StatusForbidden, "only an admin may force a state")
	} else if r.ContentLength > tfstate.MaxSize {
		return problem(http.StatusRequestEntityTooLarge, "%v", tfstate.ErrTooLarge)
	}
	var err error
	if op.IfLatest, err = ifLatest(r); err != nil {
		return err
	}
	sum := md5.New()
	err = s.streaming(ctx, w, func(ctx context.Context) (err error) {
		if err = streamOf(ctx).takeBlobSlot(ctx); err == nil {
			op.Content, err = tfstate.Store(ctx, s.Store.Blobs(), io.TeeReader(arriving{r.Body, w}, sum))
		}
		return err
	})
	switch given := r.Header.Get("Content-MD5"); {
	case errors.Is(err, tfstate.ErrTooLarge):
		return problem(http.StatusRequestEntityTooLarge, "%v", err)
	case errors.Is(err, tfstate.ErrInvalid):
		return problem(http.StatusBadRequest, "the body is refused, because %v", err)
	case err != nil:
		return err
	case given != "" && given != base64.StdEncoding.EncodeToString(sum.Sum(nil)):
		return problem(http.StatusBadRequest, "the body does not match its Content-MD5")
	}
	return s.commitState(ctx, op, fsm.PullID{})
}

// commitState returns once a state is on a majority.
func (s *server) commitState(ctx context.Context, op fsm.WriteState, from fsm.PullID) error {
	c := fsm.Command{Key: commandKey(ctx, op), Op: op, Audit: stateEntry(ctx, op.Name, ", serial "+strconv.FormatUint(op.Content.Serial, 10))}
	c.Audit.Pull = from
	ctx, cancel := context.WithTimeout(ctx, min(quorumTimeout+time.Duration(op.Content.Size>>20)*time.Second, store.ReplicaGrace/2))
	defer cancel()
	return s.Store.CommandWithBlob(ctx, op.Content.Blob, c)
}

// arriving is a body that may take any time, as long as it does not stall.
type arriving struct {
	body io.Reader
	w    http.ResponseWriter
}

func (a arriving) Read(p []byte) (int, error) {
	_ = http.NewResponseController(a.w).SetReadDeadline(time.Now().Add(bodyTimeout))
	n, err := a.body.Read(p)
	if errors.Is(err, io.EOF) {
		_ = http.NewResponseController(a.w).SetReadDeadline(time.Time{})
	} else if err != nil {
		err = problem(http.StatusBadRequest, "the body did not arrive whole: %v", err)
	}
	return n, err
}

func ifLatest(r *http.Request) (uint64, error) {
	latest, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("if_latest"), "0"), 10, 64)
	if err != nil {
		return 0, problem(http.StatusBadRequest, "if_latest must be the number of a version")
	}
	return latest, nil
}

func (s *server) deleteState(_ http.ResponseWriter, r *http.Request, name fsm.StateName) error {
	latest, err := ifLatest(r)
	if err != nil {
		return err
	}
	return s.perform(r.Context(), fsm.DeleteState{Name: name, User: callOf(r.Context()).name, IfLatest: latest}, stateEntry(r.Context(), name, ""))
}

// lockInfo is a lock as Terraform writes it.
type lockInfo struct {
	ID, Operation, Info, Who, Path string
	Created                        time.Time `json:",omitzero"`
}

func (s *server) readLock(w http.ResponseWriter, r *http.Request) (info lockInfo, _ error) {
	const limit = 256
	body, err := s.readBody(w, r, maxJSONBody)
	if err == nil && len(body) > 0 && (json.Unmarshal(body, &info) != nil || info.ID == "" || len(info.ID) > limit) {
		err = problem(http.StatusBadRequest, "the body is not a lock: that is JSON with an ID of up to %d bytes", limit)
	}
	info.Operation, info.Who = info.Operation[:min(len(info.Operation), limit)], info.Who[:min(len(info.Who), limit)]
	return info, err
}

func (s *server) lockState(w http.ResponseWriter, r *http.Request, name fsm.StateName) error {
	ctx := r.Context()
	info, err := s.readLock(w, r)
	if err != nil {
		return err
	}
	err = s.perform(ctx, fsm.LockState{Name: name, Lock: fsm.StateLock{ID: info.ID, Operation: info.Operation, Who: info.Who, User: callOf(ctx).name}}, nil)
	if !store.RefusedAs(err, fsm.Conflict) {
		return err
	}
	// A holder's lock is the only error that Terraform shows to its user, so each refusal is sent as one.
	holder := lockInfo{ID: "none", Info: err.Error(), Path: string(name)}
	if err := s.read(ctx, func(v *fsm.View) {
		if l := v.State(name).Lock; l != nil {
			holder = lockInfo{ID: l.ID, Operation: l.Operation, Info: "held by " + cmp.Or(l.User, "Atoll"), Who: l.Who, Path: string(name), Created: l.Created}
		}
	}); err != nil {
		return err
	}
	return reply(w, http.StatusLocked, holder)
}

func (s *server) unlockState(w http.ResponseWriter, r *http.Request, name fsm.StateName) error {
	info, err := s.readLock(w, r)
	if err != nil {
		return err
	}
	var entry *fsm.AuditEntry
	if info.Operation == "" { // which is how force-unlock differs
		entry = stateEntry(r.Context(), name, "")
	}
	return s.perform(r.Context(), fsm.UnlockState{Name: name, ID: info.ID}, entry)
}
