package goapi_test

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// Once any code can call a method by a computed name, as a template does, the
// linker keeps every exported method. docs/performance.md says what that costs.
func TestTheLinkerCanDropUnusedMethods(t *testing.T) {
	build := exec.Command("go", "build", "-tags", "grpcnotrace", "-ldflags=-s -w -dumpdep", "-o", filepath.Join(t.TempDir(), "sluice"), "./cmd/sluice")
	build.Dir = testprog.Root()
	references, err := build.CombinedOutput()
	assert.NoError(t, err)
	if !bytes.Contains(references, []byte("-> main.main")) {
		t.Fatal("the linker did not list its references")
	}
	for line := range bytes.Lines(references) {
		if bytes.HasSuffix(line, []byte("<ReflectMethod>\n")) {
			t.Errorf("this keeps unused methods, and makes the binary a third larger: %s", line)
		}
	}
}
