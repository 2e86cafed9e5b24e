package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/fsm"
)

const plainText = "text/plain; charset=utf-8"

func (s *server) workspaceRoutes() {
	handleList(s, route{"GET /v1/workspaces", "list-workspaces", "List each pull request's projects and plans"},
		(*fsm.View).Workspaces, func(w fsm.Workspace) fsm.PullID { return w.Pull }, workspaceToWire)
	handleRead(s, route{"GET /v1/workspaces/{id}", "show-workspace", "Show a workspace"}, func(v *fsm.View, in *byOpaqueID) (wire.Workspace, error) {
		ws, err := findWorkspace(v, in.ID)
		return workspaceToWire(ws), err
	})
	handleStream(s, byMethod, route{"GET /v1/workspaces/{id}/plan", "download-plan", "Download a workspace's plan, as the text that was reviewed"}, plainText,
		func(ctx context.Context, in *byOpaqueID) (func(http.ResponseWriter), error) {
			return s.download(ctx, func(v *fsm.View) (fsm.BlobID, error) {
				ws, err := findWorkspace(v, in.ID)
				if err != nil {
					return "", err
				} else if ws.Plan == nil {
					return "", problem(http.StatusNotFound, "the workspace has no plan: it is %s", ws.State)
				}
				run, _ := v.Run(ws.Plan.Run)
				return run.Output.Shown, found(run.Output.Shown != "", "output of run", ws.Plan.Run)
			})
		})
	handleAction(s, route{"DELETE /v1/workspaces/{id}", "discard-plan", "Discard a workspace's plan, free its lock, and tell the pull request"}, func(ctx context.Context, in *byOpaqueID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			ws, err := findWorkspace(v, in.ID)
			return fsm.Unlock{Pull: ws.Pull, Project: ws.Project, User: callOf(ctx).name}, auditEntryOn(ctx, ws.Pull, ws.Project.String()), err
		})
	})

	handleList(s, route{"GET /v1/rescued", "list-rescued", "List the state files that applies left in their checkouts"},
		(*fsm.View).Rescues, func(r fsm.Rescue) fsm.PullID { return r.Pull }, rescueToWire)
	handleRead(s, route{"GET /v1/rescued/{id}", "show-rescued", "Show a rescued state file's record"}, func(v *fsm.View, in *byID) (wire.RescuedState, error) {
		rescue, err := findRescue(v, in.ID)
		return rescueToWire(rescue), err
	})
	handleStream(s, adminOnly, route{"GET /v1/rescued/{id}/content", "download-rescued", "Download a rescued state file"}, "application/octet-stream",
		func(ctx context.Context, in *byID) (func(http.ResponseWriter), error) {
			rescue, err := find(ctx, s, in.ID, findRescue)
			if err != nil {
				return nil, err
			}
			return s.download(ctx, func(*fsm.View) (fsm.BlobID, error) { return rescue.Blob, nil }, rescueAuditEntry(ctx, rescue))
		})
	handleAction(s, route{"DELETE /v1/rescued/{id}", "discard-rescued", "Delete a rescued state file"}, func(ctx context.Context, in *byID) error {
		return s.performOn(ctx, func(v *fsm.View) (fsm.Op, *fsm.AuditEntry, error) {
			rescue, err := findRescue(v, in.ID)
			return fsm.DiscardRescue{ID: rescue.ID}, rescueAuditEntry(ctx, rescue), err
		})
	})
}

func findRescue(v *fsm.View, id uint64) (fsm.Rescue, error) {
	rescue, ok := v.Rescue(fsm.RescueID(id))
	return rescue, found(ok, "rescued state", id)
}

func rescueAuditEntry(ctx context.Context, r fsm.Rescue) *fsm.AuditEntry {
	return auditEntryOn(ctx, r.Pull, fmt.Sprintf("rescued state %d, %.1024s of run %d", r.ID, r.Path, r.Run))
}

// download serves the blob that look finds, after recording any audit entries.
func (s *server) download(ctx context.Context, look func(*fsm.View) (fsm.BlobID, error), entries ...*fsm.AuditEntry) (func(http.ResponseWriter), error) {
	id, err := find(ctx, s, none{}, func(v *fsm.View, _ none) (fsm.BlobID, error) { return look(v) })
	for _, entry := range entries {
		if err == nil {
			err = s.audit(ctx, entry)
		}
	}
	if err != nil {
		return nil, err
	}
	content, err := s.openBlob(ctx, id)
	return func(w http.ResponseWriter) { send(w, content) }, err
}

// send copies content and closes it.
func send(w io.Writer, content io.ReadCloser) {
	defer func() { _ = content.Close() }()
	if _, err := io.Copy(w, content); err != nil {
		panic(http.ErrAbortHandler) // a truncated file must not look complete
	}
}

// workspaceID encodes the workspace's whole key, so that looking it up needs no index.
func workspaceID(w fsm.Workspace) string {
	parts := []string{w.Pull.Repo.Host, w.Pull.Repo.Name, strconv.FormatInt(w.Pull.Number, 10), w.Project.Dir, w.Project.Workspace, w.Project.Name}
	return cursors.EncodeToString([]byte(strings.Join(parts, "\x00")))
}

func findWorkspace(v *fsm.View, id string) (ws fsm.Workspace, err error) {
	text, _ := cursors.DecodeString(id)
	var ok bool
	if p := strings.Split(string(text), "\x00"); len(p) == 6 {
		number, _ := strconv.ParseInt(p[2], 10, 64)
		ws, ok = v.Workspace(fsm.PullID{Repo: fsm.Repo{Host: p[0], Name: p[1]}, Number: number}, fsm.Project{Dir: p[3], Workspace: p[4], Name: p[5]})
	}
	return ws, found(ok, "workspace", id)
}

func workspaceToWire(w fsm.Workspace) wire.Workspace {
	out := wire.Workspace{
		ID: workspaceID(w), Subject: subject(w.Pull), Project: wire.Project(w.Project),
		State: string(w.State), Commit: string(w.Commit), Base: w.BaseBranch, Run: id(w.Run), Updated: w.Updated,
	}
	if p := w.Plan; p != nil {
		out.Plan, out.Node, out.Path, out.Platform, out.Bundle = id(p.Run), p.NodeName, p.Path, p.Site.Platform, string(p.Bundle.Manifest)
		out.Doubtful = p.MaybeApplied
	}
	return out
}

func rescueToWire(r fsm.Rescue) wire.RescuedState {
	return wire.RescuedState{ID: id(r.ID), Run: id(r.Run), Subject: subject(r.Pull), Project: wire.Project(r.Project), Path: r.Path, Time: r.Time}
}
