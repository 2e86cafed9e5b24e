package forge

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// Usage is what one node has seen of its calls to a forge's API.
type Usage struct {
	// Answered counts responses, including refusals. Failed counts calls with
	// no response or a 5xx, and Limited those that hit a rate limit.
	Answered, Failed, Limited uint64
	// Quotas are those whose window is still open, by resource: "core" or "graphql".
	Quotas map[string]Quota
}

// Quota is a rate limit. If there are several credentials, it is that of the
// one with the smallest share left.
type Quota struct {
	Remaining, Limit float64
	reset            time.Time
}

// Meter keeps a forge's Usage. The zero value is ready.
type Meter struct {
	mu    sync.Mutex
	usage Usage
}

// Usage implements part of Forge.
func (m *Meter) Usage() Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	usage := m.usage
	usage.Quotas = maps.Clone(usage.Quotas)
	maps.DeleteFunc(usage.Quotas, func(_ string, q Quota) bool { return time.Now().After(q.reset) })
	return usage
}

// Metered wraps a transport, so that m sees its calls.
func Metered(m *Meter, next http.RoundTripper) http.RoundTripper { return metered{m, next} }

type metered struct {
	*Meter
	next http.RoundTripper
}

func (m metered) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := m.next.RoundTrip(req)
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case errors.Is(err, context.Canceled): // by the caller
	case err != nil || resp.StatusCode >= http.StatusInternalServerError:
		m.usage.Failed++
	case resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusForbidden && retryAfter(resp.Header) > 0:
		m.usage.Limited++
	default:
		m.usage.Answered++
	}
	if err == nil {
		m.noteQuotaLocked(resp.Header)
	}
	return resp, err
}

func (m *Meter) noteQuotaLocked(h http.Header) {
	number := func(name string) float64 {
		n, err := strconv.ParseUint(cmp.Or(h.Get("X-RateLimit-"+name), h.Get("RateLimit-"+name)), 10, 40)
		if err != nil {
			return -1
		}
		return float64(n)
	}
	q, now := Quota{Remaining: number("Remaining"), Limit: number("Limit")}, time.Now()
	resource := cmp.Or(h.Get("X-RateLimit-Resource"), "core")
	if q.Remaining < 0 || q.Limit <= 0 || resource != "core" && resource != "graphql" {
		return
	}
	q.reset = now.Add(min(time.Unix(int64(number("Reset")), 0).Sub(ServerTime(h)), time.Hour))
	if old, ok := m.usage.Quotas[resource]; ok && now.Before(old.reset) && old.Remaining/old.Limit < q.Remaining/q.Limit {
		return
	}
	if m.usage.Quotas == nil {
		m.usage.Quotas = map[string]Quota{}
	}
	m.usage.Quotas[resource] = q
}
