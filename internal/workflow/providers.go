package workflow

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/atoll/atoll/internal/proc"
	"github.com/atoll/atoll/internal/providers"
)

func (s Stage) cache() providers.Run { return providers.Run{Cache: s.Providers, Scratch: s.Scratch} }

// withProviderCache calls execute to run a built-in init with the provider
// cache.
func (x *execution) withProviderCache(cmd *exec.Cmd, execute func() error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		select {
		case <-x.session.Stopping():
			cancel()
		case <-ctx.Done():
		}
	}()
	err := x.cache().Init(ctx, cmd, x.session.Print, execute)
	if errors.Is(err, context.Canceled) {
		return proc.ErrStopped
	}
	return err
}

// withShims returns env with a PATH on which a custom command's inits use the
// provider cache.
func (x *execution) withShims(env environment) environment {
	path, err := x.cache().Intercept(env.get("PATH"))
	if err != nil {
		x.session.Print(fmt.Sprintf("Atoll's provider cache is not used: %v", err))
	}
	if path == env.get("PATH") {
		return env
	}
	return append(env, "PATH="+path)
}
