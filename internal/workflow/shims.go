package workflow

import (
	"fmt"

	"github.com/atoll/atoll/internal/providers"
	"github.com/atoll/atoll/internal/terraform"
)

func (s Stage) cache() providers.Run { return providers.Run{Cache: s.Providers, Scratch: s.Scratch} }

// withShims returns env with a PATH on which a custom command's calls of
// Terraform go through Atoll.
func (x *execution) withShims(env environment) environment {
	path, err := terraform.Intercept(x.cache(), env.get("PATH"))
	if err != nil {
		x.session.Print(fmt.Sprintf("Atoll cannot follow this step's calls of Terraform: %v", err))
	}
	if path == env.get("PATH") {
		return env
	}
	return append(env, "PATH="+path)
}
