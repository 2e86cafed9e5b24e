package cli

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
)

func locksCommand() *cli.Command {
	release := adminCommand("release", "PROJECT [PULL]", "release a lock, discard its plan, and tell the pull request", releaseLock, yesFlag(),
		&cli.StringFlag{Name: "repo", Usage: "the `REPO` or the pull request, if several have a lock on such a project"})
	release.Description = "PROJECT is a project's name, DIR or DIR/WORKSPACE. A number alone is a lock's id."
	return group("locks", "list and release the locks on projects",
		"atoll locks list --repo ops/infra\natoll locks release prod/db\natoll locks release prod/db infra#12\natoll locks release 7",
		listCommand("list the locks, with their waiters", 0, scoped((*client.Client).Locks), "ID PULL PROJECT SINCE WAITERS", func(l wire.Lock) []string {
			var waiters []string
			for _, number := range l.Waiters {
				waiters = append(waiters, fmt.Sprint("#", number))
			}
			return []string{l.ID, pullName(l.Subject), projectName(l.Project), when(l.Since), strings.Join(waiters, " ")}
		}),
		detailCommand("show a lock", (*client.Client).Lock),
		release)
}

func releaseLock(c *cli.Context, api *client.Client) error {
	id := c.Args().First()
	name := "lock " + id
	if _, err := strconv.ParseUint(id, 10, 64); err != nil || c.NArg() > 1 || c.IsSet("repo") {
		lock, err := findLock(c, api)
		if err != nil {
			return err
		}
		id, name = lock.ID, describeLock(lock)
	}
	if err := confirm(c, "Release %s, and discard its plan?", name); err != nil {
		return err
	}
	return api.ReleaseLock(c.Context, id)
}

// findLock returns the one lock that the command line names.
func findLock(c *cli.Context, api *client.Client) (wire.Lock, error) {
	project, find, where := c.Args().First(), findScope, c.String("repo")
	if c.NArg() > 1 {
		if c.IsSet("repo") {
			return wire.Lock{}, usagef("give either a pull request or --repo, not both")
		}
		find, where = findPull, c.Args().Get(1)
	}
	scope, err := find(c.Context, api, where)
	if err != nil {
		return wire.Lock{}, err
	}
	locks, err := api.Locks(c.Context, wire.Query{Scope: scope})
	if err != nil {
		return wire.Lock{}, err
	}
	locks = slices.DeleteFunc(locks, func(l wire.Lock) bool {
		isNamed := l.Dir == path.Clean(project) || slices.Contains([]string{l.ID, l.Name, l.Dir + "/" + l.Workspace}, project)
		return !isNamed || scope.Pull != 0 && l.Pull != scope.Pull
	})
	switch {
	case len(locks) == 1:
		return locks[0], nil
	case len(locks) == 0 && where != "":
		return wire.Lock{}, exitError{exitNotFound, fmt.Errorf("%s has no lock on %q: see `atoll locks list`", where, project)}
	case len(locks) == 0:
		return wire.Lock{}, exitError{exitNotFound, fmt.Errorf("there is no lock on %q: see `atoll locks list`", project)}
	}
	var candidates []string
	for _, l := range locks {
		candidates = append(candidates, describeLock(l))
	}
	return wire.Lock{}, usagef("%q fits %d locks; add --repo or a pull request, or give a lock's id:\n%s", project, len(locks), strings.Join(candidates, "\n"))
}

func describeLock(l wire.Lock) string {
	return withoutControls(fmt.Sprintf("lock %s of %s on %s", l.ID, pullName(l.Subject), projectName(l.Project)))
}
