package harness

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
)

// Cloud stands in for as much of HCP Terraform as a plan needs. It has two
// empty workspaces, named for their execution modes: "local" and "remote".
type Cloud struct {
	// RC is a value for TF_CLI_CONFIG_FILE that leads to it.
	RC string

	uploads atomic.Int32
}

// StartCloud starts a Cloud on loopback that lives as long as t.
func StartCloud(t T) *Cloud {
	t.Helper()
	c := &Cloud{RC: filepath.Join(t.TempDir(), "cloud.tfrc")}
	config := fmt.Sprintf(`disable_checkpoint = true
host "cloud.localhost" {
  services = { "tfe.v2" = "%[1]s/api/v2/", "tfe.v2.1" = "%[1]s/api/v2/" }
}
credentials "cloud.localhost" { token = "test" }
`, serve(t, loopback, c))
	check(t, os.WriteFile(c.RC, []byte(config), 0o644), "write the CLI configuration")
	return c
}

// Config is the block that puts a project in a workspace.
func (c *Cloud) Config(workspace string) string {
	return fmt.Sprintf(`terraform {
  cloud {
    hostname     = "cloud.localhost"
    organization = "ops"
    workspaces { name = %q }
  }
}
`, workspace)
}

// RemoteRuns counts the attempts to upload a configuration, with which every remote run begins.
func (c *Cloud) RemoteRuns() int { return int(c.uploads.Load()) }

func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/vnd.api+json")
	w.Header().Set("TFP-API-Version", "2.6")
	reply := func(kind, id, attributes string) {
		_, _ = fmt.Fprintf(w, `{"data":{"type":%q,"id":%q,"attributes":{%s}}}`, kind, id, attributes)
	}
	path := strings.TrimPrefix(r.URL.Path, "/api/v2/")
	switch name, isWorkspace := strings.CutPrefix(path, "organizations/ops/workspaces/"); {
	case path == "ping":
		w.WriteHeader(http.StatusNoContent)
	case path == "organizations/ops/entitlement-set":
		reply("entitlement-sets", "org-ops", `"operations":true,"state-storage":true`)
	case isWorkspace:
		reply("workspaces", "ws-"+name, fmt.Sprintf(`"name":%[1]q,"execution-mode":%[1]q,"operations":%[2]t,"terraform-version":"latest",`+
			`"permissions":{"can-queue-run":true,"can-queue-apply":true}`, name, name == "remote"))
	case strings.HasSuffix(path, "/actions/lock"), strings.HasSuffix(path, "/actions/unlock"):
		reply("workspaces", "ws-local", "")
	case strings.HasSuffix(path, "vars"):
		_, _ = w.Write([]byte(`{"data":[]}`))
	case strings.HasSuffix(path, "/configuration-versions"):
		c.uploads.Add(1)
		w.WriteHeader(http.StatusForbidden)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}
