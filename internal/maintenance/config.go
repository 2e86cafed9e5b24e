package maintenance

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/atoll/atoll/internal/config"
)

// Config holds the maintenance groups.
type Config struct{ Groups []config.MaintenanceGroup }

// Load reads --maintenance-config. With no path there is only the default group.
func Load(path string) (Config, error) {
	var data []byte
	if path != "" {
		f, err := os.Open(path)
		if err != nil {
			return Config{}, err
		}
		defer func() { _ = f.Close() }()
		if data, err = io.ReadAll(io.LimitReader(f, config.MaxFile+1)); err != nil {
			return Config{}, err
		}
	}
	groups, err := config.ParseMaintenance(path, data)
	return Config{groups}, err
}

// Group returns the group of that name.
func (c Config) Group(name string) (config.MaintenanceGroup, error) {
	var names []string
	for _, g := range c.Groups {
		if g.Name == name {
			return g, nil
		}
		names = append(names, g.Name)
	}
	return config.MaintenanceGroup{}, fmt.Errorf("--maintenance-config has no group %.80q, only %s", name, strings.Join(names, ", "))
}
