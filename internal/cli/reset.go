package cli

import (
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/admin"
)

func newReset() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reset RULE KEY",
		Short:   "Give a client its full allowance again, on a running instance",
		Long:    "Give a client the full allowance of a rule again. With Redis, that holds on\nevery instance. The instance logs the reset.\n\n" + keyHelp,
		Example: "  sluice reset api acme\n  sluice reset login 203.0.113.7 --admin 10.0.0.5:9090",
	}
	return callingAdmin(cmd, "reset ", func(remote *admin.Remote, rule string, key any) (*admin.Usage, error) {
		return remote.Reset(cmd.Context(), rule, key)
	})
}
