package workqueue

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestQueue(t *testing.T) {
	const s = time.Second
	for name, tt := range map[string]struct {
		limit int
		// adds has the keys that are added in each second. Each call takes 2.5
		// s.
		adds    []string
		answers []Again
		// want lists the calls as key@start/failures.
		want string
	}{
		"keys run in parallel":                         {2, []string{"a", "b"}, nil, "a@0s/0 b@1s/0"},
		"but within the limit":                         {1, []string{"a", "b"}, nil, "a@0s/0 b@2.5s/0"},
		"adds during work merge":                       {2, []string{"a", "aa", "a"}, nil, "a@0s/0 a@2.5s/0"},
		"adds before work merge":                       {1, []string{"a", "b", "b"}, nil, "a@0s/0 b@2.5s/0"},
		"a finished key can be added again":            {1, []string{"a", "", "", "a"}, nil, "a@0s/0 a@3s/0"},
		"work can ask to be repeated":                  {1, []string{"a"}, []Again{{After: 10 * s}}, "a@0s/0 a@12.5s/0"},
		"an add cuts that short":                       {1, []string{"a", "", "", "a"}, []Again{{After: 10 * s}}, "a@0s/0 a@3s/0"},
		"but not a pause, during which other keys run": {1, []string{"a", "b", "", "a"}, []Again{Retry(0, 10*s)}, "a@0s/0 b@2.5s/0 a@12.5s/1"},
		"success clears the failures":                  {1, []string{"a"}, []Again{Retry(0, s), Retry(1, s), {After: s}}, "a@0s/0 a@3.5s/1 a@7s/2 a@10.5s/0"},
		"the context ends every pause":                 {1, []string{"a", "b"}, []Again{Retry(0, time.Hour), {After: time.Hour}}, "a@0s/0 b@2.5s/0"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				var mu sync.Mutex
				var calls []string
				began, answers := time.Now(), append(slices.Clone(tt.answers), make([]Again, 9)...)
				q := New(ctx, tt.limit, func(_ context.Context, key rune, failures int) Again {
					mu.Lock()
					again := answers[len(calls)]
					calls = append(calls, fmt.Sprintf("%c@%v/%d", key, time.Since(began), failures))
					mu.Unlock()
					time.Sleep(2500 * time.Millisecond)
					return again
				})
				for _, keys := range tt.adds {
					for _, key := range keys {
						q.Add(key)
					}
					time.Sleep(s)
				}
				q.Wait()
				if got := strings.Join(calls, " "); got != tt.want || time.Since(began) > time.Minute {
					t.Errorf("calls were %s within %v, want %s", got, time.Since(began), tt.want)
				}
			})
		})
	}
}

func TestBackoffDoublesUpToTenSeconds(t *testing.T) {
	for failures, most := range map[int]time.Duration{0: 200 * time.Millisecond, 3: 1600 * time.Millisecond, 1000: 10 * time.Second} {
		if d := Backoff(failures); d < most/2 || d > most {
			t.Errorf("after %d failures: %v, want between %v and %v", failures, d, most/2, most)
		}
	}
}

func TestOneAddIsOneCall(t *testing.T) {
	const keys = 20_000
	var calls atomic.Int64
	q := New(t.Context(), 8, func(context.Context, int, int) Again {
		calls.Add(1)
		return Again{}
	})
	for key := range keys {
		q.Add(key)
	}
	if q.Wait(); calls.Load() != keys {
		t.Errorf("%d calls for %d keys", calls.Load(), keys)
	}
}
