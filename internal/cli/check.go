package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/policy/config"
)

func newCheck() *cobra.Command {
	return &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a policy",
		Long: "Check reads a policy and its clients file, and lists every error, or else every warning.\n" +
			"It opens no connection. It exits 0 for a valid policy, warnings or not, and 2 for an invalid one.",
		Example: "  sluice check policy.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := config.Load(args[0], config.Options{})
			if err != nil {
				// On lines of their own, where an editor finds them.
				fmt.Fprintln(cmd.ErrOrStderr(), err)
				return usageErrorf("%s is not a valid policy", args[0])
			}
			for _, w := range p.Warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), config.Problem{At: w.At, Message: "warning: " + w.Message})
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s, %s\n", args[0],
				counted(len(p.Rules), "rule"), counted(len(p.Clients.Listed), "API key"), counted(len(p.Warnings), "warning"))
			return err
		},
	}
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
