package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Usage is what the processes of a run have taken, in bytes. It is known only on Linux.
type Usage struct {
	// Written includes what their ended children wrote.
	Memory, Written uint64
}

// Usage adds up the run's living processes.
func (d Dir) Usage() (u Usage) {
	for _, p := range sessionProcesses(d.readID("session")) {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid))
		io, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", p.pid))
		u.Memory += (figure(string(status), "RssAnon:") + figure(string(status), "RssShmem:")) << 10
		u.Written += figure(string(io), "wchar:")
	}
	return u
}

// Kill ends the run's steps at once, without the time that a stop gives them. The
// supervisor lives on, to end whatever is left and to store a result.
func (d Dir) Kill() {
	d.pingSupervisor(true)
	session := d.readID("session")
	for _, p := range sessionProcesses(session) {
		if p.pid != session {
			_ = unix.Kill(p.pid, unix.SIGKILL)
		}
	}
}

// BeKilledFirst makes this process and its future children the kernel's choice when
// memory runs out. Those that are repeatable go before the others, and all go before the server.
func BeKilledFirst(repeatable bool) {
	const file, highest = "/proc/self/oom_score_adj", 1000
	text, err := os.ReadFile(file)
	if err != nil {
		return
	}
	score := highest
	if !repeatable {
		server, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		score = (max(server, 0) + highest) / 2
	}
	_ = os.WriteFile(file, []byte(strconv.Itoa(score)), 0)
}

// YieldCPU gives this process group and its future children the lowest priority. Linux may share
// the CPU between sessions first, whatever their processes' priorities, so the session gets it too.
func YieldCPU() {
	const lowest = 19
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, lowest)
	_ = os.WriteFile("/proc/self/autogroup", []byte(strconv.Itoa(lowest)), 0)
}
