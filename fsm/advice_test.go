package fsm_test

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/comment" //nolint:depguard // only this package's tests can make random histories
	"github.com/atoll/atoll/internal/report"  //nolint:depguard // likewise
)

var commandInText = regexp.MustCompile("`(atoll (?:plan|apply|destroy|unlock|resolve|approve_policies|force-unlock|import|state rm|version)\\b[^`]*)`")

// adviceOn returns the texts that advise a pull request now: its next answer, and what `atoll why` says of its projects.
func adviceOn(t *testing.T, v *fsm.View, grammar comment.Parser, id fsm.PullID) (texts []string) {
	if m, ok := v.NextMessage(id); ok {
		answer, err := report.Config{Grammar: grammar}.Draft(v, m).Markdown(65536, func(fsm.BlobID) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("")), nil })
		if err != nil {
			t.Fatal(err)
		}
		if job, _ := v.Job(m.Job); job.Verb != fsm.VerbHelp {
			texts = append(texts, answer)
		}
	}
	for _, s := range report.Standings(v, grammar, id) {
		texts = append(texts, s.Text)
	}
	return texts
}

// refusalOf says why a command was not carried out. Requirements are left out: advice names them as its condition.
func refusalOf(job fsm.Job, runs []fsm.Run) string {
	switch {
	case job.ID == 0:
		return "it became no job"
	case job.Refusal.IsSet():
		return string(job.Refusal.Cause)
	case job.Verb == fsm.VerbApply && len(job.Projects) == 0:
		return fmt.Sprint("it skipped ", job.Skipped)
	}
	for _, run := range runs {
		if run.Kind == fsm.RunApply && run.State == fsm.RunFailed && run.Reason.Cause != fsm.CauseRequirement && run.Reason.Cause != fsm.CauseDependency {
			return string(run.Reason.Cause)
		}
	}
	return ""
}

func TestAdvisedCommandsAreAccepted(t *testing.T) {
	tried := map[fsm.Verb]int{}
	for seed := range uint64(8) {
		grammar := comment.Parser{Rules: comment.Rules{Allowed: []fsm.Verb{"all"}, NoApplyAll: seed%4 == 3}}
		seen := map[string]bool{}
		fsm.AnyHistory(t, seed, 300, func(h fsm.History) {
			for number := range int64(3) {
				id := fsm.PullID{Repo: fsm.Repo{Host: "forge.test", Name: "ops/infra"}, Number: number + 1}
				var texts []string
				if h.Read(func(v *fsm.View) { texts = adviceOn(t, v, grammar, id) }); !h.IsAtRest(id) || seen[fmt.Sprint(id, texts)] {
					continue
				}
				seen[fmt.Sprint(id, texts)] = true
				commands := map[string]bool{}
				for _, match := range commandInText.FindAllStringSubmatch(strings.Join(texts, "\n"), -1) {
					commands[match[1]] = true
				}
				for text := range commands {
					request, err := grammar.Parse(text)
					if err != nil {
						t.Fatalf("seed %d: %q does not parse: %v\n%s", seed, text, err, strings.Join(texts, "\n"))
					}
					if why := refusalOf(h.Try(id, request)); why != "" {
						t.Errorf("seed %d: %q is refused (%s), though advised by:\n%s", seed, text, why, strings.Join(texts, "\n"))
					}
					tried[request.Verb]++
				}
			}
		})
	}
	t.Log(tried)
	for _, verb := range []fsm.Verb{fsm.VerbPlan, fsm.VerbApply, fsm.VerbUnlock, fsm.VerbResolve} {
		if tried[verb] == 0 {
			t.Errorf("no history advised %s", verb)
		}
	}
}
