package goapi_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/goapi"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

var update = flag.Bool("update", false, "rewrite api.txt")

func TestExportedAPIIsAsRecorded(t *testing.T) {
	api := goapi.Load(t).Lines
	path := filepath.Join(testprog.Root(), "api.txt")
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(api, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(api, line) {
			t.Errorf("removed or changed, which breaks programs that use it: %s", line)
		}
	}
	for _, line := range api {
		if !slices.Contains(recorded, line) {
			t.Errorf("new; run \"make api\" to promise it: %s", line)
		}
	}
}
