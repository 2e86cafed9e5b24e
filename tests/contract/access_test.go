package contract

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/standin/model"
)

func faulty(findings []forge.Finding) []forge.Finding {
	return slices.DeleteFunc(findings, func(f forge.Finding) bool { return f.Remedy == "" })
}

func checkCredentials(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f, repos := d.Connect(t, atollsOwn), []fsm.Repo{r.ID()}
	equal(t, "host", f.Host(), r.ID().Host)
	equal(t, "has a login", f.Login() != "", true)
	equal(t, "has a kind", slices.Contains([]string{"gitea", "github", "gitlab"}, f.Kind()), true)

	if got := faulty(d.Connect(t, outsider).Examine(t.Context(), repos)); len(got) == 0 || !strings.Contains(got[len(got)-1].Check, r.ID().Name) {
		t.Errorf("an outsider's faults do not end with the repository: %+v", got)
	}

	f = d.Connect(t, invalid)
	wantFault(t, f.Ping(t.Context()), forge.Unavailable)
	wantFault(t, errorOf(f.Pull(t.Context(), fsm.PullID{Repo: r.ID(), Number: 1})), forge.Unavailable)
	equal(t, "faults of an invalid credential", len(faulty(f.Examine(t.Context(), repos))), 1)
}

func checkAccess(t *testing.T, d driver) {
	r := d.NewRepo(t)
	f := d.Connect(t, atollsOwn)
	writer, reader := newMember(t, d, r, "writer", model.Write), newMember(t, d, r, "reader", model.Read)

	// A forge that tells the present truth takes no stale hint.
	admin := d.Connect(t, privileged)
	got, err := admin.CanWrite(t.Context(), r.ID(), reader.Name, fsm.AccessWrite)
	must(t, err)
	equal(t, "a reader with a writer's hint can write", got, false)

	member := d.NewUser(t, "member")
	r.AddToTeam(t, "sre", member)
	r.AddToTeam(t, "dev", writer)
	for user, want := range map[string]bool{
		d.Author().Name: true, writer.Name: true, member.Name: true,
		reader.Name: false, "no-such-user": false, "..": false, "": false,
	} {
		got, err := f.CanWrite(t.Context(), r.ID(), user, fsm.AccessUnknown)
		must(t, err)
		equal(t, user+" can write", got, want)
	}

	wanted := []string{"sre", "dev"}
	if org := path.Dir(r.ID().Name); d.Traits().TeamPaths {
		wanted = []string{org + "/sre", org + "/dev"}
	}
	for user, want := range map[string][]string{member.Name: wanted[:1], reader.Name: nil, "no-such-user": nil} {
		teams, err := admin.Teams(t.Context(), r.ID(), user, wanted)
		must(t, err)
		equal(t, "the teams of "+user, teams, want)
	}
	if teams, err := f.Teams(t.Context(), r.ID(), member.Name, wanted); !slices.Contains(teams, wanted[0]) && !errors.Is(err, forge.ErrAccessUnknown) {
		t.Errorf("a credential must know the teams, or say that it does not: %v, %v", teams, err)
	}
}
