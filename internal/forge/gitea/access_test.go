package gitea_test

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/tests/harness"
)

const (
	unknown = fsm.AccessUnknown
	read    = fsm.AccessRead
	write   = fsm.AccessWrite
)

func wantAccess(t *testing.T, f forge.Forge, repo fsm.Repo, user string, hint, want fsm.Access) {
	t.Helper()
	got := read
	switch can, err := f.CanWrite(t.Context(), repo, user, hint); {
	case can && err == nil:
		got = write
	case !can && errors.Is(err, forge.ErrAccessUnknown):
		got = unknown
	case err != nil:
		t.Fatalf("CanWrite(%s) = %t, %v", user, can, err)
	}
	if got != want {
		t.Errorf("%s with hint %q: got %q, want %q", user, hint, got, want)
	}
}

// addTeam gives members access to repo through a team with these modes for its units.
func addTeam(t *testing.T, repo *harness.Repo, name string, units map[string]string, members ...harness.User) {
	t.Helper()
	client := server().Client(server().Author)
	team, _, err := client.CreateTeam(repo.Owner, sdk.CreateTeamOption{
		Name: name, Permission: sdk.AccessModeWrite, UnitsMap: units, IncludesAllRepositories: true,
	})
	must(t, err)
	for _, member := range members {
		_, err := client.AddTeamMember(team.ID, member.Name)
		must(t, err)
	}
}

func TestCanWriteToAPersonsRepository(t *testing.T) {
	t.Parallel()
	g := server()
	repo, writer, reader := g.NewRepo(t, nil), g.NewUser(t, "writer"), g.NewUser(t, "reader")
	repo.Grant(t, writer, sdk.AccessModeWrite)
	repo.Grant(t, reader, sdk.AccessModeRead)
	id, bot, admin := repoID(repo), as(t, g.Bot), as(t, g.Author)

	for _, f := range []forge.Forge{bot, admin} {
		for user, want := range map[string]fsm.Access{
			g.Author.Name: write, g.Bot.Name: write, writer.Name: write,
			reader.Name: read, "no-such-user": read, "..": read, "": read,
		} {
			wantAccess(t, f, id, user, unknown, want)
		}
	}
	// Gitea shows an admin the current permissions, so a stale hint is ignored.
	wantAccess(t, admin, id, reader.Name, write, read)
	wantAccess(t, admin, id, writer.Name, read, write)
	// Only the hint knows of site admins.
	wantAccess(t, bot, id, g.Admin.Name, write, write)
	wantAccess(t, bot, id, writer.Name, read, read)
}

func TestCanWriteThroughTeams(t *testing.T) {
	t.Parallel()
	g := server()
	repo := g.NewOrgRepo(t, nil)
	writer, triager, outsider, member := g.NewUser(t, "writer"), g.NewUser(t, "triager"), g.NewUser(t, "outsider"), g.NewUser(t, "member")
	id, bot, admin := repoID(repo), as(t, g.Bot), as(t, g.Author)

	addTeam(t, repo, "writers", map[string]string{"repo.code": "write", "repo.pulls": "write"}, writer, member)
	for _, f := range []forge.Forge{bot, admin} {
		wantAccess(t, f, id, writer.Name, unknown, write)
		wantAccess(t, f, id, outsider.Name, unknown, read)
	}

	// Now the assignees include someone who cannot push.
	addTeam(t, repo, "triagers", map[string]string{"repo.code": "read", "repo.pulls": "write"}, triager)
	wantAccess(t, bot, id, writer.Name, unknown, unknown)
	wantAccess(t, admin, id, writer.Name, unknown, write)
	wantAccess(t, as(t, member), id, writer.Name, unknown, write)

	hooks, pull := capture(t, repo), repo.OpenPull(t, "topic", change)
	for _, f := range []forge.Forge{bot, admin} {
		wantAccess(t, f, id, triager.Name, unknown, unknown)
		wantAccess(t, f, id, outsider.Name, unknown, read)
		for user, want := range map[harness.User]fsm.Access{writer: write, triager: read} {
			pull.CommentAs(t, user, "atoll apply")
			wantAccess(t, f, id, user.Name, hooks.next(t, "pull_request_comment", "created").Access, want)
		}
	}
}

func TestCanWriteDistrustsATeamThatWritesOnlyIssues(t *testing.T) {
	f, id := fake(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"permission": `{"permission":"write"}`,
			"teams":      `[{"id":1,"permission":"write","units_map":{"repo.issues":"write"}}]`,
			"assignees":  `[{"login":"triager"}]`,
		}[path.Base(r.URL.Path)])
	})
	wantAccess(t, f, id.Repo, "triager", unknown, unknown)
	wantAccess(t, f, id.Repo, "triager", read, read)
}
