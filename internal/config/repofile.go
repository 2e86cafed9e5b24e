package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/atoll/atoll/fsm"
)

const maxProjects = 20_000

var defaultWhenModified, _ = compilePatterns([]string{"**/*.tf*", "**/*.tofu", "**/*.tofu.json", "**/terragrunt.hcl", "**/.terraform.lock.hcl"})

// repoFile is a repository's config as written, without what the server
// forbids.
type repoFile struct {
	automerge, parallelPlan, parallelApply *bool
	abortOnFailure                         bool
	autodiscover                           autodiscover
	regexPrefixes                          []string
	settings                               settings
	workflows                              map[string]Workflow
	projectEntries                         []*projectEntry
}

// projectEntry is an item of "projects". Its Dir may be a glob.
type projectEntry struct {
	fsm.Project
	at           value
	branch       *regexp.Regexp
	version      string
	distribution fsm.Distribution
	autoplan     bool
	// whenModified is nil unless the entry sets it.
	whenModified []pattern
	group        int
	dependsOn    []value
	settings     settings
}

// onBranch reports whether the entry applies to branch. Every entry applies if
// branch is empty.
func (l *projectEntry) onBranch(branch string) bool {
	return branch == "" || l.branch == nil || l.branch.MatchString(branch)
}

// repoReader reads one repoFile under the server's rules.
type repoReader struct {
	repoFile
	rules Rules
	tails tails
	// branches caches by text, since most projects repeat a few.
	branches map[string]*regexp.Regexp
}

func readRepoFile(v value, rules Rules) repoFile {
	r := repoReader{rules: rules, tails: tails{}, branches: map[string]*regexp.Regexp{}}
	var version string
	var projects, workflows value
	known := fields{
		"version": func(v value) {
			if version = strings.TrimSuffix(v.text(), ".0"); version != "2" && version != "3" {
				v.failf(`unknown version %s; write "version: 3"`, quote(version))
			}
		},
		"projects":                      keep(&projects),
		"workflows":                     keep(&workflows),
		"automerge":                     toOptional(&r.automerge, value.boolean),
		"parallel_plan":                 toOptional(&r.parallelPlan, value.boolean),
		"parallel_apply":                toOptional(&r.parallelApply, value.boolean),
		"abort_on_execution_order_fail": to(&r.abortOnFailure, value.boolean),
		"allowed_regexp_prefixes":       to(&r.regexPrefixes, value.texts),
		"autodiscover":                  to(&r.autodiscover, readAutodiscover),
		"emoji_reaction":                func(v value) { v.warnf("has no effect; the server's --emoji-reaction decides") },
		"policies":                      func(v value) { v.warnf("has no effect; policies belong in the server's config") },
	}
	allowed, ignored := r.settings.fields(), new(settings).fields()
	for _, key := range []string{"delete_source_branch_on_merge", "repo_locks", "silence_pr_comments"} {
		if known[key] = allowed[key]; !rules.allows(key) {
			known[key] = func(v value) {
				ignored[key](v)
				v.warnf("has no effect, since "+notOverridable, key)
			}
		}
	}
	v.object(known, "version")
	if workflows.given() {
		r.workflows = readWorkflows(workflows, version == "2", nil)
		if len(r.workflows) > 0 && !orValue(rules.merged.AllowCustomWorkflows, false) {
			workflows.failf(`the server does not let this repository define workflows; its config needs "allow_custom_workflows: true"`)
		}
	}
	if projects.given() {
		if len(projects.node.Content) > maxProjects {
			projects.failf("there are more projects than the limit of %d", maxProjects)
			return r.repoFile
		}
		r.projectEntries = listOf(r.readProjectEntry)(projects)
	}
	return r.repoFile
}

const notOverridable = "the server's allowed_overrides for this repository lacks %q"

func (r *repoReader) readProjectEntry(v value) *projectEntry {
	l := &projectEntry{at: v, autoplan: true}
	l.Workspace = fsm.DefaultWorkspace
	known := fields{
		"dir":                    to(&l.Dir, readDir),
		"name":                   to(&l.Name, readName),
		"workspace":              to(&l.Workspace, readWorkspace),
		"branch":                 to(&l.branch, r.readBranch),
		"terraform_version":      to(&l.version, value.version),
		"terraform_distribution": to(&l.distribution, readDistribution),
		"execution_order_group":  to(&l.group, value.integer),
		"depends_on":             to(&l.dependsOn, listOf(func(v value) value { v.text(); return v })),
		"autoplan": func(v value) {
			v.object(fields{"enabled": to(&l.autoplan, value.boolean), "when_modified": to(&l.whenModified, listOf(r.readPattern))})
		},
	}
	overrides := map[string]value{}
	for key, read := range l.settings.fields() {
		known[key] = func(v value) {
			overrides[key] = v
			read(v)
		}
	}
	v.object(known, "dir")
	if l.onBranch(r.rules.branch) {
		r.checkOverrides(l, overrides)
	}
	return l
}

