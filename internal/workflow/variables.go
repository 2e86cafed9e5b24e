package workflow

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/providers"
)

// Facts are the details of the job that steps get as environment variables.
type Facts struct {
	Pull  fsm.PullID    `json:"pull"`
	State fsm.PullState `json:"state"`
	// HeadRepo is a full name. Empty means the base repository.
	HeadRepo string   `json:"head_repo,omitempty"`
	User     string   `json:"user,omitempty"`
	Verb     fsm.Verb `json:"verb,omitempty"`
	// ProjectName is the value of -p, for hooks.
	ProjectName string `json:"project_name,omitempty"`
	// Args are the words after --.
	Args []string `json:"args,omitempty"`
	// Operands are import's address and id, or state rm's addresses.
	Operands  []string `json:"operands,omitempty"`
	Approved  bool     `json:"approved,omitempty"`
	Mergeable bool     `json:"mergeable,omitempty"`
	// HasErrors is for post-workflow hooks.
	HasErrors bool `json:"has_errors,omitempty"`
}

// environment is a list of NAME=value in which a name's last value counts.
type environment []string

func (e environment) get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// expand replaces $X and ${X} in each word.
func (e environment) expand(words []string) []string {
	expanded := make([]string, len(words))
	for i, word := range words {
		expanded[i] = os.Expand(word, e.get)
	}
	return expanded
}

func splitRepo(full string) (owner, name string) {
	slash := strings.LastIndexByte(full, '/')
	return full[:max(slash, 0)], full[slash+1:]
}

// variables returns the variables that steps, hooks and team authorisation
// share.
func (f Facts) variables() environment {
	baseOwner, baseName := splitRepo(f.Pull.Repo.Name)
	headOwner, headName := splitRepo(cmp.Or(f.HeadRepo, f.Pull.Repo.Name))
	return environment{
		"BASE_REPO_OWNER=" + baseOwner, "BASE_REPO_NAME=" + baseName,
		"HEAD_REPO_OWNER=" + headOwner, "HEAD_REPO_NAME=" + headName,
		"BASE_BRANCH_NAME=" + f.State.BaseBranch, "HEAD_BRANCH_NAME=" + f.State.HeadBranch,
		"HEAD_COMMIT=" + string(f.State.Head),
		"PULL_NUM=" + strconv.FormatInt(max(f.Pull.Number, 0), 10), "PULL_URL=" + f.State.URL, "PULL_AUTHOR=" + f.State.Author,
		"USER_NAME=" + f.User, "COMMENT_ARGS=" + f.commentArgs(), "PROJECT_NAME=" + f.ProjectName,
	}
}

// commentArgs puts a backslash before every character, and commas between words.
func (f Facts) commentArgs() string {
	var b strings.Builder
	for i, word := range slices.Concat(f.Args, f.Operands) {
		if i > 0 {
			b.WriteByte(',')
		}
		for _, r := range word {
			b.WriteByte('\\')
			b.WriteRune(r)
		}
	}
	return b.String()
}

// inherited is what every program of the stage gets.
func (s Stage) inherited() environment {
	env := environment(slices.Concat(os.Environ(), s.Env, []string{"PWD=" + s.dir()}))
	// Parallel inits corrupt a plugin cache that they share.
	env = slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, providers.CacheVariable+"=") })
	if s.BinDir != "" {
		// An empty entry would stand for the pull request's own directory.
		env = append(env, "PATH="+strings.TrimPrefix(env.get("PATH")+":"+s.BinDir, ":"))
	}
	return env
}

// builtInEnv returns the environment of built-in steps. The operator's values
// override Atoll's.
func (x *execution) builtInEnv() environment {
	return slices.Concat(environment{
		"TF_IN_AUTOMATION=true", "CHECKPOINT_DISABLE=1",
		"WORKSPACE=" + x.Project.Workspace, "DIR=" + x.dir(), "ATLANTIS_TERRAFORM_VERSION=" + x.Binary.Tool.Version,
	}, x.inherited(), x.assigned)
}

// customEnv is for run, env and multienv steps.
func (x *execution) customEnv() environment {
	return slices.Concat(x.inherited(), x.Facts.variables(), environment{
		"PROJECT_NAME=" + x.Project.Name, "DIR=" + x.dir(), "REPO_REL_DIR=" + x.Project.Dir, "WORKSPACE=" + x.Project.Workspace,
		"PLANFILE=" + x.planFile(), "SHOWFILE=" + x.showFile(), "POLICYCHECKFILE=" + x.policyFile(),
		"ATLANTIS_TERRAFORM_VERSION=" + x.Binary.Tool.Version,
		"ATLANTIS_TERRAFORM_DISTRIBUTION=" + programs[x.Binary.Tool.Distribution],
		"ATLANTIS_PR_APPROVED=" + strconv.FormatBool(x.Facts.Approved),
		"ATLANTIS_PR_MERGEABLE=" + strconv.FormatBool(x.Facts.Mergeable),
	}, x.assigned)
}

func (s Stage) hookEnv(statusFile string) environment {
	env := slices.Concat(s.inherited(), s.Facts.variables(), environment{
		"DIR=" + s.dir(), "COMMAND_NAME=" + string(s.Facts.Verb), "OUTPUT_STATUS_FILE=" + statusFile,
	})
	if s.Kind == fsm.RunPostHooks {
		env = append(env, "COMMAND_HAS_ERRORS="+strconv.FormatBool(s.Facts.HasErrors))
	}
	return env
}

// commands returns the text of some steps, with the variables that are known at their start.
func (x *execution) commands(steps []config.Step) (lines []string) {
	env := x.customEnv()
	for _, step := range steps {
		texts := env.expand(append([]string{step.Command.Line, step.Value}, step.ExtraArgs...))
		if lines = append(lines, texts...); step.Kind == config.StepEnv {
			env = append(env, step.Name+"="+texts[1])
		}
	}
	return lines
}
