package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/internal/workqueue"
)

// ErrRemoved is why a Store stops when an operator has removed the node.
var ErrRemoved = errors.New("an operator has removed this node from the cluster; to join again, empty its data directory")

// removedName is the file that marks a removed node's directory. The Helm chart looks for it too.
const removedName = "removed"

// markRemoved stops this node, which an operator has removed, and keeps it from starting again.
func (s *Store) markRemoved() {
	if err := disk.WriteFile(filepath.Join(s.cfg.Dir, removedName), []byte(ErrRemoved.Error()+"\n")); err != nil {
		s.log.Warn("cannot mark the data directory as removed", "error", err)
	}
	s.stop(ErrRemoved)
}

func refuse(code fsm.RefusalCode, format string, args ...any) error {
	return &fsm.Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// adminRequest is an operator's request that only the leader can decide. One field is set.
type adminRequest struct {
	Voters   int      `json:"voters,omitempty"`
	Remove   string   `json:"remove,omitempty"`
	Force    bool     `json:"force,omitempty"`
	TakeDown []string `json:"spare,omitempty"`
	HandOver *string  `json:"hand_over,omitempty"`
}

// SetVoters has the cluster grow or shrink to n voters, which it then does by
// itself. Like RemoveNode and TransferLeader, it may return a *fsm.Refusal.
func (s *Store) SetVoters(ctx context.Context, n int) error {
	if n < 1 || n > 7 || n%2 == 0 {
		return refuse(fsm.Invalid, "the number of voters must be 1, 3, 5 or 7: an even number survives no more failures than one fewer")
	}
	return s.sendAdminRequest(ctx, adminRequest{Voters: n})
}

// RemoveNode removes a member, named by its name or id, for good. With force it
// does so even if the node is unreachable and may have the last copy of a blob.
func (s *Store) RemoveNode(ctx context.Context, name string, force bool) error {
	return s.sendAdminRequest(ctx, adminRequest{Remove: name, Force: force})
}

// TransferLeader is Leader.HandOver from any node.
func (s *Store) TransferLeader(ctx context.Context, to string) error {
	return s.sendAdminRequest(ctx, adminRequest{HandOver: &to})
}

// CanTakeDown is Leader.CanTakeDown from any node. If they may not, it returns a *fsm.Refusal.
func (s *Store) CanTakeDown(ctx context.Context, goingDown ...string) error {
	return s.sendAdminRequest(ctx, adminRequest{TakeDown: goingDown})
}

func (s *Store) sendAdminRequest(ctx context.Context, req adminRequest) error {
	var result fsm.Result
	var first fsm.NodeID
	err := s.atLeader(ctx, func(ctx context.Context, leader fsm.NodeID) error {
		// An attempt is cancelled when the leader changes. For a hand-over to any voter, that
		// change means that it has succeeded.
		if first = cmp.Or(first, leader); req.HandOver != nil && *req.HandOver == "" && leader != first {
			return nil
		}
		body, err := json.Marshal(req)
		if err == nil && leader == s.ID() {
			result, err = s.serveAdminRequest(ctx, body)
		} else if err == nil {
			result, err = longCall[fsm.Result](ctx, s, leader, adminPath, body)
		}
		return err
	})
	_, err = withRefusal(result, err)
	return err
}

func (s *Store) serveAdminRequest(ctx context.Context, body []byte) (fsm.Result, error) {
	var req adminRequest
	l := s.leading.Load()
	if err := json.Unmarshal(body, &req); err != nil || l == nil {
		return fsm.Result{}, cmp.Or(err, raft.ErrNotLeader)
	}
	l.adminMu.Lock() // or two removals could each count the other's node towards the quorum
	defer l.adminMu.Unlock()
	g, err := l.confirmedMembership(ctx)
	switch {
	case err != nil:
	case req.HandOver != nil:
		err = l.HandOver(ctx, *req.HandOver)
	case len(req.TakeDown) > 0:
		if err = l.CanTakeDown(ctx, req.TakeDown...); err != nil {
			err = refuse(fsm.Conflict, "%v", err)
		}
	case req.Voters > 0:
		err = l.setVoters(ctx, g, req.Voters)
	default:
		err = l.expel(ctx, g, req.Remove, req.Force)
	}
	if refusal, ok := errors.AsType[*fsm.Refusal](err); ok && refusal.Code != fsm.Fenced {
		return fsm.Result{Refusal: refusal}, nil
	}
	return fsm.Result{}, err
}

func (l *Leader) setVoters(ctx context.Context, g membership, n int) error {
	able := g.where(func(s member) bool { return s.inTouch && !s.NeverVotes && !s.Stopping && !s.expelled })
	if len(able) < n && n != g.wanted {
		return refuse(fsm.Conflict, "%d voters need as many nodes that are up and may vote, and there are %d: %s", n, len(able), names(able))
	}
	_, err := l.Propose(ctx, fsm.SetVoters{Voters: n})
	return err
}

func names(members []member) string {
	var list []string
	for _, s := range members {
		list = append(list, s.Name)
	}
	slices.Sort(list)
	return cmp.Or(strings.Join(list, ", "), "none")
}

// find returns the member of that name or id.
func (g membership) find(name string) (member, error) {
	switch found := g.where(func(s member) bool { return name != "" && (s.Name == name || string(s.ID) == name) }); len(found) {
	case 0:
		return member{}, refuse(fsm.NotFound, "there is no node %.100q; the nodes are %s", name, names(g.members))
	case 1:
		return found[0], nil
	default:
		return member{}, refuse(fsm.Conflict, "%d nodes are named %s: give an id, such as %s", len(found), name, found[0].ID)
	}
}

func (l *Leader) expel(ctx context.Context, g membership, name string, force bool) error {
	node, err := g.find(name)
	if err != nil || node.expelled {
		return err
	}
	g.members = g.where(func(s member) bool { return !s.expelled })
	staying := g.liveVoters(func(s member) bool { return s.is(node) || s.inMaintenance })
	var busy bool
	if err := l.store.View(func(v *fsm.View) { busy = v.Busy(node.ID) }); err != nil {
		return err
	}
	switch others := len(g.voters()) - 1; {
	case node.inMaintenance:
		return refuse(fsm.Conflict, "%s is under maintenance: end or abort that first", node.Name)
	case node.voter && len(staying) <= others/2:
		return refuse(fsm.Conflict, "removing %s would cost the quorum: of the %d other voters, those that are up and not under maintenance are: %s", node.Name, others, names(staying))
	case busy && node.inTouch:
		return refuse(fsm.Conflict, "%s is running an apply: `atoll nodes drain %[1]s` waits for it", node.Name)
	}
	if unreachable, err := l.catchUp(ctx, staying, true); err != nil && !force {
		return refuse(fsm.Conflict, "%s may have the last copy of a plan, since %v", node.Name, err)
	} else if unreachable > 0 && !node.inTouch && !force {
		return refuse(fsm.Conflict, "%s may have the last copy of %d files of plans or logs: start it so that they are copied, or give them up with --force", node.Name, unreachable)
	}
	_, err = l.Propose(ctx, fsm.Expel{Node: node.ID})
	return err
}

// CanTakeDown returns nil if the nodes of those names may be down together: the
// other voters are a quorum, and hold the log and every blob.
func (l *Leader) CanTakeDown(ctx context.Context, goingDown ...string) error {
	g, err := l.settledMembership(ctx)
	if err != nil {
		return err
	}
	staying := g.liveVoters(func(s member) bool { return s.expelled || slices.Contains(goingDown, s.Name) })
	if quorum := len(g.voters())/2 + 1; len(staying) < quorum {
		return fmt.Errorf("a quorum is %d of the %d voters, and without %s these would be up: %s", quorum, len(g.voters()), strings.Join(goingDown, " and "), names(staying))
	}
	_, err = l.catchUp(ctx, staying, false)
	return err
}

// AwaitCaughtUp returns once a node of that name is answering heartbeats, and holds the
// log and every blob. If a voter has come back with an empty disk, it also waits for its
// promotion.
func (l *Leader) AwaitCaughtUp(ctx context.Context, name string) error {
	for {
		g, err := l.membership()
		if err != nil {
			return err
		}
		c, due := g.next()
		node, err := g.find(name)
		switch {
		case err != nil:
		case !node.inTouch || node.Stopping || node.MaxFormat == 0:
			err = fmt.Errorf("%s is not up", name)
		case due && c.member.is(node):
			err = fmt.Errorf("%s is yet to be %s", name, c.action)
		default:
			if _, err = l.catchUp(ctx, []member{node}, false); err == nil {
				return nil
			}
		}
		if !workqueue.Sleep(ctx, membershipInterval/5) {
			return fmt.Errorf("%w: %s", ctx.Err(), err.Error())
		}
	}
}

// successors lists the voters that are fit to take over the leadership from this node.
func (l *Leader) successors(g membership) []member {
	return g.liveVoters(func(s member) bool { return s.ID == l.store.ID() || s.cordoned || s.expelled })
}

// shouldStepDown reports whether this leader is draining, and has a successor.
func (l *Leader) shouldStepDown(g membership) (leaving bool) {
	_ = l.store.View(func(v *fsm.View) { // an error ends the term
		self, _ := v.Node(l.store.ID())
		leaving = v.Availability(self) == fsm.Draining
	})
	return leaving && len(l.successors(g)) > 0
}

// HandOver moves the leadership to the node of that name. Without a name it picks the
// healthy voter with the longest log, since the Raft library's own choice may be a dead
// node.
func (l *Leader) HandOver(ctx context.Context, to string) error {
	g, err := l.settledMembership(ctx)
	if err != nil {
		return err
	} else if to == "" {
		return l.handOver(ctx, l.successors(g))
	}
	switch successor, err := g.find(to); {
	case err != nil || successor.ID == l.store.ID():
		return err
	case !successor.voter:
		return refuse(fsm.Conflict, "%s is not a voter", to)
	case !successor.inTouch || successor.Stopping:
		return refuse(fsm.Conflict, "%s is down, or stopping", to)
	case successor.cordoned:
		return refuse(fsm.Conflict, "%s is cordoned", to)
	default:
		return l.handOver(ctx, []member{successor})
	}
}

func (l *Leader) handOver(ctx context.Context, successors []member) error {
	s := l.store
	if len(successors) == 0 {
		return refuse(fsm.Conflict, "no other voter is up and uncordoned")
	}
	successor := slices.MaxFunc(successors, func(a, b member) int {
		return cmp.Or(cmp.Compare(s.raftNet.Progress(a.ID).Index, s.raftNet.Progress(b.ID).Index), byName(b, a))
	})
	s.log.Info("handing over the leadership", "to", successor.Name)
	err := s.transferLeadership(ctx, successor.ID)
	if !s.leadsIn(l.term) {
		return nil
	}
	return err
}

// StepDown hands the leadership over, if this node has it and another can take it.
func (s *Store) StepDown(ctx context.Context) error {
	if l := s.leading.Load(); l != nil {
		if err := l.HandOver(ctx, ""); !Refused(err) {
			return err
		}
	}
	return nil
}
