package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/cli/reloadsocket"
)

func newReload() *cobra.Command {
	return &cobra.Command{
		Use:   "reload SOCKET",
		Short: "Have a running Sluice read its policy again",
		Long: "Reload asks the sluice serve that was started with --reload-socket SOCKET, and waits for the result.\n" +
			"It exits 0 only if the whole policy is now in force.",
		Example: "  sluice reload /run/sluice/reload.sock",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := reloadsocket.Request(cmd.Context(), args[0]); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "The policy was reloaded.")
			return err
		},
	}
}
