package contract

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

// scene is what one run has made so far.
type scene struct {
	forge Forge
	repo  fsm.Repo
	// tag starts the name of every branch and the title of every pull request
	// and issue that the run makes. Nothing without it is ever changed.
	tag           string
	defaultBranch string
	git           *scratchGit
	// tips has the last commit that was pushed to each branch.
	tips map[string]fsm.Commit

	// pull is merged in the end, and then conflicts with rival.
	pull, rival fsm.PullID
	// opened is pull as the forge first showed it.
	opened forge.Pull
	// madeIssues are as they were opened.
	madeIssues []forge.Issue
	// mayHavePulls and mayHaveIssues are set unless the forge has refused to open any.
	mayHavePulls, mayHaveIssues bool
}

func newScene(f Forge, repo fsm.Repo) *scene {
	return &scene{forge: f, repo: repo, tag: "atoll-doctor-" + strings.ToLower(rand.Text()[:8]), tips: map[string]fsm.Commit{}}
}

func (s *scene) base() string  { return s.tag + "/base" }
func (s *scene) topic() string { return s.tag + "/topic" }

// push commits a file on top of parent, and pushes that to branch.
func (s *scene) push(ctx context.Context, branch string, parent fsm.Commit, file string) error {
	commit, err := s.git.commit(ctx, branch, parent, file)
	if err != nil {
		return err
	}
	// A write that was cut off could take effect after the clean-up.
	if err := s.git.push(context.WithoutCancel(ctx), string(commit)+":refs/heads/"+branch); err != nil {
		return err
	}
	s.tips[branch] = commit
	return nil
}

// open opens a pull request into the scratch base, with its branch as its title.
func (s *scene) open(ctx context.Context, branch string) (fsm.PullID, error) {
	number, err := s.forge.OpenPull(context.WithoutCancel(ctx), s.repo, branch, s.base(), branch)
	s.mayHavePulls = s.mayHavePulls || !forge.Is(err, forge.Refused)
	return fsm.PullID{Repo: s.repo, Number: number}, err
}

// nextSecond waits for a time, by the forge's clock, that is later than all that has happened.
func (s *scene) nextSecond(ctx context.Context) (next time.Time, _ error) {
	err := eventually(ctx, func() error {
		pull, err := s.forge.Pull(ctx, s.pull)
		if err != nil {
			return err
		}
		if next.IsZero() {
			next = pull.Now.Truncate(time.Second).Add(time.Second)
		}
		return same("the forge's clock moves", !pull.Now.Before(next), true)
	})
	return next, err
}

// issues lists this run's open issues.
func (s *scene) issues(ctx context.Context) ([]forge.Issue, error) {
	issues, err := s.forge.OwnIssues(ctx, s.repo)
	return slices.DeleteFunc(issues, func(i forge.Issue) bool { return !strings.HasPrefix(i.Title, s.tag) }), err
}

// openPulls lists this run's open pull requests.
func (s *scene) openPulls(ctx context.Context) ([]forge.Pull, error) {
	pulls, _, err := s.forge.OpenPulls(ctx, s.repo)
	return slices.DeleteFunc(pulls, func(p forge.Pull) bool { return p.State.Fork || !strings.HasPrefix(p.State.HeadBranch, s.tag+"/") }), err
}
