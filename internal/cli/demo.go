package cli

import (
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/cli/demo"
	"github.com/sluice/sluice/internal/listenguard"
)

func newDemo() *cobra.Command {
	var listen, admin string
	var traffic bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the gateway in front of a sample API, with commands to try",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log, err := newLog(cmd.ErrOrStderr(), "text", slog.LevelWarn)
			if err != nil {
				return err
			}
			options := demo.Options{Out: cmd.OutOrStdout(), Log: log, Traffic: traffic}
			if err := options.Listen.UnmarshalText([]byte(listen)); err != nil {
				return usageErrorf("--listen: %w", err)
			}
			// Prometheus has the same default port, and the guide says which one is used.
			if !cmd.Flags().Changed("admin") && !isFree(admin) {
				admin = "127.0.0.1:0"
			}
			if err := options.Admin.UnmarshalText([]byte(admin)); err != nil || !listenguard.Loopback(admin) {
				return usageErrorf("--admin: the demo has no admin token, so write a loopback address such as 127.0.0.1:9090")
			}
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			return demo.Run(ctx, options)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8080", "`ADDR` for the gateway")
	cmd.Flags().StringVar(&admin, "admin", "127.0.0.1:9090", "`ADDR` for the dashboard and metrics")
	cmd.Flags().BoolVar(&traffic, "traffic", true, "simulate visitors, to fill the dashboard; --traffic=false for none")
	return cmd
}

func isFree(address string) bool {
	l, err := net.Listen("tcp", address)
	return err == nil && l.Close() == nil
}
