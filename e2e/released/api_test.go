// Package released_test checks that what the first release offered still works.
// The files in testdata/04d0f5b come from that release, but for listeners.yaml
// and redis.yaml, which it served while the rest was recorded (see -record).
// Never change them: a failure here means that an upgrade would break a user's program.
package released_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/goapi"
)

const fixtures = "testdata/04d0f5b"

func fixtureLines(t *testing.T, name string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(fixtures, name))
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 0 {
		t.Fatalf("%s is empty", name)
	}
	return lines
}

func TestGoAPIStillHolds(t *testing.T) {
	aliases := map[string]string{}
	for _, line := range fixtureLines(t, "aliases.txt") {
		internal, public, _ := strings.Cut(line, " ")
		aliases[internal] = public
	}
	api := goapi.Load(t)
	for _, line := range goapi.WithPublicNames(fixtureLines(t, "api.txt"), aliases) {
		if !slices.Contains(api.Lines, line) {
			t.Errorf("released, and now removed or changed: %s", line)
		}
	}
	for _, name := range fixtureLines(t, "comparable.txt") {
		if !slices.Contains(api.Comparable, name) {
			t.Errorf("%s no longer works with == or as a map key; put a new slice, map or func behind a pointer", name)
		}
	}
}
