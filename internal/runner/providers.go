package runner

import (
	"path/filepath"

	"github.com/atoll/atoll/internal/providers"
)

// providerCache is the cache that runs use, or none.
func (r *Runner) providerCache() providers.Cache {
	if r.cfg.ProviderCacheSize == 0 {
		return providers.Cache{}
	}
	return r.providersOnDisk()
}

// providersOnDisk is what the janitor trims: to nothing if the cache is off.
func (r *Runner) providersOnDisk() providers.Cache {
	return providers.Cache{Dir: filepath.Join(r.cfg.DataDir, "providers"), Limit: r.cfg.ProviderCacheSize}
}

// trimProviders gives up every unused provider when the disk is short.
func (r *Runner) trimProviders() error {
	cache := r.providersOnDisk()
	if r.whyUnschedulable() != "" {
		cache.Limit = 0
	}
	return cache.Trim()
}
