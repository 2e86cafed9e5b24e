package workflow_test

import (
	"os"
	"testing"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/providers"
	"github.com/atoll/atoll/tests/harness"
)

func TestStopEndsAnInitThatWaitsOrDownloads(t *testing.T) {
	p, registry := newProject(t, "tofu"), harness.StartRegistry(t)
	p.Providers, p.Env = providers.Cache{Dir: t.TempDir(), Limit: 1 << 30}, append(p.Env, registry.Env...)
	p.write("main.tf", `provider "local" {}`)
	release := registry.Hold(t)
	first := p.start(fsm.RunPlan, sh("tofu1.11.0 init; echo went on"))
	harness.Eventually(t, "the download", func() bool { return registry.Downloads("local") == 1 })
	for _, step := range []config.Step{builtIn(config.StepInit), sh("tofu1.11.0 init")} {
		waiter := p.start(fsm.RunPlan, step)
		waiter.awaitLog("Waiting for another run")
		waiter.stop()
		waiter.wait().expect(fsm.RunCancelled)
	}
	first.stop()
	first.wait().expect(fsm.RunCancelled)

	release()
	p.do(fsm.RunPlan, envFrom("PATH", `echo "/nowhere:$PATH"`), sh("tofu1.11.0 init")).succeeds()
	p.do(fsm.RunPlan, sh("rm -r .terraform*"), builtIn(config.StepInit)).succeeds()
	if got := registry.Downloads("local"); got != 2 {
		t.Errorf("%d downloads, want the stopped one and one more", got)
	}
}

func TestInheritedPluginCacheIsDropped(t *testing.T) {
	p := newProject(t, "")
	p.Env = append(p.Env, "TF_PLUGIN_CACHE_DIR=/shared")
	p.do(fsm.RunPlan, sh(`echo "${TF_PLUGIN_CACHE_DIR-unset}"`)).succeeds("unset")
}

func TestScriptsAndTerragruntUseTheCache(t *testing.T) {
	withBoth(t, func(p *project) {
		registry, shared := harness.StartRegistry(p), p.TempDir()
		p.Providers, p.Env = providers.Cache{Dir: p.TempDir(), Limit: 1 << 30}, append(p.Env, registry.Env...)
		p.write("main.tf", `provider "local" {}`)
		p.do(fsm.RunPlan, sh(`cd /; TF_DATA_DIR=.data $TF -chdir="$DIR" init`)).succeeds()
		p.do(fsm.RunPlan, withTerragrunt(p), setEnv("TF_PLUGIN_CACHE_DIR", shared), sh("terragrunt plan")).succeeds()
		if written, _ := os.ReadDir(shared); len(written) > 0 || registry.Downloads("local") != 1 {
			p.Errorf("a shared cache got %v, after %d downloads", written, registry.Downloads("local"))
		}
	})
}
