package workflow

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/proc"
)

// drainLimit is how long a filtered step's output may take to end after the
// step has. A process left in the background may hold the pipe for ever.
const drainLimit = 5 * time.Second

// runFiltered runs a script, and then adds its output to the log with the
// filters applied. A match may span lines, so no part can be logged earlier.
func (x *execution) runFiltered(cmd *exec.Cmd, filters []config.Output) error {
	held, err := create(filepath.Join(x.Scratch, "unfiltered"))
	if err != nil {
		return err
	}
	defer func() { _, _ = held.Close(), os.Remove(held.Name()) }()
	reader, err := os.Open(held.Name())
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	pipe, drain, err := pipeTo(held)
	if err != nil {
		return fmt.Errorf("make a pipe for the step's output: %w", err)
	}
	cmd.Stdout, cmd.Stderr = pipe, pipe
	stepErr := x.session.Run(cmd, x.Grace)
	drain()

	size, _ := held.Seek(0, io.SeekEnd) // 0 after an error
	text, err := LogRange{To: size, Modes: filters}.filtered(reader)
	if err != nil {
		return errors.Join(stepErr, err)
	}
	_, _ = io.Copy(os.Stdout, text()) // a full disk must not fail the step
	return stepErr
}

// pipeTo returns a pipe that leads to a file, and a function that closes it and
// waits for the rest. A process of its own does the copying, so that an apply
// does not write to a broken pipe if the supervisor is killed.
func pipeTo(file *os.File) (in *os.File, drain func(), err error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = out.Close() }()
	copier := exec.Command("/bin/sh", "-c", `trap '' INT TERM HUP; cat; exec cat >/dev/null`)
	copier.Stdin, copier.Stdout, copier.SysProcAttr = out, file, &syscall.SysProcAttr{Setpgid: true}
	if err := proc.Start(copier); err != nil {
		return nil, nil, errors.Join(err, in.Close())
	}
	done := make(chan error, 1)
	go func() { done <- copier.Wait() }()
	return in, func() {
		_ = in.Close()
		select {
		case <-done:
		case <-time.After(drainLimit):
		}
	}, nil
}

// withoutFilters returns the modes that are left to apply once the log has been filtered.
func withoutFilters(modes []config.Output) []config.Output {
	return slices.DeleteFunc(slices.Clone(modes), func(o config.Output) bool { return o.Mode == config.OutputFilterRegex })
}
