package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// process is a living member of a run's session.
type process struct {
	pid, parent int
	args        []string
}

var terraformName = regexp.MustCompile(`^(terraform|tofu)([-_.]?v?\d.*|[-_.](bin|real))?$`)

// terraformPIDs lists the run's Terraform and OpenTofu processes. A process
// whose child has the same arguments is a version manager's shim, and is left
// out.
func (d Dir) terraformPIDs() (pids []int) {
	named := slices.DeleteFunc(sessionProcesses(d.readID("session")), func(p process) bool {
		return !terraformName.MatchString(filepath.Base(p.args[0]))
	})
	for _, p := range named {
		wraps := func(child process) bool { return child.parent == p.pid && slices.Equal(child.args[1:], p.args[1:]) }
		if !slices.ContainsFunc(named, wraps) {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

// interrupt takes the next step in stopping a program. The caller repeats it
// until the program has ended. It reports whether it signalled a Terraform
// process that the program started.
//
// While such a Terraform runs, only that Terraform is signalled. A wrapper such
// as Terragrunt would forward its own SIGINT, and a second SIGINT makes
// Terraform lose state. The last command of a pipeline would die and kill
// Terraform with SIGPIPE. The program's process group is signalled once
// Terraform has ended. No signal is sent after that, because the group may
// forward its signal to any process.
func (d Dir) interrupt(step int) (signalledChild bool) {
	if d.marked("signalled") {
		return false
	}
	terraformPIDs := d.terraformPIDs()
	if len(terraformPIDs) == 0 || slices.Contains(terraformPIDs, step) {
		d.signalOnce("signalled", -step)
		return false
	}
	for _, pid := range terraformPIDs {
		d.signalOnce(fmt.Sprint("signalled.", pid), pid)
	}
	return true
}

// signalOnce sends SIGINT unless the marker file shows that it was already
// sent.
func (d Dir) signalOnce(marker string, pid int) {
	if d.marked(marker) {
		return
	}
	f, err := os.OpenFile(d.file(marker), os.O_CREATE|os.O_EXCL, 0o600)
	switch {
	case errors.Is(err, fs.ErrExist):
		return
	case err != nil:
		unwrittenMarkers.Store(d.file(marker), true)
	default:
		_ = f.Close()
	}
	_ = unix.Kill(pid, unix.SIGINT)
}

// unwrittenMarkers remembers the markers that could not be written, for example
// because the disk was full.
var unwrittenMarkers sync.Map

func (d Dir) marked(marker string) bool {
	_, remembered := unwrittenMarkers.Load(d.file(marker))
	_, err := os.Stat(d.file(marker))
	return remembered || err == nil
}

func (d Dir) writeID(name string, id int) error {
	return os.WriteFile(d.file(name), fmt.Append(nil, id), 0o600)
}

// readID reads a process id from a file. It returns 0 if the file has none.
func (d Dir) readID(name string) int {
	text, _ := os.ReadFile(d.file(name))
	id, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	return id
}
