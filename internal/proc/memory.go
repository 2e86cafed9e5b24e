package proc

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Memory is what this process and its runs may use, in bytes.
type Memory struct {
	// Limit is the machine's memory, or that of the cgroup with the least to spare. It is 0 if unknown.
	Limit uint64
	// Available includes caches, which the kernel gives up when asked.
	Available uint64
	// Kills counts the processes that the kernel has killed for lack of memory.
	Kills uint64
}

// cgroupFiles names what differs between the two versions of cgroups.
type cgroupFiles struct {
	mount, limit, usage, events string
	// caches are the lines of memory.stat that the kernel can reclaim.
	caches []string
}

var (
	cgroupV1 = cgroupFiles{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control", []string{"total_active_file", "total_inactive_file"}}
	cgroupV2 = cgroupFiles{"sys/fs/cgroup", "memory.max", "memory.current", "memory.events", []string{"active_file", "inactive_file", "slab_reclaimable"}}
)

// ReadMemory reads the kernel's figures below root, which is the root directory.
func ReadMemory(root fs.FS) Memory {
	read := func(name ...string) string {
		text, _ := fs.ReadFile(root, path.Join(name...))
		return string(text)
	}
	machine := read("proc/meminfo")
	m := Memory{Limit: figure(machine, "MemTotal:") << 10, Available: figure(machine, "MemAvailable:") << 10}
	files, own := cgroupOf(read("proc/self/cgroup"))
	// A container may see its own cgroup at the top, under another name than /proc gives it.
	for dir, counted := own, false; ; dir = path.Dir(dir) {
		if events := read(files.mount, dir, files.events); events != "" && !counted {
			m.Kills, counted = figure(events, "oom_kill"), true
		}
		if limit, err := strconv.ParseUint(strings.TrimSpace(read(files.mount, dir, files.limit)), 10, 64); err == nil && limit < 1<<62 {
			stat := read(files.mount, dir, "memory.stat")
			used, _ := strconv.ParseUint(strings.TrimSpace(read(files.mount, dir, files.usage)), 10, 64)
			for _, cache := range files.caches {
				used -= min(used, figure(stat, cache))
			}
			if available := limit - min(limit, used); available < m.Available {
				m.Limit, m.Available = limit, available
			}
		}
		if dir == "/" {
			return m
		}
	}
}

// cgroupOf finds the cgroup that accounts for memory in the text of /proc/self/cgroup.
func cgroupOf(list string) (files cgroupFiles, dir string) {
	files, dir = cgroupV2, "/"
	for line := range strings.Lines(list) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case len(fields) < 3:
		case slices.Contains(strings.Split(fields[1], ","), "memory"):
			return cgroupV1, path.Join("/", fields[2])
		case fields[1] == "":
			dir = path.Join("/", fields[2])
		}
	}
	return files, dir
}

// figure returns the number on the line that begins with name, or 0.
func figure(text, name string) uint64 {
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == name {
			n, _ := strconv.ParseUint(fields[1], 10, 64)
			return n
		}
	}
	return 0
}
