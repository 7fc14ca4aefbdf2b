package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/cli"
)

func TestCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		policy, stdout, stderr string
		code                   int
	}{
		{"rules: [{name: api, limits: 1/s}]", "p.yaml is valid: 1 rule, 0 API keys, 0 warnings\n", "", 0},
		{"rules: [{name: api, limits: 1/s, key: user}]", "p.yaml is valid: 1 rule, 0 API keys, 1 warning\n", "p.yaml:1:39: warning: key user has no source", 0},
		{"rules: [{name: api, limts: 1/s}]\nlisten: x", "", "p.yaml:1:21: unknown key \"limts\" in rule \"api\"; did you mean \"limits\"?\np.yaml:2:9: listen:", 2},
	} {
		if err := os.WriteFile("p.yaml", []byte(c.policy), 0o600); err != nil {
			t.Fatal(err)
		}
		var stdout, stderr strings.Builder
		code := cli.Run(t.Context(), []string{"check", "p.yaml"}, strings.NewReader(""), &stdout, &stderr)
		if code != c.code || stdout.String() != c.stdout || !strings.HasPrefix(stderr.String(), c.stderr) {
			t.Errorf("%s\ngot exit %d, %q and %q", c.policy, code, &stdout, &stderr)
		}
	}
}

func TestCheckAgainstThePolicyInForce(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, policy := range map[string]string{
		"old.yaml": "rules: [{name: api, limits: 10/d}]",
		"new.yaml": "rules: [{name: api, limits: [{rate: 10/d, burst: 5}]}]",
	} {
		if err := os.WriteFile(name, []byte(policy), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		against, stdout, stderr string
		code                    int
	}{
		{"old.yaml", "1 warning\n", `new.yaml:1:9: warning: rule "api": limit "86400s" changes from fixed-window to token-bucket`, 0},
		{"new.yaml", "0 warnings\n", "", 0},
		{"missing.yaml", "", "missing.yaml is not a valid policy", 2},
	} {
		var stdout, stderr strings.Builder
		code := cli.Run(t.Context(), []string{"check", "new.yaml", "--against", c.against}, strings.NewReader(""), &stdout, &stderr)
		if code != c.code || !strings.HasSuffix(stdout.String(), c.stdout) || !strings.Contains(stderr.String(), c.stderr) {
			t.Errorf("against %s: got exit %d, %q and %q", c.against, code, &stdout, &stderr)
		}
	}
}
