package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/admin"
	"github.com/sluice/sluice/internal/policy/config"
)

func newPurge() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge CLIENT",
		Short: "Drop cached answers about API keys, on a running instance",
		Long: "Drop what clients.lookup has answered about a client's API keys, so that the next\nrequest asks again. " +
			"With --key-stdin, do so for one key, also one that was unknown.\n\n" + tokenHelp,
		Example: "  sluice purge acme\n  sluice purge --key-stdin < key.txt",
		Args:    cobra.MaximumNArgs(1),
	}
	// A key among the arguments could be read by any user of the machine.
	fromStdin := cmd.Flags().Bool("key-stdin", false, "read an API key from standard input, in place of CLIENT")
	connect := addAdminFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *fromStdin == (len(args) == 1) {
			return usageErrorf("name a client, as in: sluice purge acme; or give a key with --key-stdin")
		}
		var wanted admin.PurgeRequest
		if *fromStdin {
			key, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), 2*config.MaxAPIKey))
			if err != nil {
				return err
			}
			wanted.APIKey = string(key)
		} else {
			wanted.Client = args[0]
		}
		remote, err := connect()
		if err != nil {
			return err
		}
		purged, err := remote.Purge(cmd.Context(), wanted)
		if err != nil {
			return explainAdminError(err)
		}
		if *asJSON {
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(purged)
		} else {
			printPurged(cmd.OutOrStdout(), purged)
		}
		if purged.Note != "" {
			return errors.New(purged.Note)
		}
		return err
	}
	return cmd
}

func printPurged(out io.Writer, purged *admin.Purged) {
	fmt.Fprintf(out, "Cached answers dropped on this instance: %d.\n", *purged.Purged)
	if purged.Shared {
		fmt.Fprintln(out, "The other instances drop theirs within two seconds.")
	}
}
