// Atoll runs Terraform and OpenTofu from pull requests, on a cluster that
// survives the loss of machines.
package main

import (
	"context"
	"os"

	"github.com/atoll/atoll/internal/cli"
)

func main() {
	cli.HideSecretArguments()
	os.Exit(cli.Main(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr))
}
