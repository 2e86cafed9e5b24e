package forge_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// quotaTransport responds with its status, and with a limit of 100 calls a
// minute of which remaining are left.
type quotaTransport struct{ status, remaining int }

func (r quotaTransport) RoundTrip(*http.Request) (*http.Response, error) {
	h := http.Header{}
	h.Set("RateLimit-Limit", "100")
	h.Set("RateLimit-Remaining", strconv.Itoa(r.remaining))
	h.Set("RateLimit-Reset", strconv.FormatInt(time.Now().Add(time.Minute).Unix(), 10))
	return &http.Response{StatusCode: r.status, Header: h, Body: http.NoBody}, nil
}

func TestMeterKeepsTheLowestQuotaUntilItsReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m forge.Meter
		for _, answer := range []quotaTransport{{200, 50}, {429, 0}, {404, 99}, {502, 98}} {
			resp, err := forge.Metered(&m, answer).RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
		}
		if u := m.Usage(); u.Answered != 2 || u.Limited != 1 || u.Failed != 1 || u.Quotas["core"].Remaining != 0 || u.Quotas["core"].Limit != 100 {
			t.Errorf("got %+v", u)
		}
		time.Sleep(2 * time.Minute)
		if u := m.Usage(); len(u.Quotas) > 0 {
			t.Errorf("after the reset: %+v", u)
		}
	})
}
