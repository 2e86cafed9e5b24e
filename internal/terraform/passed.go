package terraform

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A workflow's scripts may pass a file from the plan to the apply through /tmp, where other
// runs write too, and which other nodes lack. Atoll finds such a file by its path being
// in the text of both stages, and keeps it with the plan.

// passedFile is in Run.Kept.
const passedFile = "passed.json"

var (
	tempPath = regexp.MustCompile(`(/var)?/tmp/[\pL\pN_./+@%-]+`)
	// writtenPath finds the files that a command writes itself, such as a key that each stage fetches.
	writtenPath = regexp.MustCompile(`(?:>|\btee(?: -a)?|\s-o|\s--?out\w*=?)\s*["']?(` + tempPath.String() + `)`)
	commandWord = regexp.MustCompile(`[^\s"'=;|&<>()]+`)
)

// PassedPaths lists the paths in /tmp that both stages name, in their commands or scripts, and that the apply does not write itself.
func PassedPaths(dir string, plan, apply []string) []string {
	applyText := withScripts(dir, apply)
	read := tempPath.FindAllString(applyText, -1)
	for _, written := range writtenPath.FindAllStringSubmatch(applyText, -1) {
		read = slices.DeleteFunc(read, func(path string) bool { return path == written[1] })
	}
	if len(read) == 0 {
		return nil
	}
	paths := slices.DeleteFunc(tempPath.FindAllString(withScripts(dir, plan), -1), func(path string) bool {
		info, err := os.Stat(path)
		return !slices.Contains(read, path) || err == nil && info.IsDir() // a cache, which runs use side by side
	})
	slices.Sort(paths)
	return slices.Compact(paths)
}

// withScripts returns the text of some commands, and of the files that they name.
func withScripts(dir string, commands []string) string {
	texts := slices.Clone(commands)
	for _, word := range commandWord.FindAllString(strings.Join(commands, "\n"), -1) {
		if script := pathFrom(dir, word); tempPath.FindString(word) != word && isFile(script) {
			texts = append(texts, readStart(script, 256<<10))
		}
	}
	return strings.Join(texts, "\n")
}

func readStart(path string, limit int64) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	text, _ := io.ReadAll(io.LimitReader(f, limit))
	return string(text)
}

// Pass executes a plan's steps while no other run uses the paths, and keeps the files that they write there.
func (r Run) Pass(p Process, paths []string, steps func() error) error {
	release, err := lockPassed(p, paths)
	if err != nil {
		return err
	}
	defer release()
	if err := steps(); err != nil {
		return err
	}
	written := map[string]bool{}
	for _, path := range paths {
		if r.isNewTempFile(path) {
			written[path] = true
		}
	}
	files, err := r.keepFiles("/", nil, written)
	if len(files) == 0 {
		return err
	}
	return errors.Join(err, writeJSON(filepath.Join(r.Kept, passedFile), files))
}

func (r Run) passedPaths() (paths []string) {
	for _, f := range r.Passed {
		paths = append(paths, f.Path)
	}
	return paths
}

// lockPassed locks a directory that stands for each path, since the file itself comes and goes.
func lockPassed(p Process, paths []string) (release func(), _ error) {
	var dirs []string
	for _, path := range paths {
		dirs = append(dirs, filepath.Join("/tmp/.atoll-locks", path))
	}
	return lockDirs(p, dirs)
}
