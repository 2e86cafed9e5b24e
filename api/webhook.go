package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/atoll/atoll/api/wire"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/store"
)

const maxWebhook = 25 << 20

// webhook checks a forge's webhook and queues its event. It answers 2xx only once the
// event is on disk, or if there is nothing to queue.
func (s *server) webhook(w http.ResponseWriter, r *http.Request) (err error) {
	began, receipt := time.Now(), wire.Receipt{Result: "ignored"}
	defer func() {
		if err != nil {
			receipt.Result = refusedWebhook
			s.quiet.Warn("webhook refused", "from", r.RemoteAddr, "error", err)
		}
		s.Metrics.observeWebhook(receipt.Result, began)
	}()
	i := slices.IndexFunc(s.Forges, func(f forge.Forge) bool { return f.Sent(r.Header) })
	if i < 0 {
		return problem(http.StatusBadRequest, "the headers are not those of a webhook from a forge that this node is configured for")
	}
	var delivery forge.Delivery
	if unread := s.bodies.read(w, r, maxWebhook, func(body []byte) { delivery, err = s.Forges[i].Parse(r.Header, body) }); unread != nil {
		return unread
	}
	if errors.Is(err, forge.ErrSignature) {
		return problem(http.StatusUnauthorized, "%v", err)
	} else if err != nil {
		// Sending it again would not help, and GitLab suspends a webhook that fails.
		s.quiet.Warn("cannot parse a webhook; the next poll of the forge will find any event that it held", "forge", s.Forges[i].Host(), "error", err)
		return reply(w, http.StatusOK, wire.Receipt{Result: "ignored", Reason: err.Error()})
	}

	decision := s.Filter.Decide(s.Forges[i], delivery, s.Store.Now(), s.Store.Format())
	status := http.StatusOK
	receipt.Reason = decision.Ignored
	if decision.Event.Kind == "" {
		s.Log.Debug("webhook ignored", "reason", decision.Ignored)
		return reply(w, status, receipt)
	}
	// Store the event even if the forge closes the connection early, because it will
	// not send the event again.
	stored, err := s.Store.Submit(context.WithoutCancel(r.Context()), decision.Event)
	switch {
	case err != nil:
		return err
	case stored == store.Spooled:
		status, receipt.Result = http.StatusAccepted, "spooled"
	case decision.Ignored != "":
		s.quiet.Warn("webhook ignored", "reason", decision.Ignored)
	case stored == store.Duplicate:
		receipt.Result = "duplicate"
	default:
		receipt.Result = "queued"
	}
	s.Log.Info("webhook taken", "pull", decision.Event.Pull.String(), "kind", decision.Event.Kind, "result", receipt.Result)
	return reply(w, status, receipt)
}
