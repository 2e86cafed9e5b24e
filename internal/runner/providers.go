package runner

import (
	"path/filepath"

	"github.com/atoll/atoll/internal/providers"
)

// providerCache returns the cache that runs use. It is the zero Cache if caching is off.
func (r *Runner) providerCache() providers.Cache {
	if r.cfg.ProviderCacheSize == 0 {
		return providers.Cache{}
	}
	return r.providersOnDisk()
}

// providersOnDisk returns the cache that the janitor trims. If caching is off its limit
// is 0, so the janitor empties it.
func (r *Runner) providersOnDisk() providers.Cache {
	return providers.Cache{Dir: filepath.Join(r.cfg.DataDir, "providers"), Limit: r.cfg.ProviderCacheSize}
}

// trimProviders trims the cache to its limit, or removes every unused provider if disk
// space is low.
func (r *Runner) trimProviders() error {
	cache := r.providersOnDisk()
	if r.shortage().ofDisk() {
		cache.Limit = 0
	}
	return cache.Trim()
}
