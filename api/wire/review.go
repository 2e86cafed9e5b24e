package wire

// Changes is what a plan would do, with what it destroys first.
type Changes struct {
	Items []Change `json:"items"`
	// Omitted counts the changes that a very large plan has no room for.
	Omitted int `json:"omitted,omitempty"`
	// ValuesWithheld is set if only the attributes' names are given, because the log may not have their values.
	ValuesWithheld bool `json:"values_withheld,omitempty"`
}

// Change is what a plan would do to one resource, output or action.
type Change struct {
	// Dir is the root module's directory. A run of Terragrunt may have several.
	Dir     string `json:"dir"`
	Address string `json:"address"`
	// Action is "delete", "replace", "forget", "update", "create", "import", "move", "read" or "invoke".
	Action     string      `json:"action"`
	MovedFrom  string      `json:"moved_from,omitempty"`
	Deposed    string      `json:"deposed,omitempty"`
	Imported   bool        `json:"imported,omitempty"`
	Attributes []Attribute `json:"attributes,omitempty"`
	// Omitted counts the attributes that are left out.
	Omitted int `json:"omitted,omitempty"`
}

// Attribute is one value that changes.
type Attribute struct {
	// Path is such as `ingress[0].port`.
	Path string `json:"path"`
	// Before and After are JSON text, and empty for null. A long one is cut, with "…" in place of the rest.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Sensitive is set in place of both values, and Unknown in place of After.
	Sensitive         bool `json:"sensitive,omitempty"`
	Unknown           bool `json:"unknown,omitempty"`
	ForcesReplacement bool `json:"forces_replacement,omitempty"`
}

// Differences says how a plan differs from another.
type Differences struct {
	// Total counts the differences, and Items has the first 100, those that destroy first. It has none if either plan has no Changes.
	Total int          `json:"total"`
	Items []Difference `json:"items"`
}

// Difference is an address that two plans treat differently.
type Difference struct {
	Dir     string `json:"dir"`
	Address string `json:"address"`
	// Was and Is are the two plans' actions, and empty for a plan that leaves the address alone.
	// If they are equal, the values differ.
	Was string `json:"was"`
	Is  string `json:"is"`
}

// Review is a pull request's projects, in the order of their layers.
type Review struct {
	Projects []ReviewProject `json:"projects"`
}

// ReviewProject is a workspace with its last two plans.
type ReviewProject struct {
	Workspace Workspace `json:"workspace"`
	// Layer counts from 1. A project is applied after those that it depends on, which are in lower layers.
	Layer     int       `json:"layer"`
	DependsOn []Project `json:"depends_on,omitempty"`
	// Plan is the last plan that succeeded, which the workspace's state may say is outdated. Before is the one before it.
	Plan   *Run `json:"plan,omitempty"`
	Before *Run `json:"before,omitempty"`
	// BeforeApplied is set if an apply of Before has started, so that Plan begins from what that has changed.
	BeforeApplied bool `json:"before_applied,omitempty"`
	// Comparison is "same" or "different", or empty unless Atoll has read both plans.
	Comparison string `json:"comparison,omitempty"`
}
