package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

// etcdCluster is three members of etcd, on its defaults.
type etcdCluster struct {
	binary, dir string
	urls, peers []string
	processes   [clusterSize]*harness.Process
}

func startEtcd(b *testing.B) *etcdCluster {
	b.Helper()
	e := &etcdCluster{binary: harness.Tool(b, "etcd"), dir: b.TempDir()}
	for range clusterSize {
		e.urls = append(e.urls, fmt.Sprint("http://127.0.0.1:", harness.FreePort(b)))
		e.peers = append(e.peers, fmt.Sprint("http://127.0.0.1:", harness.FreePort(b)))
	}
	for i := range clusterSize {
		e.launch(b, i)
	}
	e.leader(b)
	version, err := exec.Command(e.binary, "--version").Output()
	must(b, err)
	note("%s", bytes.SplitN(version, []byte("\n"), 2)[0])
	return e
}

func (e *etcdCluster) launch(b *testing.B, member int) {
	b.Helper()
	var all []string
	for i, peer := range e.peers {
		all = append(all, fmt.Sprintf("etcd%d=%s", i, peer))
	}
	name := fmt.Sprint("etcd", member)
	e.processes[member] = harness.StartProcess(b, exec.Command(e.binary,
		"--name", name, "--data-dir", filepath.Join(e.dir, name), "--initial-cluster", strings.Join(all, ","),
		"--listen-client-urls", e.urls[member], "--advertise-client-urls", e.urls[member],
		"--listen-peer-urls", e.peers[member], "--initial-advertise-peer-urls", e.peers[member],
	), filepath.Join(e.dir, name+".log"))
}

func (e *etcdCluster) process(member int) *harness.Process { return e.processes[member] }

func (e *etcdCluster) leader(b *testing.B) (leader int) {
	b.Helper()
	harness.Eventually(b, "etcd's members to agree", func() bool {
		leader = -1
		views := map[string]bool{}
		for i, url := range e.urls {
			var status struct {
				Header struct {
					Member string `json:"member_id"`
				}
				Leader, RaftAppliedIndex string
			}
			answer, err := post(b.Context(), url+"/v3/maintenance/status", nil, []byte("{}"))
			if err != nil || json.Unmarshal(answer, &status) != nil {
				return false
			}
			if views[status.Leader+" "+status.RaftAppliedIndex] = true; status.Leader == status.Header.Member {
				leader = i
			}
		}
		return leader >= 0 && len(views) == 1
	})
	return leader
}

// write goes through etcd's JSON gateway, which is slower than gRPC by far less
// than an election takes, and lets one client serve for Atoll and etcd.
func (e *etcdCluster) write(ctx context.Context, member int, hook harness.Webhook) error {
	body, err := json.Marshal(map[string][]byte{"key": []byte(key(hook)), "value": hook.Body})
	if err == nil {
		_, err = post(ctx, e.urls[member]+"/v3/kv/put", http.Header{"Content-Type": {"application/json"}}, body)
	}
	return err
}

func key(hook harness.Webhook) string { return hook.Header.Get("X-Gitea-Delivery") }

// flood times the storing of the webhooks' bodies over gRPC.
func (e *etcdCluster) flood(b *testing.B, members []int, hooks []harness.Webhook) time.Duration {
	b.Helper()
	var records []byte
	for _, hook := range hooks {
		records = append(records, hook.Body...)
	}
	file := filepath.Join(e.dir, "records")
	must(b, os.WriteFile(file, records, 0o644))
	var urls []string
	for _, i := range members {
		urls = append(urls, e.urls[i])
	}
	settle()
	out, err := exec.CommandContext(b.Context(), e.binary+"-load", "-endpoints", strings.Join(urls, ","), "-clients", strconv.Itoa(clients),
		"-file", file, "-size", strconv.Itoa(webhookSize), "-prefix", key(hooks[0])+"/").CombinedOutput()
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	if err != nil {
		b.Fatalf("etcd-load: %v\n%s", err, out)
	}
	took, err := time.ParseDuration(lines[len(lines)-1])
	must(b, err)
	return took
}
