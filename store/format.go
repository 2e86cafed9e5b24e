package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/disk"
	"github.com/atoll/atoll/transport"
)

// FormatFile is the file in a data directory that holds the cluster's format,
// as far as the node knows it. It stops an older build before that touches anything.
const FormatFile = "format"

// ReadFormat returns the format of a data directory, or an error if it is above limit.
func ReadFormat(dir string, limit fsm.Format) (fsm.Format, error) {
	text, err := os.ReadFile(filepath.Join(dir, FormatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return fsm.Format1, nil
	} else if err != nil {
		return 0, err
	}
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return 0, fmt.Errorf("its file %q holds %.20q, not a number", FormatFile, text)
	}
	return fsm.Format(n), checkLimit("it", fsm.Format(n), limit)
}

func checkLimit(what string, format, limit fsm.Format) error {
	if err := fsm.CheckFormat(what, format); err != nil || format <= limit {
		return err
	}
	return fmt.Errorf("%s has format %d, and a format never falls: remove --max-format %d", what, format, limit)
}

func writeFormat(dir string, format fsm.Format) error {
	return disk.WriteFile(filepath.Join(dir, FormatFile), fmt.Appendln(nil, format))
}

// Format is the cluster's format, as far as this node knows. It never falls,
// not even while the state is being rebuilt from an older snapshot.
func (s *Store) Format() fsm.Format { return fsm.Format(s.format.Load()) }

// MaxFormat is the newest format that this node offers.
func (s *Store) MaxFormat() fsm.Format { return s.cfg.MaxFormat }

// TooOld lists the nodes that have lately been refused because they cannot read the cluster's format.
func (s *Store) TooOld() []transport.Peer { return s.net.TooOld() }

// noteFormat is told the state's format after each change of the state.
func (s *Store) noteFormat(format fsm.Format) error {
	if format <= s.Format() {
		return nil
	}
	if err := writeFormat(s.cfg.Dir, format); err != nil {
		return err
	}
	s.format.Store(int64(format))
	s.log.Info("the cluster's format has risen", "format", format)
	return checkLimit("the cluster", format, s.cfg.MaxFormat)
}

// FormatBlocker is a member that keeps the cluster from the next format.
type FormatBlocker struct {
	Member
	// Why completes a sentence that begins with the member's name.
	Why string
}

// FormatBlockers lists the members, voters or not, that keep the cluster from
// the next format. Each must be up and offer that format. None may be in a
// maintenance slot, so that a node which fails its checks can still be rolled back.
func (s *Store) FormatBlockers() (blockers []FormatBlocker, err error) {
	members, err := s.Members()
	next := s.Format() + 1
	for _, m := range members {
		switch {
		case m.MaxFormat == 0:
			blockers = append(blockers, FormatBlocker{m, "is joining"})
		case m.MaxFormat < next:
			blockers = append(blockers, FormatBlocker{m, fmt.Sprintf("offers only format %d", m.MaxFormat)})
		case !m.Alive || m.Stopping:
			blockers = append(blockers, FormatBlocker{m, "is down"})
		case m.InMaintenance:
			blockers = append(blockers, FormatBlocker{m, "is in maintenance"})
		}
	}
	return blockers, err
}

// raiseFormat raises the cluster's format by one if no member blocks that. It
// runs in the loop that adds members, so none can join between the check and the raise.
func (l *Leader) raiseFormat(ctx context.Context) error {
	s := l.store
	next := s.Format() + 1
	if next > s.cfg.MaxFormat {
		return nil
	}
	if blockers, err := s.FormatBlockers(); err != nil || len(blockers) > 0 {
		return err
	}
	// A node that has just been rolled back has yet to correct its record, so ask each one.
	for _, server := range s.servers() {
		if id := fsm.NodeID(server.ID); id != s.ID() {
			if peer, err := s.net.ProbeNode(ctx, id); err != nil {
				return fmt.Errorf("ask node %s for its format: %w", id, err)
			} else if peer.MaxFormat < next {
				return nil
			}
		}
	}
	s.log.Info("raising the cluster's format, since every member offers it", "format", next)
	_, err := withRefusal(s.append(ctx, fsm.Command{Format: next, Key: s.newKey(), Op: fsm.RaiseFormat{}}))
	return err
}
