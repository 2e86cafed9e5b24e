package terraform

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Variable is a -var or a -var-file of a plan.
type Variable struct {
	// Assignment is NAME=VALUE.
	Assignment string `json:"assignment,omitempty"`
	// File is the path of a file of variables. Its content is kept too, because
	// a step may delete or rewrite it. Content is nil if the file was a pipe.
	File    string `json:"file,omitempty"`
	Content []byte `json:"content"`
}

// variablesIn returns the variables among flags.
func (c *call) variablesIn(flags []flag) (variables []Variable) {
	for _, f := range flags {
		switch f.name {
		case "var":
			variables = append(variables, Variable{Assignment: f.value})
		case "var-file":
			v := Variable{File: c.path(f.value)}
			if isFile(v.File) {
				v.Content, _ = os.ReadFile(v.File)
			}
			variables = append(variables, v)
		}
	}
	return variables
}

// flagsFor returns the flags that set the variables again. It leaves out the
// files whose content is not known.
func (r Run) flagsFor(variables []Variable) (flags []string, _ error) {
	for _, v := range variables {
		if v.File == "" {
			flags = append(flags, "-var="+v.Assignment)
			continue
		} else if v.Content == nil {
			continue
		}
		// The end of the name tells Terraform whether the file is JSON.
		f, err := os.CreateTemp(r.Scratch, "*-"+strings.ReplaceAll(filepath.Base(v.File), "*", ""))
		if err != nil {
			return nil, err
		}
		_, err = f.Write(v.Content)
		if closeErr := f.Close(); err != nil || closeErr != nil {
			return nil, fmt.Errorf("cannot copy %s", v.File)
		}
		flags = append(flags, "-var-file="+f.Name())
	}
	return flags, nil
}

// earlyFlags returns the flags for the variables if every command needs them.
func (r Run) earlyFlags(c *call, variables []Variable) ([]string, error) {
	if len(variables) == 0 || !c.needs().early {
		return nil, nil
	}
	return r.flagsFor(variables)
}

// AddVariables gives a command other than plan and apply the variables that
// OpenTofu needs to read the state, such as a passphrase. In an apply they are
// the plan's. Otherwise they are those among planArgs.
func (r Run) AddVariables(cmd *exec.Cmd, planArgs []string) error {
	c := parse(cmd)
	flags, _ := parseArgs(planArgs)
	variables := c.variablesIn(flags)
	if plan, ok := r.onlyPlanIn(c.dir); ok {
		variables = plan.Variables
		r.addInputs(c, plan)
	}
	added, err := r.earlyFlags(c, variables)
	if c.command() == "state" || c.command() == "workspace" {
		c.at++ // these have subcommands
	}
	c.addFlags(added...)
	return err
}

// inputsIn returns the entries of an environment that an apply must share with
// its plan. Credentials are not among them: each stage gets its own.
func inputsIn(env []string) (inputs []string) {
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if (strings.HasPrefix(name, "TF_VAR_") || name == "TF_ENCRYPTION" || name == "TF_DATA_DIR") && getenv(env, name) == value {
			inputs = append(inputs, entry)
		}
	}
	return inputs
}

// ownInputs returns the inputs that the workflow, and not the server, gave a call.
func (r Run) ownInputs(c *call) []string {
	return slices.DeleteFunc(inputsIn(c.cmd.Env), func(entry string) bool { return slices.Contains(r.Inherited, hashText(entry)) })
}

// addInputs gives a call its plan's inputs, except those that the apply stage
// has set itself, such as a fresh token.
func (r Run) addInputs(c *call, plan Plan) {
	c.cmd.Env = slices.Concat(c.cmd.Env, plan.Inputs, r.ownInputs(c))
}
