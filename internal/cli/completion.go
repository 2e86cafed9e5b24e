package cli

import (
	"io"

	"github.com/urfave/cli/v2"
)

// The scripts for bash and zsh get their completions from the program itself. They
// complete nothing after --, because the CLI library would run the command instead.
const (
	bashCompletion = `_atoll() {
  local word=${COMP_WORDS[COMP_CWORD]} before=("${COMP_WORDS[@]:0:COMP_CWORD}")
  [[ " ${before[*]} " == *" -- "* ]] && return
  [[ $word == -* ]] && before+=("${word/%--/-}")
  mapfile -t COMPREPLY < <(compgen -W "$(SHELL=bash "${before[@]}" --generate-bash-completion 2>/dev/null)" -- "$word")
}
complete -o default -F _atoll atoll
`
	zshCompletion = `#compdef atoll
_atoll() {
  local -a before=("${(@)words[1,CURRENT-1]}")
  (( ${before[(Ie)--]} )) && { _files; return }
  [[ $PREFIX == -* ]] && before+=("${PREFIX/%--/-}")
  compadd -- ${(f)"$(SHELL=bash $before --generate-bash-completion 2>/dev/null)"} || _files
}
compdef _atoll atoll
`
)

func completionCommand() *cli.Command {
	return withExamples(&cli.Command{Name: "completion", ArgsUsage: "SHELL", Usage: "print the completion script for bash, zsh or fish", Action: func(c *cli.Context) (err error) {
		var script string
		switch c.Args().First() {
		case "bash":
			script = bashCompletion
		case "zsh":
			script = zshCompletion
		case "fish":
			script, err = c.App.ToFishCompletion()
		default:
			err = usagef("there is completion for bash, zsh and fish, but not for %q", c.Args().First())
		}
		if err == nil {
			_, err = io.WriteString(c.App.Writer, script)
		}
		return err
	}}, "source <(atoll completion bash)")
}
