package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// denial matches the ways in which shells, Go, git and Python name a path that was refused.
var denial = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|[\s"'‘])(/[^\s"'’:]{1,300})["'’]?: (?:connect: )?permission denied|permission denied: ['"](/[^\s"']{1,300})`)
})

// Explain looks in a failed run's output for a path that the policy has refused, and says
// how to allow it. It returns "" if there is none.
func (p Policy) Explain(output string) string {
	if p == nil {
		return ""
	}
	// Terraform wraps its errors, and draws a line beside them.
	output = strings.Join(strings.Fields(strings.ReplaceAll(output, "│", " ")), " ")
	for _, match := range denial().FindAllStringSubmatch(output, 20) {
		path := cmp.Or(match[1], match[2])
		switch resolved := resolve(path); {
		case isSocket(resolved):
			if p.at(resolved) < Connect {
				return fmt.Sprintf("The sandbox does not let runs connect to %s. An operator can allow a socket with --sandbox-write.", path)
			}
		case p.at(resolved) == None:
			return fmt.Sprintf("The sandbox hides %s from runs. An operator can allow a path with --sandbox-read or --sandbox-write.", path)
		case p.at(resolved) < Write:
			return fmt.Sprintf("The sandbox does not let runs write %s. An operator can allow a path with --sandbox-write.", path)
		case p[resolved] != Write && p.throughout(filepath.Dir(resolved)) < Write:
			return fmt.Sprintf("The sandbox does not let runs create %s, because Atoll keeps files of its own below that directory. "+
				"Use $TMPDIR, or a directory that an operator has allowed with --sandbox-write.", path)
		}
	}
	return ""
}

func isSocket(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == fs.ModeSocket
}
