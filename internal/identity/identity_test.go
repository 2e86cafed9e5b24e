package identity

import (
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
)

var infra = fsm.PullID{Repo: fsm.Repo{Host: "git.example.com", Name: "ops/infra"}, Number: 7}

// Guarantee: Runs are contained.
func TestOnlyRunsThatChangeStateHaveTheApplyStage(t *testing.T) {
	for kind, want := range map[fsm.RunKind]string{
		fsm.RunApply: "apply", fsm.RunImport: "apply", fsm.RunStateRm: "apply",
		fsm.RunPlan: "plan", fsm.RunVersion: "plan", fsm.RunForceUnlock: "plan", fsm.RunDiscover: "plan", fsm.RunPostHooks: "plan",
	} {
		r := Run{Kind: kind, Pull: infra, Project: fsm.Project{Dir: "live/db", Workspace: "default"}}
		if got := r.subject(); got != "repo:git.example.com/ops/infra:stage:"+want+":project:live/db@default" {
			t.Errorf("a run of kind %s has the subject %s", kind, got)
		}
	}
}

// Guarantee: Runs are contained.
func TestNamesCannotForgeASubject(t *testing.T) {
	long := strings.Repeat("x", 200)
	names := []string{"", "a", "a@a", "a%40a", "stage", "apply", ":stage:apply:", "*", "é\n", long, long + "y", fit(long, 60)}
	seen := map[string]Run{}
	for _, repo := range []string{"ops/infra", long, long + "y"} {
		for _, dir := range names {
			for _, workspace := range names {
				for _, name := range names {
					r := Run{Kind: fsm.RunPlan, Pull: infra, Project: fsm.Project{Dir: dir, Workspace: workspace, Name: name}}
					r.Pull.Repo.Name = repo
					subject, applying := r.subject(), r
					applying.Kind = fsm.RunApply
					if other, taken := seen[subject]; taken {
						t.Fatalf("%+v and %+v share the subject %s", r, other, subject)
					}
					seen[subject] = r
					if strings.Contains(subject, ":stage:apply") || strings.Count(subject, ":") > 5 || len(applying.subject()) > maxSubject ||
						applying.subject() != strings.Replace(subject, ":stage:plan:", ":stage:apply:", 1) {
						t.Fatalf("%+v has the subjects %s and %s", r, subject, applying.subject())
					}
				}
			}
		}
	}
}

func TestKeysOverlap(t *testing.T) {
	const every = 10 * Overlap
	start := time.Unix(1e9, 0)
	var keys []fsm.SigningKey
	lastSigned := map[string]time.Time{}
	for now := start; now.Before(start.Add(4*every - time.Hour)); now = now.Add(time.Hour) {
		switch add, retire := due(keys, every, now); {
		case retire != "":
			if now.Sub(lastSigned[retire]) < Overlap {
				t.Errorf("key %s is retired %v after it last signed", retire, now.Sub(lastSigned[retire]))
			}
			keys = keys[1:]
		case add && len(keys) == 0:
			keys = append(keys, fsm.SigningKey{ID: "first", Published: now, SignsFrom: now})
		case add:
			keys = append(keys, fsm.SigningKey{ID: now.String(), Published: now, SignsFrom: now.Add(Overlap)})
		}
		signing := keys[Current(keys, now)]
		if lastSigned[signing.ID] = now; signing.ID != "first" && now.Sub(signing.Published) < Overlap {
			t.Errorf("key %s signs %v after it was published", signing.ID, now.Sub(signing.Published))
		}
	}
	if len(lastSigned) != 4 || len(keys) != 1 {
		t.Errorf("%d keys have signed and %d are left, want 4 and 1", len(lastSigned), len(keys))
	}
	if add, _ := due(keys, 0, start.Add(100*every)); add {
		t.Error("a key is added although rotation is off")
	}
}
