package cli_test

import (
	"context"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/cli"
)

func TestServeSaysWhatIsWrongAndWhatToWrite(t *testing.T) {
	const valid = "serve --listen 127.0.0.1:0 --upstream http://127.0.0.1:1 --limit 1/s "
	stopped, stop := context.WithCancel(t.Context()) // in case a command is wrongly accepted
	stop()
	for command, want := range map[string]string{
		"serve":                               "--upstream http://",
		"serve --upstream http://127.0.0.1:1": "--limit 10/s",
		"serve --upstream localhost:3000 --limit 1/s": "http://",
		"serve --config missing.yaml":                 "missing.yaml",
		"sevre":                                       "Did you mean",
		valid + "--limit 100/M":                       "--limit",
		valid + "--algorithm gcar":                    "gcra",
		valid + "--key header":                        "--key",
		valid + "--store http://:hunter2@127.0.0.1":   "redis://",
		valid + "--admin 0.0.0.0:0":                   "token",
		valid + "--tls-cert cert.pem":                 "key",
		valid + "--log-format xml":                    "text or json",
		valid + "--config policy.yaml":                "cannot be combined with --limit, --upstream, --listen",
		valid + "--reload-socket reload.sock":         "--config FILE",
		valid + "--limits 1/s":                        "sluice serve --help",
	} {
		var stdout, stderr strings.Builder
		code := cli.Run(stopped, strings.Fields(command), nil, &stdout, &stderr)
		t.Log(stderr.String())
		if code != 2 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) || strings.Contains(stderr.String(), "hunter2") {
			t.Errorf("%s: exit %d with %q; want exit 2 with %q", command, code, stderr.String(), want)
		}
	}
}
