package terraform

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/atoll/atoll/fsm"
)

var showCommand = []string{"show", "-json", "-no-color"}

// describe reads a plan file into the report, and lists its changes. A plan
// that cannot be read is no error: its summary is unknown.
func (r Run) describe(p Process, c *call, file string, flags []string, reader *planReader, rep *report) error {
	rep.Plan.Summary = fsm.Summary{Unknown: true}
	if ReadText(file) == "" {
		return nil
	}
	list, err := os.Create(rep.path + ".changes")
	if err != nil {
		return err
	}
	defer func() { _ = list.Close() }()
	details, err := os.Create(rep.path + ".details")
	if err != nil {
		return err
	}
	defer func() { _ = details.Close() }()

	w, detailsWriter := bufio.NewWriter(list), bufio.NewWriter(details)
	shown, err := r.showUnchecked(p, c, file)
	if err != nil {
		shown, err = r.output(p, c.sibling(slices.Concat(showCommand, flags, []string{file})...))
	}
	if err == nil {
		defer func() { _ = shown.Close() }()
		reader.list, reader.dir = json.NewEncoder(w), r.unit(c.dir)
		if r.Kind == fsm.RunPlan {
			reader.details, reader.withValues = json.NewEncoder(detailsWriter), rep.HasValues
		}
		err = cmp.Or(reader.read(fromStart(shown)), w.Flush(), detailsWriter.Flush())
	}
	if err != nil {
		rep.Unreadable = "show -json: " + err.Error()
		return p.Context.Err()
	}
	rep.Plan.Summary, rep.Plan.Destroyed, rep.Plan.KeepsResources = reader.summary, reader.destroyed, reader.kept
	rep.Plan.Changes, rep.Plan.HasResources, rep.HasValues = hashFile(list.Name()), reader.existed, reader.withValues
	return nil
}

func fromStart(f *os.File) io.Reader { return io.NewSectionReader(f, 0, 1<<62) }

var checksums = regexp.MustCompile(`(?m)^\s*hashes\s*=\s*\[[^\]]*\]`)

// showUnchecked shows a plan that has just been made, without hashing its providers again. The plan has
// checked them, and they can have a gigabyte. So it runs in a directory whose lock file has no checksums. That
// has no configuration either, and so does not do for an encrypted plan, or for releases whose show needs the backend.
func (r Run) showUnchecked(p Process, c *call, file string) (*os.File, error) {
	const lockFile = ".terraform.lock.hcl"
	lock := readStart(c.path(lockFile), 1<<20)
	if r.Kind != fsm.RunPlan || !checksums.MatchString(lock) || planMessage(file) == nil {
		return nil, errors.ErrUnsupported
	}
	// Version managers look for their settings in the directories above.
	dir, err := os.MkdirTemp(c.dataDir(), "show")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.WriteFile(filepath.Join(dir, lockFile), []byte(checksums.ReplaceAllString(lock, "")), 0o600); err != nil {
		return nil, err
	}
	show := c.sibling()
	show.Args = slices.Concat(show.Args[:1], showCommand, []string{file})
	show.Dir, show.Env = dir, append(show.Env, "TF_DATA_DIR="+c.dataDir())
	return r.output(p, show)
}

// output executes a command, and returns a file with its standard output.
func (r Run) output(p Process, cmd *exec.Cmd) (*os.File, error) {
	stderr, err := r.scratchFile()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stderr.Close() }()
	stdout, err := r.scratchFile()
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := p.Execute(cmd); err != nil {
		_ = stdout.Close()
		said, _ := io.ReadAll(io.LimitReader(fromStart(stderr), 2<<10))
		return nil, fmt.Errorf("%w\n%s", err, said)
	}
	return stdout, nil
}
