package deploy

import (
	"encoding/base64"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/atoll/atoll/tests/harness"
)

var updateManifests = flag.Bool("update-manifests", false, "rewrite deploy/kubernetes from the chart")

const chartLeast = `
repoAllowlist: github.com/ops/*
github: {existingSecret: forge, user: atoll-bot}
`

// chartMost turns on all that the chart has.
const chartMost = `
repoAllowlist: github.com/ops/*,!github.com/ops/vault
github: {existingSecret: forge, user: atoll-bot}
gitlab: {existingSecret: forge, user: atoll-bot}
gitea: {existingSecret: forge, user: atoll-bot, baseUrl: "https://gitea.example.com"}
imagePullSecrets: [{name: pull}]
maxFormat: 1
config: {automerge: true, provider-cache-size: 2000000}
repoConfig:
  repos:
    - {id: /.*/, apply_requirements: [approved]}
nodeLabels: {env: dev}
persistence: {storageClass: fast}
serviceAccount: {annotations: {eks.amazonaws.com/role-arn: dev}}
spread: {hosts: required, zones: required}
nodeSelector: {pool: infra}
tolerations: [{key: infra, operator: Exists}]
podLabels: {team: ops, app.kubernetes.io/name: other}
podAnnotations: {note: text}
extraEnv: [{name: EVERYONE, value: "1"}]
extraEnvFrom: [{secretRef: {name: cloud}}]
extraVolumes: [{name: tools, emptyDir: {}}]
extraVolumeMounts: [{name: tools, mountPath: /tools}]
initContainers: [{name: tools, command: [sh, -c, "true"]}]
workers:
  replicas: 2
  spot: true
  nodeLabels: {env: prod}
  reserved: true
  serviceAccount: {annotations: {eks.amazonaws.com/role-arn: prod}}
  extraEnv: [{name: WORKERS, value: "1"}]
ingress: {enabled: true, host: atoll.example.com, className: web, tlsSecret: tls}
networkPolicy: {httpFrom: [{podSelector: {matchLabels: {app: proxy}}}]}
`

func TestChartManifestsAreCurrent(t *testing.T) {
	values, err := os.ReadFile(filepath.Join(chartDir(), "..", "manifest-values.yaml"))
	kubeCheck(t, err)
	text, err := chartTemplate(t, string(values))
	kubeCheck(t, err)
	if strings.Contains(text, "kind: Secret") || strings.Contains(text, "helm.sh/hook") {
		t.Fatal("the manifests would hold a Secret or a hook")
	}
	want := "# `make manifests` renders this from deploy/helm. docs/kubernetes.md says what to edit in a copy.\n"
	for line := range strings.Lines(text) {
		if line != "\n" && !strings.HasPrefix(line, "# Source:") && !strings.Contains(line, "managed-by: Helm") {
			want += line
		}
	}
	path := filepath.Join(harness.Root(), "deploy", "kubernetes", "atoll.yaml")
	if *updateManifests {
		kubeCheck(t, os.WriteFile(path, []byte(want), 0o644))
	}
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("%s is stale: run `make manifests`", path)
	}
}

func TestChartPassesLint(t *testing.T) {
	_, err := kubeTool(t, t.TempDir(), chartMost, "helm", "lint", "--strict", chartDir(), "--values=-", "--set=serviceMonitor.enabled=true")
	kubeCheck(t, err)
}

func TestChartRefusesNonsense(t *testing.T) {
	for set, want := range map[string]string{
		"replicas=2":                 "'/replicas': value must be one of 1, 3, 5",
		"replicas=0":                 "'/replicas': value must be one of 1, 3, 5",
		"replicaCount=3":             "'replicaCount' not allowed",
		"workers.replicas=-1":        "'/workers/replicas': minimum",
		"shutdown.drainSeconds=1h":   "'/shutdown/drainSeconds': got string, want integer",
		"persistence.size=20":        "'/persistence/size'",
		"github.token=secret":        "'token' not allowed",
		"github.existingSecret=":     "Atoll needs a forge",
		"repoAllowlist=":             "repoAllowlist is required",
		"gitea.existingSecret=forge": "gitea.baseUrl is required",
		"runSlots=0":                 "nothing would ever run",
		"ingress.enabled=true":       "ingress.host is required",
		"config.drain-timeout=2h":    "use shutdown.drainSeconds",
		"config.max-format=1":        "use maxFormat",
		"config.work-dir=/work":      "the chart depends on it",
		"config.web-password=secret": "ATOLL_WEB_PASSWORD in extraEnv",

		"fullnameOverride=" + strings.Repeat("a", 46): "at most 45",
	} {
		if _, err := chartTemplate(t, chartLeast, "--set="+set); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s ended with %v, want a refusal with %q", set, err, want)
		}
	}
}

