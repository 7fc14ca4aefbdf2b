// Package testprog runs real programs for tests: Redis, nginx, a browser, and
// the sluice binary itself.
package testprog

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Root returns the directory of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Find returns the path of the first of the named programs that is installed,
// on PATH or in the checkout's .tools/bin. When none is, the test is skipped,
// or fails under "make test", which has installed them all.
func Find(t testing.TB, names ...string) string {
	t.Helper()
	// Debian keeps nginx in /usr/sbin, which is on the PATH of root alone.
	dirs := []string{"", filepath.Join(Root(), ".tools", "bin"), "/usr/sbin"}
	for _, name := range names {
		for _, dir := range dirs {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path
			}
		}
	}
	if os.Getenv("SLUICE_REQUIRE_PROGRAMS") != "" {
		t.Fatalf("%s is not installed, and \"make test\" skips nothing", names[0])
	}
	t.Skipf("%s is not installed; \"make test\" installs it", names[0])
	return ""
}

// Samples returns a path under $SLUICE_SAMPLES, a directory of outside data
// that is not part of the repository. The test is skipped when that is unset.
func Samples(t testing.TB, elem ...string) string {
	t.Helper()
	dir := os.Getenv("SLUICE_SAMPLES")
	if dir == "" {
		t.Skip("SLUICE_SAMPLES does not name a directory of sample data")
	}
	return filepath.Join(append([]string{dir}, elem...)...)
}

// Build compiles a main package, named relative to the test's directory, and
// returns the path of a program that lasts as long as the test.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), filepath.Base(pkg))
	if out, err := exec.Command("go", "build", "-o", path, pkg).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return path
}

// Sluice returns the path of the sluice binary, built from this checkout.
func Sluice(t testing.TB) string {
	t.Helper()
	path, err := buildOnce()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var buildOnce = sync.OnceValues(build)

// build keeps one binary for the tests of all packages. They run as separate
// processes, hence the file lock; go build leaves a current binary untouched.
func build() (string, error) {
	dir := filepath.Join(Root(), ".tools", "build")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "lock")).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()

	cmd := exec.Command("go", "build", "-tags", "grpcnotrace", "-o", dir+string(filepath.Separator), "./cmd/sluice")
	cmd.Dir = Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building sluice: %w\n%s", err, out)
	}
	return exec.LookPath(filepath.Join(dir, "sluice"))
}
