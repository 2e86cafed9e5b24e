package config

import (
	"cmp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/atoll/atoll/fsm"
)

// Drift says when a repository is checked for drift.
type Drift struct {
	// Schedule is empty for never.
	Schedule string
	// Branch is empty for the repository's default branch.
	Branch string
	parsed cron.Schedule
}

func readDrift(v value) (d Drift) {
	v.object(fields{
		"branch": to(&d.Branch, value.nonBlank),
		"schedule": func(v value) {
			var err error
			d.Schedule = v.nonBlank()
			if d.parsed, err = cron.ParseStandard(d.Schedule); err != nil {
				v.failf(`%v; give five cron fields such as "0 6 * * 1-5", or "@every 6h"`, err)
			} else if every, ok := strings.CutPrefix(d.Schedule, "@every "); ok && !isPositive(every) || d.parsed.Next(time.Now()).IsZero() {
				v.failf("this schedule is never due")
			}
		},
	})
	return d
}

func isPositive(duration string) bool {
	d, err := time.ParseDuration(duration)
	return err == nil && d > 0
}

// IsDue reports whether a check is due, if the last one was made for a time. The first is due at once.
func (d Drift) IsDue(last, now time.Time) bool {
	return d.parsed != nil && (last.IsZero() || !d.parsed.Next(last.UTC()).After(now))
}

// Drift returns the repository's settings for checks.
func (r Rules) Drift() Drift { return *cmp.Or(r.merged.Drift, &Drift{}) }

// AppliesOnMerge reports whether a merge applies a pull request, in place of a comment.
func (r Rules) AppliesOnMerge() bool { return orValue(r.merged.ApplyOn, "") == applyOnMerge }

const applyOnComment, applyOnMerge = "comment", "merge"

// ChecksDrift reports whether any repository has a schedule.
func (s *Server) ChecksDrift() bool {
	for _, e := range s.entries {
		if e.Drift != nil && e.Drift.parsed != nil {
			return true
		}
	}
	return false
}

// NamedRepos lists the repositories on a host that an entry names exactly.
func (s *Server) NamedRepos(host string) (repos []fsm.Repo) {
	prefix := withoutPort(fsm.Repo{Host: host}).String()
	for _, e := range s.entries {
		if name, ok := strings.CutPrefix(e.ID, prefix); ok && e.idRegex == nil {
			repos = append(repos, fsm.Repo{Host: host, Name: name})
		}
	}
	return repos
}
