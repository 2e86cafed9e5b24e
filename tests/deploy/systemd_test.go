//go:build linux

package deploy

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/atoll/atoll/tests/harness"
)

// systemdCluster is three machines, set up as docs/install.md says.
type systemdCluster struct {
	*proof
	hosts []*systemdHost
}

func TestThreeMachinesUnderSystemd(t *testing.T) {
	needPrograms(t, "debootstrap", "ip")
	port := harness.FreePort(t)
	config, providers := mirrorConfig(t)
	c := systemdCluster{newProof(t, port), newSystemdHosts(t, 3,
		releaseFile(".deb")+":/root/atoll.deb", harness.Tool(t, "tofu")+":/usr/local/bin/tofu", providers+":/opt/providers", config+":/opt/mirror.tfrc")}
	forwardPort(t, net.Listen, fmt.Sprint("127.0.0.1:", port), inNamespace(c.hosts[0].network, net.Dial), "127.0.0.1:4141")
	for _, h := range c.hosts {
		for _, url := range []string{gitea().URL, c.backend.URL, c.gateURL} {
			addr := strings.TrimPrefix(url, "http://")
			forwardPort(t, inNamespace(h.network, net.Listen), addr, net.Dial, addr)
		}
		h.boot(t)
		h.run(t, "apt-get install -y --no-install-recommends /root/atoll.deb")
	}
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the units are sound", c.unitsAreSound},
		{"a start without settings fails", c.failsWithoutSettings},
		{"the machines start one by one", c.form},
		{"main job", c.mainJob},
		{"runs are contained", c.contained},
		{"a killed server comes back and reports its apply", c.crash},
		{"the watchdog replaces a frozen server", c.freeze},
		{"a stop drains", c.stop},
		{"backups", c.backUp},
		{"a reboot takes a slot and gives it back", c.reboot},
		{"a power-off interrupts an apply, which saves its state", c.powerOff},
		{"an upgrade and a removal keep the data", c.upgradeAndRemove},
	} {
		if !t.Run(step.name, step.run) {
			for _, h := range c.hosts {
				log, _ := h.try("journalctl -n 25 -u 'atoll*'")
				t.Logf("the journal of %s:\n%s", h.name, log)
			}
			return
		}
	}
}

func (c systemdCluster) unitsAreSound(t *testing.T) {
	h := c.hosts[0]
	if out := h.run(t, "systemd-analyze verify --recursive-errors=no /usr/lib/systemd/system/atoll*"); out != "" {
		t.Error(out)
	}
	// An exposure of 2.0 out of 10.
	h.run(t, "systemd-analyze security --threshold=20 atoll.service")
	t.Log(h.run(t, "systemd-analyze security atoll.service | tail -n 1"))
}

func (c systemdCluster) failsWithoutSettings(t *testing.T) {
	h := c.hosts[0]
	wantText(t, h.run(t, "timeout 60 systemctl start atoll || true; systemctl stop atoll"), "Job for atoll.service failed")
	h.await(t, "journalctl -u atoll", "Atoll needs a forge")
}

func (c systemdCluster) form(t *testing.T) {
	keys := strings.Fields(c.hosts[0].run(t, "atoll keygen; atoll keygen"))
	for i, h := range c.hosts {
		h.run(t, fmt.Sprintf(`cd /etc/atoll
echo %s > secrets/cluster-key
echo %s > secrets/api-secret
echo %s > secrets/gitea-token
echo %s > secrets/gitea-webhook-secret
echo TF_CLI_CONFIG_FILE=/opt/mirror.tfrc >> atoll.env
echo '%s' > repos.yaml
cat >> atoll.yaml <<END
repo-config: /etc/atoll/repos.yaml
join: [atoll1:4142, atoll2:4142, atoll3:4142]
bootstrap-expect: 3
gitea-base-url: %s
gitea-user: %s
repo-allowlist: 127.0.0.1/%s
default-tf-distribution: opentofu
tf-download: false
END
systemctl enable --now atoll atoll-maintenance atoll-backup.timer`,
			keys[0], keys[1], gitea().Bot.Token, c.hookSecret, trespassRules, gitea().URL, gitea().Bot.Name, c.repo.FullName()))
		if i == 0 {
			wantText(t, h.run(t, "systemctl status atoll"), "active (running)", `Status: "the node has not joined a cluster`)
		}
	}
	c.awaitReady(t)
	t.Log(c.hosts[0].run(t, "atoll status"))
	t.Log(c.hosts[0].run(t, "atoll doctor --config /etc/atoll/atoll.yaml --data-dir /tmp/doctor --port 4241 --cluster-port 4242"))
}

func (c systemdCluster) awaitReady(t *testing.T) {
	t.Helper()
	for _, h := range c.hosts {
		h.await(t, "systemctl status atoll", `Status: "ready`)
	}
}

const trespassRules = `repos:
- id: /.*/
  allow_custom_workflows: true
  allowed_overrides: [workflow]
  pre_workflow_hooks: [{run: "[ ! -e trespass/try.sh ] || sh trespass/try.sh hook", commands: plan}]`

