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
	tempPath    = regexp.MustCompile(`(/var)?/tmp/[\pL\pN_./+@%-]+`)
	commandWord = regexp.MustCompile(`[^\s"'=;|&<>()]+`)
)

// PassedPaths lists the paths in /tmp that the commands of both stages name, or scripts that they name.
func PassedPaths(dir string, plan, apply []string) []string {
	inApply := tempPathsIn(dir, apply)
	if len(inApply) == 0 {
		return nil
	}
	return slices.DeleteFunc(tempPathsIn(dir, plan), func(path string) bool {
		info, err := os.Stat(path)
		return !slices.Contains(inApply, path) || err == nil && info.IsDir() // a cache, which runs use side by side
	})
}

func tempPathsIn(dir string, commands []string) []string {
	text := strings.Join(commands, "\n")
	paths := tempPath.FindAllString(text, -1)
	for _, word := range commandWord.FindAllString(text, -1) {
		if script := pathFrom(dir, word); !slices.Contains(paths, word) && isFile(script) {
			paths = append(paths, tempPath.FindAllString(readStart(script, 256<<10), -1)...)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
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
