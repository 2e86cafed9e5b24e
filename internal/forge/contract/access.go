package contract

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

func (s *scene) checkCredential(ctx context.Context) (err error) {
	findings := s.forge.Examine(ctx, []fsm.Repo{s.repo})
	for _, finding := range findings {
		if finding.Remedy != "" {
			err = errors.Join(err, fmt.Errorf("%s: %s\n%s", finding.Check, finding.Seen, finding.Remedy))
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(s.forge.Ping(ctx), recent("the forge's clock", findings[0].Now))
}

func (s *scene) checkRepository(ctx context.Context) error {
	found, err := s.forge.Repository(ctx, s.repo)
	if err != nil {
		return err
	}
	if !strings.EqualFold(found.Name, s.repo.Name) {
		return same("its name", found.Name, s.repo.Name)
	}
	s.repo.Name, s.defaultBranch = found.Name, found.DefaultBranch
	_, err = s.forge.Repository(ctx, fsm.Repo{Host: s.repo.Host, Name: s.repo.Name + "-" + s.tag})
	return fails("a missing repository", err, forge.Refused)
}

func (s *scene) checkRemote(ctx context.Context) error {
	remote, err := s.forge.Remote(ctx, s.repo)
	if err != nil {
		return err
	}
	if !strings.HasSuffix(remote.URL, "/"+s.repo.Name+".git") || strings.Contains(remote.URL, "@") {
		return errors.New("its URL holds a credential, or does not end in the repository's name")
	}
	if s.git, err = s.newGit(); err != nil {
		return err
	}
	tip, err := s.git.tip(ctx, "refs/heads/"+s.defaultBranch)
	if err != nil {
		return err
	}
	if tip == "" { // the first branch to be pushed would become the default
		return errors.New("the repository has no default branch yet: give it a first commit")
	}
	if err := s.git.create(ctx, tip); err != nil {
		return err
	}
	if err := s.push(ctx, s.base(), "", "base.txt"); err != nil {
		return fmt.Errorf("%w\n%s", err, pushNeeds[s.forge.Kind()])
	}
	return s.push(ctx, s.topic(), s.tips[s.base()], "change.txt")
}

// pushNeeds adds to git's errors, which name no permission.
var pushNeeds = map[string]string{
	"gitea":  "This check pushes branches, which needs write access and the scope write:repository.",
	"github": "This check pushes branches, which needs write access and the permission Contents: write, or the scope repo.",
	"gitlab": "This check pushes branches, which needs the role Developer and the scope api.",
}

func (s *scene) newGit() (*scratchGit, error) {
	dir, err := os.MkdirTemp("", "atoll-doctor")
	if err != nil {
		return nil, err
	}
	return &scratchGit{dir: dir, remote: func(ctx context.Context) (forge.Remote, error) { return s.forge.Remote(ctx, s.repo) }}, nil
}

func (s *scene) checkAccess(ctx context.Context) error {
	author := s.opened.State.Author
	writes, err := s.forge.CanWrite(ctx, s.repo, author, fsm.AccessUnknown)
	switch {
	case errors.Is(err, forge.ErrAccessUnknown):
		return optional{fmt.Errorf("commands depend on what their webhooks say: %w", err)}
	case err != nil:
		return err
	case !writes && !strings.HasSuffix(author, "[bot]"): // GitHub gives an App's account no permission
		return fmt.Errorf("%s has pushed, but is said to have no write access", author)
	}
	writes, err = s.forge.CanWrite(ctx, s.repo, s.tag, fsm.AccessUnknown)
	if err != nil && !errors.Is(err, forge.ErrAccessUnknown) {
		return err
	}
	return same("a user who does not exist may write", writes, false)
}

func (s *scene) checkTeams(ctx context.Context) error {
	teams, err := s.forge.Teams(ctx, s.repo, s.tag, nil)
	if errors.Is(err, forge.ErrAccessUnknown) {
		return optional{fmt.Errorf("only rules that name teams need this: %w", err)}
	} else if err != nil {
		return err
	}
	_, err = s.forge.Teams(ctx, s.repo, s.opened.State.Author, nil)
	return errors.Join(err, same("the number of teams of a user who does not exist", len(teams), 0))
}
