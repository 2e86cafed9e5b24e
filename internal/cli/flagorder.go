package cli

import (
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// flagWord matches a flag. "-" and negative numbers are arguments.
var flagWord = regexp.MustCompile(`^-\D`)

// wordsFlag is a flag that takes every word up to the next flag.
type wordsFlag struct{ repeatedFlag }

// flagsFirst moves a command's flags before its arguments, because the library stops
// reading flags at the first argument.
func flagsFirst(app *cli.App, args []string) []string {
	command, depth := &cli.Command{Subcommands: app.Commands}, 1
	for ; depth < len(args) && command.Command(args[depth]) != nil; depth++ {
		command = command.Command(args[depth])
	}
	if len(command.Subcommands) > 0 || args[len(args)-1] == "--generate-bash-completion" {
		return args
	}
	flags, arguments := splitWords(command, args[depth:])
	if len(arguments) == 0 {
		return slices.Concat(args[:depth], flags)
	}
	return slices.Concat(args[:depth], flags, []string{"--"}, arguments)
}

// splitWords separates a command's flags, with their values, from its arguments.
func splitWords(command *cli.Command, words []string) (flags, arguments []string) {
	passesOn := strings.HasSuffix(command.ArgsUsage, moreArguments)
	for i := 0; i < len(words); i++ {
		word := words[i]
		name, _, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		switch flag := findFlag(command, name); {
		case passesOn && len(arguments) > 0 && (word == "--" || !flagWord.MatchString(word)):
			return flags, append(arguments, words[i:]...)
		case word == "--":
			return flags, append(arguments, words[i+1:]...)
		case !flagWord.MatchString(word):
			arguments = append(arguments, word)
		case slices.Contains(cli.HelpFlag.Names(), name):
			return []string{word}, nil // the library would take an argument for a help topic
		case takesWords(flag):
			if !hasValue {
				word += "=" // so that it counts as set, even if no word follows
			}
			for flags = append(flags, word); i+1 < len(words) && !flagWord.MatchString(words[i+1]); i++ {
				flags = append(flags, "--"+name+"="+words[i+1])
			}
		case hasValue || !takesValue(flag):
			flags = append(flags, word)
		case i+1 == len(words):
			return append(flags, word), nil // the library reports that its value is missing
		default:
			i++
			flags = append(flags, word, words[i])
		}
	}
	return flags, arguments
}

// findFlag returns nil if the command has no such flag.
func findFlag(command *cli.Command, name string) cli.Flag {
	for _, f := range command.Flags {
		if slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}

func takesValue(flag cli.Flag) bool {
	f, ok := flag.(cli.DocGenerationFlag)
	return ok && f.TakesValue()
}

func takesWords(flag cli.Flag) bool {
	f, ok := flag.(*cli.GenericFlag)
	if ok {
		_, ok = f.Value.(*wordsFlag)
	}
	return ok
}
