package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/database/records"
)

func newRefusals() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "refusals [CLIENT]",
		Short: "Show who was refused and why, from a running instance's records",
		Long:  "List refusals, newest first. Those that were alike within a minute share a line.\n\n" + timesHelp,
		Example: "  sluice refusals acme --at 14:03\n" +
			"  sluice refusals --address 203.0.113.7\n" +
			"  sluice refusals --request-id 4f9c2a",
		Args: cobra.MaximumNArgs(1),
	}
	parameters := addParameterFlags(cmd.Flags(),
		parameterFlag{"at", "within five minutes of this `TIME`, such as 14:03, or on this date"},
		parameterFlag{"address", "only from this IP `ADDRESS`"},
		parameterFlag{"request-id", "only the request with this `ID`"})
	cmd.Flags().FuncP("lines", "n", "show at most this `NUMBER` (default 100)", func(value string) error {
		parameters.Set("n", value)
		return nil
	})
	connect := addAdminFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			parameters.Add("client", args[0])
		}
		remote, err := connect()
		if err != nil {
			return err
		}
		found, err := remote.Refusals(cmd.Context(), parameters)
		if err != nil {
			return explainAdminError(err)
		}
		defer warnIfIncomplete(cmd, found.Complete)
		if *asJSON {
			return json.NewEncoder(cmd.OutOrStdout()).Encode(found)
		}
		return printRefusals(cmd.OutOrStdout(), found)
	}
	return cmd
}

func printRefusals(out io.Writer, found *records.Refusals) error {
	zone, err := time.LoadLocation(found.Timezone)
	if err != nil {
		return err
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Refusals %s, newest first (%s):\n", whose(found.Shared), found.Timezone)
	if len(found.Refusals) == 0 {
		fmt.Fprintln(w, cmp.Or(found.Note, "none"))
		return w.Flush()
	}
	printRow(w, []string{"TIME", "CLIENT", "ADDRESS", "RULE", "LIMIT", "STATUS", "CODE", "COUNT", "FIRST REQUEST ID"})
	for _, r := range found.Refusals {
		firstID := ""
		if len(r.RequestIDs) > 0 {
			firstID = r.RequestIDs[0]
		}
		code := cell(r.Code, "-")
		if r.Degraded {
			code += " (degraded)"
		}
		printRow(w, []string{
			time.Unix(r.Time, 0).In(zone).Format(time.DateTime),
			cell(r.Client, "(unknown)"),
			cell(r.Address, "-"),
			cell(r.Rule, "-"),
			cell(r.Limit, "-"),
			fmt.Sprint(r.Status),
			code,
			fmt.Sprint(r.Count),
			cell(firstID, "-"),
		})
	}
	if slices.ContainsFunc(found.Refusals, func(r records.Refusal) bool { return r.Degraded }) {
		fmt.Fprintln(w, "Degraded: Redis did not answer, so on_failure decided, without the fleet's counts.")
	}
	if found.More {
		fmt.Fprintln(w, "There are older ones too. Narrow the search, or raise --lines.")
	}
	return w.Flush()
}