func TestChartExposesOnlyWhatIsAsked(t *testing.T) {
	objects := chartRender(t, chartMost, "--set=serviceMonitor.enabled=true")
	if got := fmt.Sprint(objects.get(t, "Ingress", "atoll").Spec.Rules); got != "[{{[{/events Exact}]}}]" {
		t.Errorf("the Ingress has %s, want /events alone", got)
	}
	issuer := chartRender(t, chartMost, "--set=ingress.identity=true")
	if got := fmt.Sprint(issuer.get(t, "Ingress", "atoll").Spec.Rules); strings.Count(got, "{/.well-known/") != 2 || strings.Count(got, "{/") != 3 {
		t.Errorf("an issuer's Ingress has %s, want /events and the two documents", got)
	}
	if config := issuer.get(t, "ConfigMap", "atoll").Data["config.yaml"]; !strings.Contains(config, "identity-issuer: https://atoll.example.com\n") {
		t.Errorf("the issuer is not the Ingress's host:\n%s", config)
	}
	open := chartRender(t, chartMost, "--set=ingress.eventsOnly=false")
	if got := fmt.Sprint(open.get(t, "Ingress", "atoll").Spec.Rules); got != "[{{[{/ Prefix}]}}]" {
		t.Errorf("the open Ingress has %s, want everything", got)
	}
	if config := open.get(t, "ConfigMap", "atoll").Data["config.yaml"]; !strings.Contains(config, "atoll-url: https://atoll.example.com") {
		t.Errorf("links do not lead to the open Ingress:\n%s", config)
	}

	taken := func(selector map[string]any) (names []string) {
		for _, o := range objects {
			if o.Spec.Template != nil && o.Spec.Template.matches(selector) {
				names = append(names, o.Metadata.Name)
			}
		}
		return names
	}
	got := map[string][]string{}
	for _, rule := range objects.get(t, "NetworkPolicy", "atoll").Spec.Ingress {
		for _, from := range rule.From {
			port := fmt.Sprint(rule.Ports)
			got[port] = append(got[port], taken(from.Pods.Labels)...)
		}
	}
	for _, o := range objects {
		switch name := o.Kind + " " + o.Metadata.Name; o.Kind {
		case "Service":
			got[name] = taken(o.Spec.Selector)
		case "PodDisruptionBudget":
			got[name] = taken(o.Spec.Selector["matchLabels"].(map[string]any))
		case "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding":
			t.Errorf("the chart has a %s", name)
		}
	}
	want := map[string][]string{
		"[{4142} {4142}]": {"atoll", "atoll-worker"}, "[{4141}]": {"atoll-check", "atoll-grow", "atoll-shrink"},
		"Service atoll": {"atoll"}, "Service atoll-peers": {"atoll", "atoll-worker"},
		"PodDisruptionBudget atoll": {"atoll"}, "PodDisruptionBudget atoll-worker": {"atoll-worker"},
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the selectors take\n%v, want\n%v", got, want)
	}
	scraped := objects.get(t, "ServiceMonitor", "atoll").Spec.Selector["matchLabels"].(map[string]any)
	if !objects.get(t, "Service", "atoll-peers").matches(scraped) || objects.get(t, "Service", "atoll").matches(scraped) {
		t.Errorf("the ServiceMonitor selects %v, want the headless Service alone", scraped)
	}
}

func TestChartSendsWebhooksToALoneDrainingPod(t *testing.T) {
	for replicas, want := range map[string]bool{"1": true, "3": false} {
		if got := chartRender(t, chartLeast, "--set=replicas="+replicas).get(t, "Service", "atoll").Spec.PublishNotReady; got != want {
			t.Errorf("with %s replicas, the Service has unready pods: %v", replicas, got)
		}
	}
}

func TestChartKeepsWorkersApart(t *testing.T) {
	objects := chartRender(t, chartMost)
	for name, want := range map[string]struct {
		role, label string
		worker      bool
		grace       time.Duration
	}{"atoll": {"dev", "env=dev", false, 3905 * time.Second}, "atoll-worker": {"prod", "env=prod", true, 110 * time.Second}} {
		pod := objects.get(t, "StatefulSet", name).Spec.Template.Spec
		if role := objects.get(t, "ServiceAccount", pod.Account).Metadata.Annotations["eks.amazonaws.com/role-arn"]; role != want.role {
			t.Errorf("%s has the cloud role %q, want %q", name, role, want.role)
		}
		argv, env, err := pod.Containers[0].resolve(append(objects, chartForgeSecret()), name+"-0", "127.0.0.1")
		kubeCheck(t, err)
		if !slices.Contains(argv, "--node-label="+want.label) || slices.Contains(argv, "--never-vote") != want.worker ||
			!slices.Contains(env, "EVERYONE=1") || slices.Contains(env, "WORKERS=1") != want.worker {
			t.Errorf("%s starts as %q with %q", name, argv, env)
		}
		drain, err := time.ParseDuration(chartFlag(argv, "--drain-timeout"))
		kubeCheck(t, err)
		if grace := time.Duration(pod.Grace) * time.Second; grace != want.grace || grace < drain+time.Minute {
			t.Errorf("%s drains for %v in a grace period of %v, want %v and a minute to spare", name, drain, grace, want.grace)
		}
	}
}