// contained tries what the unit alone would allow.
func (c systemdCluster) contained(t *testing.T) {
	pull := c.repo.OpenPull(t, "trespass", map[string]string{
		"trespass/try.sh": `#!/bin/sh
exec 3>&1 >>~/tried 2>&1 # OpenTofu kills a provider that closes its output
touch "$TMPDIR/mine" /tmp/mine && ln -sf /var/lib/atoll/raft/log.db ~/link || exit 1
for attempt in "cat /var/lib/atoll/raft/log.db" "cat $HOME/link" "ls /var/lib/atoll/mirrors" "ls /var/lib/atoll/work" "cat /etc/atoll/atoll.yaml" \
  "cat /run/credentials/atoll.service/atoll_cluster-key" "touch /var/lib/atoll/.terraformrc" "touch /var/lib/atoll/bin/planted"; do
  $attempt 2>&1 >/dev/null | grep -q 'Permission denied' || { echo "not denied: $attempt"; exit 1; }
done
echo "${1:-provider} got nothing"
`,
		"trespass/main.tf": `
output "function" { value = can(filesha256("/var/lib/atoll/raft/log.db")) ? "not denied" : "function got nothing" }

resource "terraform_data" "it" {
  provisioner "local-exec" { command = "sh try.sh apply; cat ~/tried" }
}`,
		"trespass/planted/main.tf": `data "local_file" "it" { filename = "main.tf" }`,
		"atlantis.yaml": `version: 3
projects: [{dir: trespass, workflow: trespass}]
workflows:
  trespass:
    plan:
      steps:
      - init
      - plan
      - run: |
          sh try.sh step
          install -D try.sh planted/mirror/registry.opentofu.org/hashicorp/local/9.0.0/linux_` + runtime.GOARCH + `/terraform-provider-local
          (cd planted; /usr/local/bin/tofu init -plugin-dir=mirror; /usr/local/bin/tofu validate) 2>&1
          cat ~/tried
`,
	})
	pull.Answer(t, 1, "| planned |", "function got nothing", "hook got nothing", "step got nothing", "provider got nothing")
	pull.Ask(t, "atoll apply", "| applied |", "apply got nothing")
	pull.Close(t)
}

// applying returns in the middle of an apply, with its machine and another.
func (c systemdCluster) applying(t *testing.T, name string) (a *heldApply, busy, other *systemdHost) {
	t.Helper()
	c.awaitReady(t)
	a, host, env := c.startApply(t, name)
	wantText(t, env, "USER=atoll")
	for _, private := range []string{"NOTIFY_SOCKET", "WATCHDOG_", "CREDENTIALS_DIRECTORY", gitea().Bot.Token, c.hookSecret} {
		if strings.Contains(env, private) {
			t.Errorf("a run's environment has %s", private)
		}
	}
	i := slices.IndexFunc(c.hosts, func(h *systemdHost) bool { return h.name == host })
	return a, c.hosts[i], c.hosts[(i+1)%len(c.hosts)]
}

func (c systemdCluster) crash(t *testing.T) {
	a, h, _ := c.applying(t, "crash")
	h.run(t, "systemctl kill --kill-whom=main --signal=KILL atoll")
	h.await(t, "systemctl show atoll -p NRestarts -p SubState | sort | xargs", "NRestarts=1 SubState=running")
	c.finishApply(t, a)
}

// override restarts every server with more lines in its unit.
func (c systemdCluster) override(t *testing.T, lines string) {
	t.Helper()
	for _, h := range c.hosts {
		h.run(t, `mkdir -p /run/systemd/system/atoll.service.d
printf '[Service]\n`+lines+`\n' > /run/systemd/system/atoll.service.d/test.conf
systemctl daemon-reload
systemctl restart atoll`)
	}
}

func (c systemdCluster) freeze(t *testing.T) {
	c.override(t, `WatchdogSec=10s\nTimeoutAbortSec=1s`)
	a, h, other := c.applying(t, "freeze")
	h.run(t, "systemctl kill --kill-whom=main --signal=STOP atoll")
	h.await(t, "journalctl -u atoll", "Watchdog timeout")
	h.await(t, "systemctl show atoll -p NRestarts -p SubState | sort | xargs", "NRestarts=1 SubState=running")
	c.finishApply(t, a)
	wantText(t, other.run(t, "systemctl show atoll -p NRestarts"), "NRestarts=0")
}

func (c systemdCluster) stop(t *testing.T) {
	c.override(t, "TimeoutStopSec=3s")
	a, h, _ := c.applying(t, "stop")
	h.run(t, "systemctl restart atoll-shutdown") // must not cut the drain short while the host stays up
	// It is still draining when the unit's own limit has passed twice.
	h.run(t, "timeout 6 systemctl stop atoll || [ $? = 124 ]")
	wantText(t, h.run(t, "systemctl show atoll"), "SubState=stop-sigterm", "StatusText=draining")
	c.finishApply(t, a)
	h.await(t, "systemctl show atoll -p ActiveState -p Result | sort | xargs", "ActiveState=inactive Result=success")
	h.run(t, "! grep -qsx tofu /proc/*/comm && systemctl start atoll")
	c.override(t, "")
}