func (r *repoReader) checkOverrides(l *projectEntry, overrides map[string]value) {
	for _, key := range overridable {
		switch v := overrides[key]; {
		case !v.given():
		case r.rules.allows(key):
			if key == "workflow" {
				r.checkWorkflow(v, *l.settings.Workflow)
			}
		case key == "policy_check":
			l.settings.PolicyCheck = nil
			v.warnf("has no effect, since "+notOverridable, key)
		default:
			v.failf("not allowed, since "+notOverridable+"; remove the key, or ask the operator", key)
		}
	}
}

func (r *repoReader) checkWorkflow(v value, name string) {
	server, allowed := r.rules.server, r.rules.merged.AllowedWorkflows
	if _, own := r.workflows[name]; own || server.anyWorkflow || name == "" {
		return
	}
	choices := func() []string {
		if len(allowed) == 0 {
			allowed = slices.Sorted(maps.Keys(server.workflows))
		}
		return slices.Concat(slices.Sorted(maps.Keys(r.workflows)), allowed)
	}
	if _, defined := server.workflows[name]; !defined {
		v.failf("no workflow %s is defined here or on the server; %s", quote(name), suggest(name, choices()))
	} else if len(allowed) > 0 && !slices.Contains(allowed, name) {
		v.failf("the server's allowed_workflows for this repository lacks %s; use one of %s", quote(name), quoteAll(choices()))
	} else if _, has := server.identities[name]; has && !r.rules.grants(name) {
		v.failf("the workflow %s has an identity, so the server's allowed_workflows for this repository must list it", quote(name))
	}
}

var readDistribution = oneOf(fsm.Terraform, fsm.OpenTofu)

func (r *repoReader) readBranch(v value) *regexp.Regexp {
	text := v.node.Value
	if r.branches[text] == nil {
		r.branches[text] = v.slashRegex()
	}
	return r.branches[text]
}

func (r *repoReader) readPattern(v value) pattern {
	p, err := r.tails.compile(v.text())
	if err != nil {
		v.failf("%v", err)
	}
	return p
}

// maxName bounds a project's dir, name and workspace, which become keys and file names.
const maxName = 4096

func readDir(v value) string {
	dir := v.nonBlank()
	switch {
	case len(dir) > maxName:
		v.failf("the directory is longer than the limit of %d bytes", maxName)
	case slices.Contains(strings.Split(dir, "/"), ".."):
		v.failf(`%s may not hold ".."; give the path from the root of the repository`, quote(dir))
	case strings.ContainsFunc(dir, unicode.IsControl):
		v.failf("%s holds a control character", quote(dir))
	case isGlob(dir):
		if err := checkGlob(cleanDir(dir)); err != nil {
			v.failf("%s is not a glob: %v", quote(dir), err)
		}
	case strings.Contains(dir, `\`):
		v.warnf("a backslash does not separate directories; did you mean %s?", quote(strings.ReplaceAll(dir, `\`, "/")))
	}
	return cleanDir(dir)
}

func readName(v value) string {
	name := v.nonBlank()
	sanitized := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) || strings.ContainsRune("-_.~/", r) {
			return r
		}
		return '-'
	}, name)
	if len(name) > maxName {
		v.failf("the name is longer than the limit of %d bytes", maxName)
	} else if sanitized != name {
		v.failf(`a name has only letters, digits and "-_.~/"; did you mean %s?`, quote(sanitized))
	}
	return name
}

func readWorkspace(v value) string {
	name := cmp.Or(v.text(), fsm.DefaultWorkspace)
	if !isWorkspace(name) {
		v.failf(`%s is not a valid workspace name: it may not be ".", start with "-" or "~", or hold "/", "\", "..", "$" or blanks`, quote(name))
	}
	return name
}

func isWorkspace(name string) bool {
	forbidden := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) || strings.ContainsRune(`/\$`, r) }
	return name != "" && name != "." && name[0] != '-' && name[0] != '~' && len(name) <= maxName &&
		!strings.Contains(name, "..") && !strings.ContainsFunc(name, forbidden)
}
