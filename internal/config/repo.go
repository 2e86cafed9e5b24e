package config

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/atoll/atoll/fsm"
)

// Repo is a repository's config at one commit, under the server's rules. It is
// not safe for concurrent use.
type Repo struct {
	// File is the config that was read, or empty if there is none.
	File string

	Automerge, ParallelPlan, ParallelApply, AbortOnFailure bool
	// Warnings lists what was accepted but has no effect, and Advice what works
	// but may surprise.
	Warnings, Advice []string

	rules Rules
	tree  Tree
	file  repoFile
	projectIndex
	// roots and indexed are filled when first needed, by isDiscoverable and followsInputs.
	roots, indexed map[string]bool
	mustDiscover   bool
	// graph is made when it is first needed.
	graph *graph
}

// Project is a project with all of its settings. Its slices are shared, and must not be changed.
type Project struct {
	fsm.Project
	// Siblings are the other names that the config gives to the same dir and
	// workspace, on any branch. An unnamed sibling is "".
	Siblings []string
	// Why says why the project was selected.
	Why string
	// WorkflowName tells apart the workflows of one Repo.
	WorkflowName string
	Workflow     Workflow
	Placement    Placement
	Identity     Identity
	Distribution fsm.Distribution
	// Version is terraform_version as in "1.10.0", or empty.
	Version string

	PlanRequirements, ApplyRequirements, ImportRequirements []Requirement

	Locking   fsm.Locking
	Group     int
	DependsOn []fsm.Project

	// NamesBranch is set if its "branch" picks out some branches.
	NamesBranch bool

	Autoplan, DeleteBranch, PolicyCheck, CustomPolicyCheck, SilencePlan, SilenceApply bool
}

// Load reads the first of ConfigFiles that the tree has. It is fine to have
// none. An error in the file is returned with its line.
func (r Rules) Load(tree Tree) (*Repo, error) { return r.LoadChange(tree, nil, nil) }

// LoadChange is Load for a pull request. inBase are the ConfigFiles that its base
// branch has. A config that the pull request adds is not read in place of another:
// reviews that protect the file of the base branch would not cover it.
func (r Rules) LoadChange(tree Tree, changed, inBase []string) (*Repo, error) {
	var names, added []string
	for _, name := range r.ConfigFiles() {
		_, present := tree.leaf(name)
		switch isChanged, isInBase := slices.Contains(changed, name), slices.Contains(inBase, name); {
		case present && isChanged && !isInBase:
			added = append(added, name)
		case present, isInBase && !isChanged: // the second is on a branch that is older than the config
			names = append(names, name)
		}
	}
	names = append(names, added...)
	if len(names) == 0 {
		return r.newRepo(tree, repoFile{}), nil
	}
	repo := r.newRepo(tree, repoFile{})
	if _, present := tree.leaf(names[0]); present {
		data, err := tree.read(names[0])
		if err != nil {
			return nil, err
		}
		if repo, err = r.Parse(names[0], data, tree); err != nil {
			return nil, err
		}
	}
	for _, name := range names[1:] {
		if _, present := tree.leaf(name); present {
			repo.Warnings = append(repo.Warnings, diagnostic{File: name, Text: "has no effect, since " + names[0] + " is read instead"}.String())
		}
	}
	return repo, nil
}

// Parse is Load for a config that the caller has read.
func (r Rules) Parse(name string, data []byte, tree Tree) (*Repo, error) {
	root, err := ReadYAML(name, data)
	if err != nil {
		return nil, err
	}
	if isNull(root) {
		return nil, errorAt(name, 0, `the file is empty; it needs at least "version: 3"`)
	}
	d := &decoder{file: name}
	file := readRepoFile(d.top(root), r)
	if err := d.err(); err != nil {
		return nil, err
	}
	repo := r.newRepo(tree, file)
	repo.projectIndex = newProjectIndex(file.projectEntries, tree, r.branch)
	if err := d.err(); err != nil {
		return nil, err
	}
	repo.File, repo.Warnings, repo.Advice = name, d.warnings.sorted().lines(), d.advice.sorted().lines()
	return repo, nil
}

