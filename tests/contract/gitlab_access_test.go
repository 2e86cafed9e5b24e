package contract

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
	"github.com/atoll/atoll/internal/forge/gitlab"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/gitlabsite"
	"github.com/atoll/atoll/tests/standin/model"
)

func TestGitLabMembershipIsInherited(t *testing.T) {
	s := newGitLabScene(t, gitlabsite.Options{PageSize: 2}, gitlabsite.Project{})
	for i := range 3 {
		s.r.AddToTeam(t, "sre", s.NewUser(t, fmt.Sprint("anne", i)))
	}
	ann, anna := s.NewUser(t, "ann"), s.NewUser(t, "anna")
	s.lab.AddToGroup("acme", ann, gitlabsite.Developer)
	s.lab.AddToGroup("acme", anna, gitlabsite.Reporter)
	for user, want := range map[string]bool{"ann": true, "ANN": true, "anna": false, "anne": false} {
		got, err := s.f.CanWrite(t.Context(), s.id.Repo, user, fsm.AccessUnknown)
		must(t, err)
		equal(t, user+" can write", got, want)
	}

	sre := gitlabsite.TeamPath(s.r, "sre")
	if _, err := s.f.Teams(t.Context(), s.id.Repo, "anne0", []string{sre}); !errors.Is(err, forge.ErrAccessUnknown) {
		t.Errorf("of a group that is hidden: got %v", err)
	}
	expect := func(user string, wanted []string, want ...string) {
		t.Helper()
		got, err := s.f.Teams(t.Context(), s.id.Repo, user, wanted)
		must(t, err)
		equal(t, "the groups of "+user, got, want)
	}
	s.lab.AddToGroup("acme", s.lab.Bot, gitlabsite.Guest)
	expect("ann", []string{sre, "mistyped"}, sre)
	expect("ann", []string{})
	expect("ann", nil, "acme", s.r.Owner, sre)
	expect("anne0", nil, sre)

	s.id.Repo.Name = s.lab.NewRepo(t, nil).FullName()
	expect("ann", nil) // a person owns it
}

func TestGitLabExamineFindsEachFault(t *testing.T) {
	s := newGitLabScene(t, gitlabsite.Options{}, gitlabsite.Project{})
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, finding := range faulty(s.f.Examine(t.Context(), []fsm.Repo{s.id.Repo})) {
			got = append(got, finding.Check)
		}
		equal(t, "faults", got, want)
	}
	s.lab.SetToken(s.lab.Bot, gitlabsite.Token{Scopes: []string{"api"}, Expires: time.Now().AddDate(0, 1, 0)})
	expect()
	s.lab.SetToken(s.lab.Bot, gitlabsite.Token{Scopes: []string{"read_api"}, Expires: time.Now().AddDate(0, 0, 2)})
	s.r.Grant(t, s.lab.Bot, model.Read)
	expect("token scopes", "token expiry", "access to "+s.r.FullName())
	s.lab.SetToken(s.lab.Bot, gitlabsite.Token{Scopes: []string{"api"}, Expires: time.Now().AddDate(0, 0, -1)})
	expect("token")
}

func TestGitLabProjectTokenSaysWhomItCannotSee(t *testing.T) {
	s := newGitLabScene(t, gitlabsite.Options{}, gitlabsite.Project{})
	invited := s.NewUser(t, "invited")
	s.lab.AddToGroup("platform", invited, gitlabsite.Developer)
	s.lab.Invite("platform", "acme", gitlabsite.Developer)
	s.lab.AddToGroup("acme", s.lab.Bot, gitlabsite.Developer)
	projectToken := func(r *standin.Repo) forge.Forge {
		return s.connect(t, func(c *gitlab.Config) { c.Token = s.lab.NewProjectToken(t, r).Token })
	}
	const advice = "group access token"
	expect := func(f forge.Forge, repo fsm.Repo, user string, writes, advised bool) {
		t.Helper()
		got, err := f.CanWrite(t.Context(), repo, user, fsm.AccessUnknown)
		if got != writes || (err != nil) != advised || advised && (!errors.Is(err, forge.ErrAccessUnknown) || !strings.Contains(err.Error(), advice)) {
			t.Errorf("%s can write: got %t and %v", user, got, err)
		}
	}
	byProject := projectToken(s.r)
	expect(s.f, s.id.Repo, invited.Name, true, false)
	expect(s.f, s.id.Repo, "stranger", false, false)
	expect(byProject, s.id.Repo, s.Author().Name, true, false)
	expect(byProject, s.id.Repo, invited.Name, false, true)

	// A person's project has no group to which another could be invited.
	own := s.lab.NewRepo(t, nil)
	expect(projectToken(own), fsm.Repo{Host: s.lab.Host, Name: own.FullName()}, invited.Name, false, false)

	for f, want := range map[forge.Forge]bool{s.f: false, byProject: true} {
		equal(t, "doctor advises", strings.Contains(fmt.Sprint(f.Examine(t.Context(), []fsm.Repo{s.id.Repo})), advice), want)
	}
}
