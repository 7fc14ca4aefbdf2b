package released_test

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testprog"
)

// A line of flags.txt is a command, or a command and one flag: "sluice check -h --help".
func TestCommandsKeepTheirFlags(t *testing.T) {
	helps := map[string]string{}
	for _, line := range fixtureLines(t, "flags.txt") {
		command, flag, hasFlag := strings.Cut(line, " -")
		if !hasFlag {
			args := append(strings.Fields(command)[1:], "--help")
			helps[command] = run(t, args...)
			if !strings.Contains(helps[command], "Usage:\n  "+command) {
				t.Errorf("%q is no longer a command", command)
			}
			continue
		}
		listed := regexp.MustCompile(`(?m)^ {2,6}(-\w, )?-` + strings.ReplaceAll(flag, " ", ", ") + `\s`)
		if !listed.MatchString(helps[command]) {
			t.Errorf("%q no longer has the flag -%s", command, flag)
		}
	}
}

func TestPoliciesStillLoad(t *testing.T) {
	for _, name := range []string{"ANTHROPIC_API_KEY", "JWT_SECRET", "MISTRAL_API_KEY", "OPENAI_API_KEY", "SLUICE_ADMIN_TOKEN"} {
		t.Setenv(name, "a-secret-of-at-least-thirty-two-characters")
	}
	t.Setenv("SLUICE_REDIS_URL", "redis://127.0.0.1:6379") // check opens no connection
	checked := 0
	err := filepath.WalkDir(filepath.Join(fixtures, "policies"), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "policy.yaml" {
			run(t, "check", path)
			checked++
		}
		return err
	})
	if err != nil || checked != 9 {
		t.Errorf("checked %d policies, want 9: %v", checked, err)
	}
}

// run returns the output of a sluice command that must succeed.
func run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := exec.Command(testprog.Sluice(t), args...).CombinedOutput()
	if err != nil {
		t.Errorf("sluice %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}
