package github

import (
	"context"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/forge"
)

var repoDetails = selection{name: "Spelling", fields: `nameWithOwner defaultBranchRef { name }`}

// Repository implements forge.Forge.
func (f *Forge) Repository(ctx context.Context, repo fsm.Repo) (forge.Repository, error) {
	c, err := f.begin(ctx, "look up the repository", repo)
	if err != nil {
		return forge.Repository{}, err
	}
	seen, _, err := askRepo[struct {
		NameWithOwner    string
		DefaultBranchRef struct{ Name string }
	}](ctx, c, repoDetails, nil)
	if err != nil {
		return forge.Repository{}, err
	}
	return forge.Repository{Name: seen.NameWithOwner, DefaultBranch: seen.DefaultBranchRef.Name}, nil
}
