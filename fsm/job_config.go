package fsm

// JobConfig is a job's configuration. The discovery run reads it from the config
// files once, so a later change of a node's settings does not affect the job.
type JobConfig struct {
	Inputs Inputs `json:"inputs,omitzero"`
	// Pinned keeps the job on the node of its discovery run, because hooks
	// may pass files outside the checkout.
	Pinned bool `json:"pinned,omitempty"`
	// PostHooks are the descriptions of the post hooks that are to run.
	PostHooks []string `json:"post_hooks,omitempty"`
	// Parallel is the most runs at once, or 0 for any number.
	Parallel int `json:"parallel,omitempty"`
	// AbortOnFailure drops the later groups once a project has failed.
	AbortOnFailure bool `json:"abort_on_failure,omitempty"`
	// Policies is set if the server checks policies at all, even if none applies to these projects.
	Policies bool `json:"policies,omitempty"`
	// Notify is set if the end of each apply is to be announced.
	Notify    bool       `json:"notify,omitempty"`
	Automerge *Automerge `json:"automerge,omitempty"`
	// Later are the projects that an apply leaves to a later job, because they depend on its own.
	Later []Project `json:"later,omitempty" format:"2"`
}

// Inputs are what a job's runs need besides the pull request's head.
type Inputs struct {
	// Spec has the workflows and all else that only runners read.
	Spec BlobID `json:"spec,omitempty"`
	// Hooks has the files that pre hooks left in the checkout.
	Hooks Bundle `json:"hooks,omitzero"`
	// Merge is checked out in place of the head, if there is one.
	Merge Merge `json:"merge,omitzero"`
	// Commit is checked out in place of the head to destroy a project whose files the head has deleted.
	Commit Commit `json:"commit,omitempty" format:"2"`
}

func (i Inputs) blobs() []BlobID { return append(i.Hooks.Blobs(), i.Spec, i.Merge.Pack) }

// Merge is a commit that joins a pull request's head to its base.
type Merge struct {
	Commit Commit `json:"commit"`
	Base   Commit `json:"base"`
	// Pack has the git objects that neither parent has.
	Pack BlobID `json:"pack"`
}

// ProjectSettings are what the configs say of a project, as far as the state machine acts on it.
type ProjectSettings struct {
	// Siblings are the other names that the pull request's config gives to
	// the same dir and workspace.
	Siblings []string `json:"siblings,omitempty"`
	Locking  Locking  `json:"locking,omitempty"`
	// Group and then Depth order a job's runs: a run waits for every run with a lower group,
	// or with the same group and a lower depth.
	Group     int       `json:"group,omitempty"`
	Depth     int       `json:"depth,omitempty"`
	DependsOn []Project `json:"depends_on,omitempty"`
	// Dependents is set on an apply that changes outputs. It has the projects that name this one as a dependency.
	Dependents []Project `json:"dependents,omitempty" format:"2"`
	// Labels are those that a node needs, and Limits the sizes of the named
	// limits that the run counts against.
	Labels Labels         `json:"labels,omitempty"`
	Limits map[string]int `json:"limits,omitempty"`
	// HasPolicies is set if policies apply.
	HasPolicies bool `json:"checked,omitempty"`
	// ApplyNeeds is set on a plan, to the requirements of its apply that only the forge can judge. It is for display.
	ApplyNeeds []string `json:"apply_needs,omitempty" format:"2"`
	// Silent keeps the result out of the comment.
	Silent bool `json:"silent,omitempty"`
	// Stale is set if merging the base branch would change the project's inputs,
	// so that even a plan without changes says nothing of the merged result.
	Stale bool `json:"stale,omitempty" format:"2"`
}
