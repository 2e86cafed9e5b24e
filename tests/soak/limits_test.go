package soak

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/atoll/atoll/internal/forge/github"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/githubsite"
)

var minute = flag.Duration("minute", 0, "how long a minute lasts in the simulated hour")

// The stand-in and the adapter both count their limits in short minutes.
func TestThousandPlansInAnHourOnGitHub(t *testing.T) {
	if *minute == 0 {
		t.Skip("make soak runs this")
	}
	const plans, allowed = 1000, 500
	hour, hub := 60**minute, githubsite.StartWithApp(t)
	repo := hub.NewOrgRepo(t, "ops", nil)
	f, err := github.New(github.Config{
		Hostname: hub.URL, AppID: hub.App.ID, AppKey: hub.App.Key, AppSlug: hub.App.Slug, WebhookSecret: "secret", LimitWrites: true, Minute: *minute,
	})
	if err != nil {
		t.Fatal(err)
	}
	n := &node{}
	n.start(t, f, time.Now, "workflows: {default: {plan: {steps: []}}}")
	repo.AddHook(t, n.url+"/events", "secret")
	hub.SetRateLimits(githubsite.HostedLimits(*minute))

	var pulls []*standin.Pull
	for tick := time.Tick(hour * 9 / 10 / plans); len(pulls) < plans; <-tick {
		name := fmt.Sprint("env", len(pulls))
		pulls = append(pulls, repo.OpenPull(t, name, map[string]string{name + "/main.tf": ""}))
	}
	for _, pull := range pulls {
		harness.Eventually(t, "the next answer", func() bool { return len(pull.Comments(t)) > 0 })
	}

	var comments []time.Time
	var slowest time.Duration
	hub.Do(func() {
		for _, pull := range pulls {
			if len(pull.Model.Comments()) != 1 {
				t.Errorf("pull request %d has %d comments", pull.Number, len(pull.Model.Comments()))
			}
			comments = append(comments, pull.Model.Comments()[0].Created)
			status := repo.Model.NewestStatuses(pull.Model.Head)["atlantis/plan"]
			if slowest = max(slowest, status.Created.Sub(pull.Model.Created)); status.State != "success" {
				t.Errorf("pull request %d has the status %q", pull.Number, status.State)
			}
		}
	})
	slices.SortFunc(comments, time.Time.Compare)
	// Each comment of the second hour can be posted once its counterpart is an hour old.
	var latest time.Duration
	for i, at := range comments[allowed:] {
		latest = max(latest, at.Sub(comments[i])-hour)
	}
	inMinutes := func(d time.Duration) float64 { return float64(d) / float64(*minute) }
	refused := slices.DeleteFunc(hub.Calls(), func(c standin.Call) bool { return c.Status != http.StatusForbidden })
	t.Logf("%d comments in %.0f minutes, and the next after %.0f; those that waited were at most %.1f minutes late; the slowest status took %.1f; %d calls, %d refused",
		allowed, inMinutes(comments[allowed-1].Sub(comments[0])), inMinutes(comments[allowed].Sub(comments[0])), inMinutes(latest), inMinutes(slowest), len(hub.Calls()), len(refused))
	// A status that waited behind its comment would take over half an hour.
	if len(refused) > 0 || latest > hour/6 || slowest > hour/6 {
		t.Errorf("calls were refused, or a comment or a status was over ten minutes late")
	}
}
