package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/store"
)

// specFormat is the version of a spec. Nodes of different builds read each other's
// specs, so a newer version may be written only once the cluster's format allows it.
const specFormat = 1

// spec is everything that a job's runs need from the configs. The discovery run stores
// it as a blob, so that every node uses the same settings and an apply uses those of
// its plan.
type spec struct {
	Format    int                        `json:"format"`
	Projects  []projectSpec              `json:"projects,omitempty"`
	Workflows map[string]config.Workflow `json:"workflows,omitempty"`
	Policies  config.Policies            `json:"policies,omitzero"`
	PostHooks []config.Hook              `json:"post_hooks,omitempty"`
	// HookIdentity is the repository's identity. It is set only from format 2 on, as is a project's.
	HookIdentity config.Identity `json:"hook_identity,omitzero"`
	// Orphans are the files of the repository's states whose directories are gone.
	Orphans []string `json:"orphans,omitempty"`
	// DefaultVersion is --default-tf-version.
	DefaultVersion string `json:"default_version,omitempty"`
	// TrustsPrograms is set if a push may keep even a plan that runs programs.
	TrustsPrograms bool `json:"trusts_programs,omitempty"`
	// Deployed changes with every apply in the repository, and every write to one of its states.
	Deployed string `json:"deployed,omitempty"`
	// Approved and Mergeable are used only for the environment variables of custom steps.
	Approved  bool `json:"approved,omitempty"`
	Mergeable bool `json:"mergeable,omitempty"`
}

type projectSpec struct {
	fsm.Project
	Workflow string `json:"workflow"`
	// Tool has a Version only if the config names one.
	Tool         fsm.Tool `json:"tool"`
	CustomPolicy bool     `json:"custom_policy,omitempty"`
	// ApplyRequirements are used only for a project that the pull request's config no longer has.
	ApplyRequirements []config.Requirement `json:"apply_requirements,omitempty"`
	Identity          config.Identity      `json:"identity,omitzero"`
	State             *stateUse            `json:"state,omitempty"`
	// MayKeep is set if a push may keep the project's plan.
	MayKeep bool `json:"may_keep,omitempty"`
	// DriftFound is the time of the last check, if that has found drift.
	DriftFound time.Time `json:"drift_found,omitzero"`
}

func (s *spec) add(p config.Project, mayKeep bool) {
	if s.Workflows == nil {
		s.Workflows = map[string]config.Workflow{}
	}
	s.Workflows[p.WorkflowName] = p.Workflow
	s.Projects = append(s.Projects, projectSpec{
		Project: p.Project, Workflow: p.WorkflowName, Tool: fsm.Tool{Distribution: p.Distribution, Version: p.Version},
		CustomPolicy: p.CustomPolicyCheck, ApplyRequirements: p.ApplyRequirements, Identity: p.Identity, MayKeep: mayKeep,
	})
}

func (s *spec) project(p fsm.Project) (projectSpec, error) {
	for _, candidate := range s.Projects {
		if candidate.Project == p {
			return candidate, nil
		}
	}
	return projectSpec{}, fmt.Errorf("the job's record lacks the project %s", p)
}

// specStore reads and writes specs. It caches recent ones, because all the runs of a
// job read the same spec.
type specStore struct {
	store *store.Store

	mu     sync.Mutex
	recent map[fsm.BlobID]*spec
}

const maxRecentSpecs = 16

func (c *specStore) put(ctx context.Context, s *spec) (fsm.BlobID, error) {
	s.Format = specFormat
	data, _ := json.Marshal(s) // plain data
	return c.store.Blobs().Put(ctx, bytes.NewReader(data))
}

// get returns a spec that the caller must not change.
func (c *specStore) get(ctx context.Context, id fsm.BlobID) (*spec, error) {
	c.mu.Lock()
	s := c.recent[id]
	c.mu.Unlock()
	if s != nil {
		return s, nil
	}
	content, err := c.store.Blobs().OpenVerified(ctx, id)
	if err != nil {
		return nil, fmt.Errorf("read the job's workflows: %w", err)
	}
	defer content.Close()
	s = &spec{}
	if err := json.NewDecoder(content).Decode(s); s.Format > specFormat {
		return nil, fmt.Errorf("the job's workflows were %w", fsm.ErrNewerFormat)
	} else if err != nil {
		return nil, fmt.Errorf("read the job's workflows: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recent == nil || len(c.recent) == maxRecentSpecs {
		c.recent = map[fsm.BlobID]*spec{}
	}
	c.recent[id] = s
	return s, nil
}
