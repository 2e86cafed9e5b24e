package contract

import (
	"strings"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/tests/harness"
	"github.com/atoll/atoll/tests/standin"
	"github.com/atoll/atoll/tests/standin/model"
)

// siteDriver is, for any stand-in, all of a driver but Traits and Connect.
type siteDriver struct {
	site *standin.Site
	// org names the organisations of new repositories.
	org string
}

func (d siteDriver) Author() harness.User { return d.site.Author }
func (d siteDriver) Bot() harness.User    { return d.site.Bot }

func (d siteDriver) NewUser(t harness.T, name string) harness.User { return d.site.NewUser(t, name) }

func (d siteDriver) NewRepo(t *testing.T) repo {
	t.Helper()
	return siteRepo{d.site.NewOrgRepo(t, d.org, nil), d.site.Host}
}

type siteRepo struct {
	*standin.Repo
	host string
}

func (r siteRepo) ID() fsm.Repo { return fsm.Repo{Host: r.host, Name: r.FullName()} }

func (r siteRepo) OpenPull(t harness.T, branch string, files map[string]string) pull {
	t.Helper()
	return sitePull{r.Repo.OpenPull(t, branch, files), r.ID()}
}

func (r siteRepo) OpenForkPull(t harness.T, user harness.User, branch string, files map[string]string) pull {
	t.Helper()
	return sitePull{r.Repo.OpenForkPull(t, user, branch, files), r.ID()}
}

type sitePull struct {
	*standin.Pull
	repo fsm.Repo
}

func (p sitePull) ID() fsm.PullID         { return fsm.PullID{Repo: p.repo, Number: p.Number} }
func (p sitePull) Link() string           { return p.URL }
func (p sitePull) DeleteFork(t harness.T) { p.Source.Delete(t) }

// lastMethod is how the main branch was last merged into.
func lastMethod(site *standin.Site, r *standin.Repo) model.Method {
	var subject string
	site.Do(func() { subject, _ = r.Model.Git("log", "-1", "--format=%s", model.MainBranch) })
	method, _, _ := strings.Cut(subject, " ")
	return model.Method(method)
}
