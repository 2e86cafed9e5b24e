package proc

import (
	"testing"
	"testing/fstest"
)

func TestReadMemory(t *testing.T) {
	const mib = 1 << 20
	for name, tc := range map[string]struct {
		files map[string]string
		want  Memory
	}{
		"no cgroups": {nil, Memory{Limit: 8192 * mib, Available: 4096 * mib}},
		"a unit in a slice with a limit": {map[string]string{
			"proc/self/cgroup": "0::/system.slice/atoll.service\n",
			"sys/fs/cgroup/system.slice/atoll.service/memory.max":    "max\n",
			"sys/fs/cgroup/system.slice/atoll.service/memory.events": "oom 5\noom_kill 2\n",
			"sys/fs/cgroup/system.slice/memory.events":               "oom_kill 9\n",
			"sys/fs/cgroup/system.slice/memory.max":                  "524288000\n",
			"sys/fs/cgroup/system.slice/memory.stat":                 "anon 1\nactive_file 104857600\ninactive_file 104857600\nslab_reclaimable 52428800\n",
			"sys/fs/cgroup/system.slice/memory.current":              "419430400\n",
		}, Memory{Limit: 500 * mib, Available: 350 * mib, Kills: 2}},
		"a container of version 1": {map[string]string{
			"proc/self/cgroup":                           "4:memory:/docker/abc\n0::/\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "524288000\n",
			"sys/fs/cgroup/memory/memory.stat":           "active_file 9\ntotal_active_file 1048576\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes": "524288000\n",
			"sys/fs/cgroup/memory/memory.oom_control":    "oom_kill_disable 0\noom_kill 1\n",
		}, Memory{Limit: 500 * mib, Available: mib, Kills: 1}},
		"a machine that is fuller than the cgroup": {map[string]string{
			"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "6442450944\n",
		}, Memory{Limit: 8192 * mib, Available: 4096 * mib}},
	} {
		root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 8388608 kB\nMemFree: 1 kB\nMemAvailable: 4194304 kB\n")}}
		for path, text := range tc.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := ReadMemory(root); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