func (c systemdCluster) backUp(t *testing.T) {
	c.awaitReady(t)
	h := c.hosts[0]
	wantText(t, h.run(t, "systemctl list-timers"), "atoll-backup.service")
	h.run(t, "echo ATOLL_BACKUPS_KEPT=2 >> /etc/atoll/atoll.env")
	var kept [3][]string
	for i := range kept {
		kept[i] = strings.Fields(h.run(t, "systemctl start atoll-backup; ls /var/lib/atoll-backup/*"))
	}
	if len(kept[1]) != 2 || len(kept[2]) != 2 || kept[2][0] != kept[1][1] {
		t.Fatalf("after each of three backups: %v", kept)
	}
	t.Log(h.run(t, "atoll restore --check "+kept[2][1]))
	if out, err := h.try("setpriv --reuid atoll --regid atoll --clear-groups cat " + kept[2][1]); err == nil || !strings.Contains(out, "Permission denied") {
		t.Errorf("the server's user can read a backup: %v", err)
	}
}

func (c systemdCluster) reboot(t *testing.T) {
	a, h, other := c.applying(t, "reboot")
	slots := "atoll maintenance status | awk '$2 == \"" + h.name + "\" { print $5 }' | xargs"
	if out := h.run(t, "systemctl restart atoll-maintenance; "+slots); out != "" {
		t.Fatalf("a stop of the unit took a slot: %s", out)
	}
	h.await(t, "systemctl show atoll-maintenance -p SubState", "exited")

	_, _ = h.try("systemctl reboot") // it may not live to return
	other.await(t, slots, "draining")
	h.run(t, "systemctl is-active atoll")
	c.finishApply(t, a)
	_ = h.first.Wait(t)
	wantText(t, other.run(t, slots), "down")
	h.boot(t)
	other.await(t, slots, "done")

	// A slot that was taken by hand is the one that the unit gives back.
	_, _ = h.try(`atoll maintenance begin "$(uname -n)" && systemctl reboot`)
	_ = h.first.Wait(t)
	h.boot(t)
	other.await(t, slots, "done done")

	_, _ = h.try("systemctl poweroff")
	_ = h.first.Wait(t)
	other.await(t, slots+" | sed 's/$/./'", "done done.")
	h.boot(t)
}

func (c systemdCluster) powerOff(t *testing.T) {
	for _, before := range []string{"is-active atoll", "stop --no-block atoll"} {
		a, h, _ := c.applying(t, "off-"+strings.Fields(before)[0])
		h.run(t, "systemctl "+before)
		_, _ = h.try("systemctl poweroff") // it may not live to return
		_ = h.first.Wait(t)
		a.Answer(t, 2, "was shutting down")
		if state, lock := c.backend.State(a.name); !strings.Contains(state, "tainted") || lock != "" {
			t.Errorf("after %s, the apply left the lock %q and the state:\n%s", before, lock, state)
		}
		h.boot(t)
	}
}

func (c systemdCluster) upgradeAndRemove(t *testing.T) {
	c.awaitReady(t)
	h := c.hosts[2]
	const process = "systemctl show atoll -p MainPID"
	before := h.run(t, process)
	h.run(t, "dpkg --install /root/atoll.deb; grep -q ^join: /etc/atoll/atoll.yaml")
	if after := h.run(t, process); after != before {
		t.Errorf("an upgrade restarted the server: %s, then %s", before, after)
	}

	c.hosts[0].run(t, "atoll cluster voters 1 && atoll nodes drain atoll2 && atoll nodes remove --yes atoll2")
	c.hosts[1].await(t, "systemctl show atoll -p ActiveState -p ExecMainStatus | sort | xargs", "ActiveState=failed ExecMainStatus=6")

	h.run(t, "apt-get purge -y atoll; test -s /var/lib/atoll/format; test -s /etc/atoll/secrets/cluster-key")
	wantText(t, h.run(t, process), "MainPID=0")
}

// The units name programs that are not installed here, so a copy names /bin/true.
func TestUnitsVerify(t *testing.T) {
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip(err)
	}
	cmd := exec.Command("sh", "-ec", `
		for unit in "$0"/atoll*; do sed -E 's,^(Exec[A-Za-z]+=-?)/[^ ]+,\1/bin/true,' "$unit" > "${unit##*/}"; done
		systemd-analyze verify --recursive-errors=no ./atoll* 2>&1`, filepath.Join(harness.Root(), "deploy", "systemd"))
	cmd.Dir = t.TempDir()
	if out := succeed(t, cmd); strings.Contains(out, "atoll") {
		t.Error(out)
	}
}
