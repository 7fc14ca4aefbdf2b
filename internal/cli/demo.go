package cli

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/demo"
)

func newDemo() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run the gateway in front of a sample API, with commands to try",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			log, err := newLog(cmd.ErrOrStderr(), "text", slog.LevelWarn)
			if err != nil {
				return err
			}
			options := demo.Options{Out: cmd.OutOrStdout(), Log: log}
			if err := options.Listen.UnmarshalText([]byte(listen)); err != nil {
				return usageErrorf("--listen: %w", err)
			}
			ctx, stop := untilStopped(cmd.Context())
			defer stop()
			return demo.Run(ctx, options)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:8080", "`ADDR` for the gateway")
	return cmd
}
