package cli

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
)

func projectsCommand() *cli.Command {
	list := listCommand("list the projects, and whether what is deployed matches what is merged", 0,
		func(c *cli.Context, api *client.Client, q wire.Query) ([]wire.ProjectRecord, error) {
			if q.Pull != 0 {
				return nil, usagef("a project belongs to no pull request, so --repo takes only a repository here")
			}
			return api.Projects(c.Context, wire.ProjectQuery{Query: q, State: c.String("state")})
		}, "REPO DIR WORKSPACE PROJECT STATE APPLIED CHECKED", func(p wire.ProjectRecord) []string {
			applied, checked := cmp.Or(p.Applied, &wire.ProjectEvent{}), cmp.Or(p.Checked, &wire.ProjectEvent{})
			return []string{p.Repo, p.Dir, p.Workspace, p.Name, p.State, when(applied.Time), when(checked.Time)}
		}, filterFlag("state", "in_sync, unapplied, unmerged, drifted, failed or unknown"))
	list.Name = "projects"
	list.Subcommands = []*cli.Command{adminCommand("show", "OWNER/REPO DIR", "show a project and its history", showProject, jsonFlag(),
		&cli.StringFlag{Name: "workspace", Aliases: []string{"w"}, Usage: "its `WORKSPACE`, if the directory has several projects"},
		&cli.StringFlag{Name: "project", Aliases: []string{"p"}, Usage: "its `NAME`, if the directory has several projects"})}
	return withExamples(list, "atoll projects --repo ops/infra --state drifted\natoll projects show ops/infra prod/db")
}

func showProject(c *cli.Context, api *client.Client) error {
	repo, dir := c.Args().Get(0), path.Clean(c.Args().Get(1))
	all, err := api.Projects(c.Context, wire.ProjectQuery{Query: wire.Query{Scope: wire.Scope{Repo: repo}}})
	matches := slices.DeleteFunc(all, func(p wire.ProjectRecord) bool {
		return p.Dir != dir || c.IsSet("workspace") && p.Workspace != c.String("workspace") || c.IsSet("project") && p.Name != c.String("project")
	})
	switch {
	case err != nil:
		return err
	case len(matches) == 0:
		return exitError{exitNotFound, fmt.Errorf("%s has no such project in %q: see `atoll projects`", repo, dir)}
	case len(matches) > 1:
		return usagef("%q has %d projects: choose one with -w or -p", dir, len(matches))
	}
	project, err := api.Project(c.Context, matches[0].ID)
	return present(c, project, err, func(t *table, p wire.ProjectRecord) {
		t.row(fmt.Sprintf("%s in %s: %s.", projectName(p.Project), p.Repo, p.State))
		t.row("TIME", "EVENT", "THROUGH", "COMMIT", "USER", "RUN", "CHANGES")
		for _, e := range p.History {
			through, counts := fmt.Sprint("#", e.Pull), ""
			if e.Pull < 0 {
				through = fmt.Sprint("plan ", -e.Pull)
			}
			if e.Summary != (wire.Summary{}) {
				counts = changes(&e.Summary)
			}
			t.filledRow(when(e.Time), e.Action, through, fmt.Sprintf("%.10s", e.Commit), e.User, e.Run, counts)
		}
	})
}