func (r Rules) newRepo(tree Tree, file repoFile) *Repo {
	flags := r.server.defaults
	return &Repo{
		Automerge:      orValue(file.automerge, flags.Automerge),
		ParallelPlan:   orValue(file.parallelPlan, !flags.SerialPlan),
		ParallelApply:  orValue(file.parallelApply, flags.ParallelApply),
		AbortOnFailure: file.abortOnFailure,
		rules:          r,
		tree:           tree,
		file:           file,
	}
}

// Projects returns the projects that the config lists, in its order and with its globs expanded.
func (r *Repo) Projects() []Project {
	projects := make([]Project, len(r.listedProjects))
	for i, m := range r.listedProjects {
		projects[i] = r.listed(m, "")
	}
	return projects
}

// HasGlobs reports whether the list of projects depends on the files in the tree.
func (r *Repo) HasGlobs() bool {
	return slices.ContainsFunc(r.file.projectEntries, func(l *projectEntry) bool { return isGlob(l.Dir) })
}

// Lookup returns the settings of a project that was selected earlier. A project
// that has no name and is not listed gets the server's settings.
func (r *Repo) Lookup(p fsm.Project) (Project, error) {
	if m, ok := r.find(p); ok {
		return r.listed(m, ""), nil
	}
	if p.Name != "" {
		return Project{}, commandErrorf("The config no longer lists a project %s in the directory %s and the workspace %s.", quote(p.Name), quote(p.Dir), quote(p.Workspace))
	}
	if others := r.byLocation[locationOf(p)]; len(others) > 0 {
		return Project{}, commandErrorf("The project in the directory %s and the workspace %s is now named %s.", quote(p.Dir), quote(p.Workspace), quote(others[0].id.Name))
	}
	return r.buildProject(p, ""), nil
}

func (r *Repo) listed(m listedProject, why string) Project {
	p := r.buildProject(m.id, why, r.file.settings, m.settings)
	p.Siblings = without(r.names[locationOf(m.id)], m.id.Name)
	p.Distribution = cmp.Or(m.distribution, p.Distribution)
	p.Autoplan, p.NamesBranch = m.autoplan, isSelective(m.branch)
	p.Version, p.Group, p.DependsOn = m.version, m.group, r.dependencies[m.projectEntry]
	if name := m.settings.Workflow; name != nil {
		if own, ok := r.file.workflows[*name]; ok {
			p.Workflow, p.WorkflowName, p.Identity = own, r.ownWorkflowName(*name), r.rules.Identity()
		}
	}
	return p
}

// buildProject applies levels of settings on top of the server's. Later levels
// win. A project that is not listed has no levels.
func (r *Repo) buildProject(id fsm.Project, why string, levels ...settings) Project {
	server, s := r.rules.server, r.rules.merged.Settings
	locking := s.locking(fsm.LockOnPlan)
	for _, level := range levels {
		s, locking = level.withDefaults(s), level.locking(locking)
	}
	if server.defaults.NoLocking {
		locking = fsm.LockNever
	}
	workflow := orValue(s.Workflow, defaultWorkflowName)
	return Project{
		Project:            id,
		Why:                why,
		WorkflowName:       workflow,
		Workflow:           server.workflows[workflow],
		Placement:          r.rules.Placement().plus(server.placements[workflow]),
		Identity:           r.rules.identityWith(workflow),
		Distribution:       server.defaults.Distribution,
		PlanRequirements:   s.PlanRequirements,
		ApplyRequirements:  s.ApplyRequirements,
		ImportRequirements: s.ImportRequirements,
		Locking:            locking,
		Autoplan:           true,
		DeleteBranch:       orValue(s.DeleteBranch, false),
		PolicyCheck:        server.defaults.PolicyChecks && orValue(s.PolicyCheck, true),
		CustomPolicyCheck:  orValue(s.CustomPolicyCheck, false),
		SilencePlan:        slices.Contains(s.Silence, fsm.VerbPlan),
		SilenceApply:       slices.Contains(s.Silence, fsm.VerbApply),
	}
}

// ownWorkflowName returns a name for a repository's workflow that differs from
// that of any server workflow. Other projects may still use the server's
// workflow of the same name by default.
func (r *Repo) ownWorkflowName(name string) string {
	if _, clash := r.rules.server.workflows[name]; !clash {
		return name
	}
	for unique := "repo:" + strconv.Quote(name); ; unique += "'" {
		_, theirs := r.rules.server.workflows[unique]
		if _, ours := r.file.workflows[unique]; !theirs && !ours {
			return unique
		}
	}
}
