package cli

import (
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// This file has what the commands report and refusals share.

const timesHelp = `Times are dates, RFC 3339 or Unix seconds, and are read in the policy's
records.timezone unless they name their own. The admin token, if there is one,
is read from $` + adminTokenVariable + `.`

// A parameterFlag is passed on to the admin API, which checks it.
type parameterFlag struct{ name, usage string }

// addParameterFlags defines the flags that every question about records takes,
// and others. The result is filled in as they are parsed.
func addParameterFlags(flags *pflag.FlagSet, others ...parameterFlag) url.Values {
	parameters := url.Values{}
	flags.SortFlags = false
	for _, f := range append(others,
		parameterFlag{"from", "start at this `TIME`"},
		parameterFlag{"to", "end just before this `TIME`"},
		parameterFlag{"client", `only the client with this ` + "`ID`" + `; "" is unknown callers`},
		parameterFlag{"tenant", "only the tenant with this `ID`"},
		parameterFlag{"rule", "only the rule with this `NAME`"},
	) {
		flags.Func(f.name, f.usage, func(value string) error {
			parameters.Add(strings.ReplaceAll(f.name, "-", "_"), value)
			return nil
		})
	}
	return parameters
}

func warnIfIncomplete(cmd *cobra.Command, complete bool) {
	if !complete {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning: some records of this time were lost or have expired, so this is incomplete")
	}
}

func whose(shared bool) string {
	if shared {
		return "across all instances"
	}
	return "on this instance"
}

// cell returns a name for a table, quoted if it could steer a terminal or break a column.
func cell(name, ifEmpty string) string {
	if name == "" {
		return ifEmpty
	}
	if strings.ContainsFunc(name, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(name)
	}
	return name
}

func printRow(w io.Writer, cells []string) {
	fmt.Fprintln(w, strings.Join(cells, "\t"))
}
