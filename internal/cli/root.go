// Package cli is the sluice command line: flags and wiring, a file for each
// subcommand.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2 // wrong usage or an invalid policy
)

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "sluice",
		Short:         "Sluice limits the rate of API calls",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	addVersionFlag(root)
	root.AddCommand(newCheck())
	root.AddCommand(newExplain())
	root.AddCommand(newDocs())
	root.AddCommand(newReplay())
	root.AddCommand(newLookup())
	root.AddCommand(newUsage())
	root.AddCommand(newReset())
	root.AddCommand(newOverride())
	root.AddCommand(newGrant())
	root.AddCommand(newBlock())
	root.AddCommand(newControls())
	root.AddCommand(newRevoke())
	root.AddCommand(newPurge())
	root.AddCommand(newReport())
	root.AddCommand(newRefusals())
	root.AddCommand(newServe())
	root.AddCommand(newReload())
	root.AddCommand(newDemo())
	root.AddCommand(newVersion())
	root.AddCommand(newChunk())
	return root
}

// Run runs the command that args name and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRoot()
	root.SetArgs(append([]string{}, args...)) // cobra reads os.Args in place of nil
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := false
	for _, cmd := range root.Commands() {
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started = true
			return run(cmd, args)
		}
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintf(stderr, "sluice: %v\n", err)
	if !started { // cobra refused the flags or arguments
		fmt.Fprintf(stderr, "Run \"%s --help\" for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	if _, ok := errors.AsType[usageError](err); ok {
		return exitUsage
	}
	return exitFailure
}

// A usageError is a mistake in the command or its policy, as opposed to a
// failure in carrying it out.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}
