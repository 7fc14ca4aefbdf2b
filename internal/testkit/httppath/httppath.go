// Package httppath runs a package's tests on each of the gateway's two HTTP/1.1 paths.
package httppath

import (
	"fmt"
	"os"
	"testing"
)

// variable holds the value of fast_path. Setting it by hand runs that path alone.
const variable = "SLUICE_TEST_FAST_PATH"

// RunOnEach is the body of a TestMain. It runs the tests with the fast path, and then without.
func RunOnEach(m *testing.M) {
	if os.Getenv(variable) != "" {
		os.Exit(m.Run())
	}
	for _, value := range []string{"true", "false"} {
		_ = os.Setenv(variable, value) // the name is valid
		if code := m.Run(); code != 0 {
			fmt.Printf("These tests failed with %s=%s.\n", variable, value)
			os.Exit(code)
		}
	}
}

// IsFast reports whether this run has the fast path.
func IsFast() bool { return os.Getenv(variable) != "false" }

// PolicyLine is the line that gives a policy this run's path.
func PolicyLine() string {
	if IsFast() {
		return ""
	}
	return "fast_path: false\n"
}
