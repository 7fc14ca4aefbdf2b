// Sluice limits the rate of API calls. Run "sluice help" for its commands.
package main

import (
	"context"
	"os"

	"github.com/redis/go-redis/v9/logging"

	"github.com/sluice/sluice/internal/cli"
)

func main() {
	logging.Disable() // it would print every failed dial; the store logs an outage once
	os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
