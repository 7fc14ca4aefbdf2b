// Package interop_test drives the gateway with real clients, in front of real
// servers. Each client sends requests of both paths in turn, on a kept connection.
package interop_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/e2e/browsertest"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/servertest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const largeReply = 1 << 20

// want is what every client prints: for each request the status, the limit and
// the body, or the length of a large one.
const want = `200 1000 GET 127.0.0.1
200 1000 POST 127.0.0.1
200 1000 PUT 127.0.0.1
200 1000 1048576
200 1000 0
429 0 refused
200 1000 GET 127.0.0.1
`

func TestClientsAndUpstreams(t *testing.T) {
	certFile, keyFile, _ := testprog.SelfSigned(t)
	for name, start := range map[string]func(*testing.T) string{"go": startGo, "node": startNode, "nginx": startNginx} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			policy := "upstream: http://" + start(t) + `
rules:
  - {name: api, limits: [1000/m]}
  - {name: closed, match: {paths: [/closed]}, limits: [0/m]}
`
			plain := servertest.Gateway(t, policy)
			secure := servertest.Gateway(t, policy+fmt.Sprintf("tls: {cert: %q, key: %q}", certFile, keyFile))
			for _, url := range []string{plain, secure} {
				assert.Equal(t, "curl", runCurl(t, url, certFile), want)
				assert.Equal(t, "python", run(t, certFile, "python3", "testdata/client.py", url, certFile), want)
				script := read(t, "client.js") + fmt.Sprintf("visit(%q).then((text) => process.stdout.write(text));", url)
				assert.Equal(t, "node", run(t, certFile, "node", "--eval", script), want)
			}

			page := browsertest.Open(t, plain)
			page.ExpectError("429")
			page.Do(read(t, "client.js") + `visit("").then((text) => { window.result = text; });`)
			page.Wait("window.result !== undefined")
			assert.Equal(t, "chromium", browsertest.Eval[string](page, "window.result"), want)
		})
	}
}

// runCurl also sends a chunked body, and one that waits for 100 Continue.
func runCurl(t *testing.T, url, certFile string) string {
	dir := t.TempDir()
	upload := write(t, dir, "upload", strings.Repeat("x", 100_000))
	requests := [][]string{
		{url},
		{url, "--data", "{}", "--header", "Transfer-Encoding: chunked"},
		{url + "/upload", "--upload-file", upload, "--header", "Expect: 100-continue"},
		{url + "/large", "--compressed"},
		{url + "/large", "--head"},
		{url + "/closed", "--data", "{}"},
		{url},
	}
	var args []string
	for i, request := range requests {
		args = append(args, "--next", "--silent", "--show-error", "--http1.1", "--cacert", certFile,
			"--output", filepath.Join(dir, fmt.Sprint(i)), "--write-out", "%{http_code} %header{x-ratelimit-limit} %{num_connects} %{size_download}\n")
		args = append(args, request...)
	}

	var printed strings.Builder
	for i, line := range strings.Split(strings.TrimSpace(run(t, certFile, "curl", args[1:]...)), "\n") {
		var status, limit, connects, size int
		_, err := fmt.Sscan(line, &status, &limit, &connects, &size)
		assert.NoError(t, err)
		assert.Equal(t, "a new connection was made", connects > 0, i == 0)
		body, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(i)))
		assert.NoError(t, err)
		summary := string(body)
		switch {
		case size == 0:
			summary = "0"
		case strings.Contains(summary, "RATE_LIMIT_EXCEEDED"):
			summary = "refused"
		case len(body) > 1000:
			summary = fmt.Sprint(len(body))
		}
		fmt.Fprintln(&printed, status, limit, summary)
	}
	return printed.String()
}

func run(t *testing.T, certFile, program string, args ...string) string {
	cmd := exec.CommandContext(t.Context(), testprog.Find(t, program), args...)
	cmd.Env = append(os.Environ(), "NODE_EXTRA_CA_CERTS="+certFile, "NO_PROXY=*")
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	assert.NoError(t, err)
	return string(out)
}

// Each upstream answers /large with largeReply bytes, in chunks if it can, and
// anything else with the method and X-Forwarded-For.

func startGo(t *testing.T) (address string) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/large" {
			_, _ = io.WriteString(w, strings.Repeat("x", largeReply))
			return
		}
		fmt.Fprintf(w, "%s %s", r.Method, r.Header.Get("X-Forwarded-For"))
	}))
	t.Cleanup(s.Close)
	return s.Listener.Addr().String()
}

func startNode(t *testing.T) (address string) {
	process := testprog.Start(t, exec.Command(testprog.Find(t, "node"), "testdata/upstream.mjs"))
	return "127.0.0.1:" + process.WaitOutput(`port (\d+)\n`)[1]
}

func startNginx(t *testing.T) (address string) {
	address = testprog.FreeAddr(t)
	dir := t.TempDir()
	write(t, dir, "large", strings.Repeat("x", largeReply))
	config := write(t, dir, "nginx.conf", strings.Replace(read(t, "nginx.conf"), "{listen}", address, 1))
	testprog.Start(t, exec.Command(testprog.Find(t, "nginx"), "-e", "stderr", "-p", dir, "-c", config)).WaitListening(address)
	return address
}

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", name))
	assert.NoError(t, err)
	return string(text)
}

func write(t *testing.T, dir, name, text string) (path string) {
	path = filepath.Join(dir, name)
	assert.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}
