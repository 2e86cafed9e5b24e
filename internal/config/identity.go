package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Identity says which cloud roles a project's runs assume. Only the server's
// config can set it. It is stored with jobs, so its JSON is a stored format.
type Identity struct {
	// Audience is that of the run's own token. Each cloud gets another token.
	Audience string `json:"audience,omitempty"`
	AWS      Roles  `json:"aws,omitzero"`
	GCP      GCP    `json:"gcp,omitzero"`
	Azure    Azure  `json:"azure,omitzero"`
}

// Roles are what a cloud calls the identities of the two stages.
type Roles struct {
	Plan  string `json:"plan"`
	Apply string `json:"apply"`
}

// GCP has service accounts for roles.
type GCP struct {
	Roles
	// Provider is a workload identity provider's name, from "projects/" on.
	Provider string `json:"provider"`
}

// Azure has client ids for roles.
type Azure struct {
	Roles
	Tenant       string `json:"tenant"`
	Subscription string `json:"subscription,omitempty"`
	// PerRepository leaves the project out of the subject, because Entra has no wildcards.
	PerRepository bool `json:"per_repository,omitempty"`
}

func (r *Roles) fields(read func(value) string) fields {
	return fields{"plan": to(&r.Plan, read), "apply": to(&r.Apply, read)}
}

// shaped returns a reader of text that must match an expression.
func shaped(expression, example string) func(value) string {
	return func(v value) string {
		text, ok := v.scalar()
		if ok && !regexp.MustCompile(expression).MatchString(text) {
			v.failf("expected %s, not %s", example, quote(text))
		}
		return text
	}
}

func readIdentity(v value) (id Identity) {
	v.object(fields{
		"audience": to(&id.Audience, value.nonBlank),
		"aws": func(v value) {
			v.object(id.AWS.fields(shaped(`^arn:[\w-]+:iam::\d+:role/\S+$`, "a role such as arn:aws:iam::123456789012:role/plan")), "plan", "apply")
		},
		"gcp": func(v value) {
			known := id.GCP.fields(shaped(`^[\w.-]+@[\w.-]+$`, "a service account such as plan@acme.iam.gserviceaccount.com"))
			known["provider"] = to(&id.GCP.Provider, shaped(`^(//iam\.googleapis\.com/)?projects/\d+/locations/[\w-]+/workloadIdentityPools/[\w-]+/providers/[\w-]+$`,
				"projects/NUMBER/locations/global/workloadIdentityPools/POOL/providers/PROVIDER"))
			v.object(known, "provider", "plan", "apply")
			id.GCP.Provider = strings.TrimPrefix(id.GCP.Provider, "//iam.googleapis.com/")
		},
		"azure": func(v value) {
			known := id.Azure.fields(value.nonBlank)
			known["tenant"], known["subscription"] = to(&id.Azure.Tenant, value.nonBlank), to(&id.Azure.Subscription, value.nonBlank)
			known["subject"] = func(v value) { id.Azure.PerRepository = oneOf("project", "repository")(v) == "repository" }
			v.object(known, "tenant", "plan", "apply")
		},
	})
	return id
}

// Identity returns the repository's identity, which hooks get. A project's workflow may replace parts of it.
func (r Rules) Identity() Identity { return orValue(r.merged.Identity, Identity{}) }

// identityWith returns the identity of a project that has one of the server's workflows.
func (r Rules) identityWith(workflow string) Identity {
	base, own := r.Identity(), r.server.identities[workflow]
	if !r.grants(workflow) {
		return base
	}
	return Identity{cmp.Or(own.Audience, base.Audience), cmp.Or(own.AWS, base.AWS), cmp.Or(own.GCP, base.GCP), cmp.Or(own.Azure, base.Azure)}
}

// grants reports whether the operator has named a workflow for this repository. It
// is not enough that the repository may choose any workflow, or it could choose any role.
func (r Rules) grants(workflow string) bool {
	return workflow == orValue(r.merged.Settings.Workflow, defaultWorkflowName) || slices.Contains(r.merged.AllowedWorkflows, workflow)
}

// UsesIdentity reports whether any repository or workflow has an identity.
func (s *Server) UsesIdentity() bool {
	return len(s.identities) > 0 || slices.ContainsFunc(s.entries, func(e entry) bool { return orValue(e.Identity, Identity{}) != Identity{} })
}
