package deploy

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/atoll/atoll/tests/harness"
)

// kubeObject has the fields that the tests read, of every kind. The API's JSON is YAML too.
type kubeObject struct {
	Kind     string
	Metadata struct {
		Name, UID           string
		Labels, Annotations map[string]string
		DeletionTimestamp   string `yaml:"deletionTimestamp"`
		Generation          int
	}
	Data   map[string]string
	Spec   kubeSpec
	Status struct {
		ObservedGeneration int    `yaml:"observedGeneration"`
		CurrentHealthy     int    `yaml:"currentHealthy"`
		DisruptionsAllowed int    `yaml:"disruptionsAllowed"`
		UpdateRevision     string `yaml:"updateRevision"`
	}
}

type kubeSpec struct {
	// Of a StatefulSet or a Job.
	Template *kubeObject
	// Of a Service.
	Selector        map[string]any
	ClusterIP       string `yaml:"clusterIP"`
	PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
	// Of an Ingress.
	Rules []struct {
		HTTP struct {
			Paths []struct {
				Path string
				Type string `yaml:"pathType"`
			}
		}
	}
	// Of a NetworkPolicy.
	Ingress []struct {
		Ports []struct{ Port int }
		From  []struct {
			Pods struct {
				Labels map[string]any `yaml:"matchLabels"`
			} `yaml:"podSelector"`
		}
	}
	// Of a Pod.
	Hostname, Subdomain string
	Containers          []kubeContainer
	InitContainers      []kubeContainer `yaml:"initContainers"`
	RestartPolicy       string          `yaml:"restartPolicy"`
	Account             string          `yaml:"serviceAccountName"`
	Grace               int             `yaml:"terminationGracePeriodSeconds"`
	Security            struct {
		User    int `yaml:"runAsUser"`
		Group   int `yaml:"runAsGroup"`
		FSGroup int `yaml:"fsGroup"`
	} `yaml:"securityContext"`
	Volumes []struct {
		Name      string
		ConfigMap *kubeRef `yaml:"configMap"`
		Claim     *struct {
			Name string `yaml:"claimName"`
		} `yaml:"persistentVolumeClaim"`
	}
}

type kubeContainer struct {
	Command, Args []string
	WorkingDir    string `yaml:"workingDir"`
	Env           []struct {
		Name, Value string
		From        struct {
			Field *struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
			ConfigMap *kubeRef `yaml:"configMapKeyRef"`
			Secret    *kubeRef `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Resources struct{ Requests map[string]string }
	Startup   *kubeProbe `yaml:"startupProbe"`
	Readiness *kubeProbe `yaml:"readinessProbe"`
}

type kubeProbe struct {
	Get   struct{ Path string } `yaml:"httpGet"`
	Delay int                   `yaml:"initialDelaySeconds"`
}

type kubeRef struct {
	Name, Key string
	Optional  bool
}

// matches reports whether a selector takes the object.
func (o kubeObject) matches(selector map[string]any) bool {
	for key, value := range selector {
		if o.Metadata.Labels[key] != value {
			return false
		}
	}
	return true
}

type kubeObjects []kubeObject

func (list kubeObjects) find(kind, name string) (kubeObject, bool) {
	i := slices.IndexFunc(list, func(o kubeObject) bool { return o.Kind == kind && o.Metadata.Name == name })
	if i < 0 {
		return kubeObject{}, false
	}
	return list[i], true
}

func (list kubeObjects) get(t *testing.T, kind, name string) kubeObject {
	t.Helper()
	o, ok := list.find(kind, name)
	if !ok {
		t.Fatalf("there is no %s %s", kind, name)
	}
	return o
}

// kubeServiceLinks is what Kubernetes may add for the chart's Service.
var kubeServiceLinks = []string{"ATOLL_PORT=tcp://10.96.0.9:4141", "ATOLL_PORT_4141_TCP=tcp://10.96.0.9:4141", "ATOLL_SERVICE_HOST=10.96.0.9", "ATOLL_SERVICE_PORT=4141"}

var kubeVariable = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// resolve works out a container's command line and environment, as a kubelet does for Atoll's image.
func (c kubeContainer) resolve(sources kubeObjects, podName, podIP string) (argv, env []string, err error) {
	values := map[string]string{"$$": "$"}
	env = slices.Clone(kubeServiceLinks)
	for _, e := range c.Env {
		kind, ref := "ConfigMap", e.From.ConfigMap
		if e.From.Secret != nil {
			kind, ref = "Secret", e.From.Secret
		}
		if e.From.Field != nil {
			e.Value = map[string]string{"metadata.name": podName, "status.podIP": podIP}[e.From.Field.Path]
		} else if ref != nil {
			source, _ := sources.find(kind, ref.Name)
			var ok bool
			if e.Value, ok = source.Data[ref.Key]; !ok && ref.Optional {
				continue
			} else if !ok {
				return nil, nil, fmt.Errorf("%s %s has no key %s", kind, ref.Name, ref.Key)
			}
		}
		if kind == "Secret" {
			plain, err := base64.StdEncoding.DecodeString(e.Value)
			if err != nil {
				return nil, nil, err
			}
			e.Value = string(plain)
		}
		values["$("+e.Name+")"], env = e.Value, append(env, e.Name+"="+e.Value)
	}
	if c.Command == nil {
		c.Command = []string{"atoll"}
	}
	for _, arg := range slices.Concat(c.Command, c.Args) {
		argv = append(argv, kubeVariable.ReplaceAllStringFunc(arg, func(name string) string {
			if value, ok := values[name]; ok {
				return value
			}
			return name
		}))
	}
	return argv, env, nil
}

func chartDir() string { return filepath.Join(harness.Root(), "deploy", "helm", "atoll") }

// kubeEnv leaves helm and kubectl no settings but those in home.
func kubeEnv(home string) []string {
	return []string{"HOME=" + home, "KUBECONFIG=" + filepath.Join(home, "kubeconfig"), "PATH=" + os.Getenv("PATH")}
}

// kubeTool runs helm or kubectl. Its error has the complaint.
func kubeTool(t *testing.T, home, stdin, tool string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.Command(harness.Tool(t, tool), args...)
	cmd.Env = kubeEnv(home)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", tool, args[0], err, out, &stderr)
	}
	return string(out), err
}

// chartTemplate renders the chart with values, and then flags.
func chartTemplate(t *testing.T, values string, flags ...string) (string, error) {
	t.Helper()
	return kubeTool(t, t.TempDir(), values, "helm", append([]string{"template", "atoll", chartDir(), "--namespace=atoll", "--values=-"}, flags...)...)
}

func chartRender(t *testing.T, values string, flags ...string) (list kubeObjects) {
	t.Helper()
	text, err := chartTemplate(t, values, flags...)
	kubeCheck(t, err)
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		var o kubeObject
		if err = documents.Decode(&o); errors.Is(err, io.EOF) {
			return list
		}
		kubeCheck(t, err)
		list = append(list, o)
	}
}

func kubeCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
