package cli

import (
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/admin"
	"github.com/sluice/sluice/internal/policy/rules"
)

func newReset() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reset RULE KEY",
		Short:   "Give a client its full allowance again, on a running instance",
		Long:    "Give a client the full allowance of a rule again. With Redis, that holds on\nevery instance. \"sluice controls --all\" lists it afterwards.\n\n" + keyHelp,
		Example: "  sluice reset api acme\n  sluice reset login 203.0.113.7 --admin 10.0.0.5:9090",
	}
	note := cmd.Flags().String("note", "", "`TEXT` to keep with it, such as the reason")
	return callingAdmin(cmd, "reset ", func(remote *admin.Remote, rule string, key rules.Key) (*admin.Usage, error) {
		return remote.Reset(cmd.Context(), rule, key, *note)
	})
}
