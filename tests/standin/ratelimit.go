package standin

import "time"

// Quota allows Count requests in each Window. The zero value allows any number.
type Quota struct {
	Count  int
	Window time.Duration
}

// RateLimits hold for each credential by itself.
type RateLimits struct {
	// Calls is over fixed windows, each of which begins with its first call.
	Calls Quota
	// Writes and Notifying are over sliding windows. A write that notifies people counts only against the second.
	Writes, Notifying []Quota
}

// Allowance is the rate limits' answer to a request.
type Allowance struct {
	// Limit, Remaining and Reset describe RateLimits.Calls, if that is set.
	Limit, Remaining int
	Reset            time.Time
	// Exhausted refuses the request until Reset.
	Exhausted bool
	// Wait, if positive, refuses a write for that long.
	Wait time.Duration
}

// Cost says which of the RateLimits a request counts against, besides Calls.
type Cost int

// The costs.
const (
	Read Cost = iota
	Write
	Notify
)

type meter struct {
	limits RateLimits
	usage  map[string]*usage
}

type usage struct {
	calls  int
	reset  time.Time
	writes [Notify + 1][]time.Time
}

// SetRateLimits sets the limits, and forgets what has been spent.
func (s *Site) SetRateLimits(limits RateLimits) { s.Do(func() { s.meter = meter{limits: limits} }) }

// Spend is for a Front: it counts a request against a credential, unless it refuses it.
func (s *Site) Spend(credential string, cost Cost) (a Allowance) {
	m, now := &s.meter, time.Now()
	if m.usage == nil {
		m.usage = map[string]*usage{}
	}
	if m.usage[credential] == nil {
		m.usage[credential] = &usage{}
	}
	u := m.usage[credential]
	if quota := m.limits.Calls; quota.Count > 0 {
		if !now.Before(u.reset) {
			// Headers name the reset in whole seconds.
			u.calls, u.reset = 0, now.Add(quota.Window+time.Second-1).Truncate(time.Second)
		}
		if a.Limit, a.Reset = quota.Count, u.reset; u.calls >= quota.Count {
			a.Exhausted = true
			return a
		}
		u.calls++
		a.Remaining = quota.Count - u.calls
	}
	quotas, writes := map[Cost][]Quota{Write: m.limits.Writes, Notify: m.limits.Notifying}[cost], u.writes[cost]
	for _, quota := range quotas {
		if n := len(writes); n >= quota.Count {
			a.Wait = max(a.Wait, writes[n-quota.Count].Add(quota.Window).Sub(now))
		}
	}
	if a.Wait == 0 && len(quotas) > 0 {
		u.writes[cost] = append(writes, now)
	}
	return a
}
