// Sluice limits the rate of API calls. Run "sluice help" for its commands.
package main

import (
	"context"
	"os"

	"github.com/sluice/sluice/internal/cli"
)

func main() {
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