func TestChartProtectsApplies(t *testing.T) {
	objects := chartRender(t, chartMost, "--set=runSlots=0,workers.runSlots=8")
	for name, memory := range map[string]string{"atoll": "256Mi", "atoll-worker": "8448Mi"} {
		pod := objects.get(t, "StatefulSet", name).Spec.Template
		if a := pod.Metadata.Annotations; a["cluster-autoscaler.kubernetes.io/safe-to-evict"] != "false" || a["karpenter.sh/do-not-disrupt"] != "true" {
			t.Errorf("autoscalers may evict %s: %v", name, a)
		}
		if c := pod.Spec.Containers[0]; c.Resources.Requests["memory"] != memory || c.Readiness.Delay != 15 {
			t.Errorf("%s requests %v, and can be ready after %d s", name, c.Resources.Requests, c.Readiness.Delay)
		}
	}
	for set, want := range map[string]string{"resources.requests.memory=2Gi": "2Gi", "resources.limits.memory=2Gi": ""} {
		pod := chartRender(t, chartLeast, "--set="+set).get(t, "StatefulSet", "atoll").Spec.Template
		if got := pod.Spec.Containers[0].Resources.Requests["memory"]; got != want {
			t.Errorf("with %s the request is %q, want %q", set, got, want)
		}
	}
}

func chartFlag(argv []string, name string) (value string) {
	for _, arg := range argv {
		if rest, ok := strings.CutPrefix(arg, name+"="); ok {
			value = rest
		}
	}
	return value
}

func chartForgeSecret() kubeObject {
	value := base64.StdEncoding.EncodeToString([]byte("a-secret"))
	secret := kubeObject{Kind: "Secret", Data: map[string]string{"token": value, "webhook-secret": value}}
	secret.Metadata.Name = "forge"
	return secret
}

// Only paths and addresses are replaced here. TestKubeRunsTheChart replaces nothing.
func TestChartArgumentsAreAccepted(t *testing.T) {
	forge := func() string {
		server := httptest.NewServer(http.NotFoundHandler())
		t.Cleanup(server.Close)
		return server.URL
	}
	objects := chartRender(t, chartMost, "--set=github.hostname="+strings.TrimPrefix(forge(), "http://"), "--set=gitlab.hostname="+forge(), "--set=gitea.baseUrl="+forge())
	for _, name := range []string{"atoll", "atoll-worker"} {
		dir := t.TempDir()
		local := strings.NewReplacer("/etc/atoll", dir, "/var/lib/atoll", dir)
		for file, text := range objects.get(t, "ConfigMap", "atoll").Data {
			kubeCheck(t, os.WriteFile(filepath.Join(dir, file), []byte(local.Replace(text)), 0o644))
		}
		container := objects.get(t, "StatefulSet", name).Spec.Template.Spec.Containers[0]
		argv, env, err := container.resolve(append(objects, chartForgeSecret()), name+"-0", "127.0.0.1")
		kubeCheck(t, err)
		if !slices.Contains(env, "ATOLL_MAX_FORMAT=1") {
			t.Errorf("%s does not get maxFormat", name)
		}
		for i := range argv {
			argv[i] = local.Replace(argv[i])
		}
		port, peerPort := harness.FreePort(t), harness.FreePort(t)
		cmd := exec.Command(binary(), append(argv[1:], "--listen-addr=127.0.0.1",
			fmt.Sprint("--port=", port), fmt.Sprint("--cluster-port=", peerPort), fmt.Sprint("--join=127.0.0.1:", peerPort))...)
		cmd.Env = slices.Concat(env, []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")})
		server := harness.StartProcess(t, cmd, filepath.Join(dir, "log"))
		harness.Eventually(t, name+" to pass its startup probe", func() bool {
			if !server.Running() {
				t.Fatalf("%s ended", name)
			}
			return container.Startup.passes(fmt.Sprint("127.0.0.1:", port))
		})
		if container.Readiness.passes(fmt.Sprint("127.0.0.1:", port)) {
			t.Errorf("%s is ready without its peers", name)
		}
		if strings.Contains(server.Tail(), "no effect") {
			t.Errorf("%s ignores a setting", name)
		}
	}
}

func (p *kubeProbe) passes(addr string) bool {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Get("http://" + addr + p.Get.Path)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
