package gateway_test

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/bench/load"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const apiKey = "benchmark-key-of-acme"

// A setup is what every proxy of one comparison is given.
type setup struct {
	upstream string
	rate     string // how many requests a second it admits
	path     string // what is asked for, if not the small reply
	tls      bool
}

func (s setup) traffic(arguments ...string) load.Traffic {
	return load.Traffic{Arguments: append(arguments, "--header", "X-API-Key: "+apiKey), Refused: s.rate == refusing}
}

// start runs a proxy that listens on listen, and waits for its first 200.
func (s setup) start(b *testing.B, name, listen string, command ...string) load.Server {
	url := "http://" + listen + cmp.Or(s.path, "/api/orders/42")
	if s.tls {
		url = strings.Replace(url, "http", "https", 1)
	}
	server := load.Server{Name: name, URL: url, Process: load.Start(b, load.ServerCore, listen, command...)}
	testprog.Eventually(b, "the first 200", func() bool { return get(b, url).StatusCode == http.StatusOK })
	return server
}

func get(b *testing.B, url string) *http.Response {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	assert.NoError(b, err)
	request.Header.Set("X-API-Key", apiKey)
	// Each proxy has a certificate of its own making.
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	reply, err := transport.RoundTrip(request)
	assert.NoError(b, err)
	assert.NoError(b, reply.Body.Close())
	return reply
}

// startUpstream returns the address of an nginx that shares wrk's core.
func startUpstream(b *testing.B) string {
	load.NeedTwoCores(b)
	listen, dir := testprog.FreeAddr(b), b.TempDir()
	assert.NoError(b, os.WriteFile(filepath.Join(dir, "large"), make([]byte, 1<<20), 0o600))
	load.Start(b, load.LoadCore, listen, nginx(b, dir, setup{}.fill(b, "upstream.conf", listen))...)
	return listen
}

func sluiceOneLimit(b *testing.B, s setup) load.Server {
	listen := testprog.FreeAddr(b)
	command := []string{testprog.Sluice(b), "serve", "--listen", listen, "--upstream", "http://" + s.upstream, "--limit", s.rate + "/s"}
	if s.tls {
		cert, key, _ := testprog.SelfSigned(b)
		command = append(command, "--tls-cert", cert, "--tls-key", key)
	}
	return s.start(b, "sluice", listen, command...)
}

func sluicePolicy(b *testing.B, s setup) load.Server {
	return sluiceWithFile(b, s, "sluice", "policy.yaml")
}

func sluiceWithoutFastPath(b *testing.B, s setup) load.Server {
	return sluiceWithFile(b, s, "no-fast-path", "no_fast_path.yaml")
}

func sluiceWithFile(b *testing.B, s setup, name, template string) load.Server {
	listen := testprog.FreeAddr(b)
	policy := write(b, b.TempDir(), "policy.yaml", s.fill(b, template, listen))
	return s.start(b, name, listen, testprog.Sluice(b), "serve", "--config", policy)
}

func bareProxy(b *testing.B, s setup) load.Server {
	listen := testprog.FreeAddr(b)
	return s.start(b, "bare-proxy", listen, testprog.Build(b, "./bareproxy"), listen, s.upstream, strconv.FormatBool(s.rate == refusing))
}

func traefik(b *testing.B, s setup) load.Server {
	listen := testprog.FreeAddr(b)
	return s.start(b, "traefik", listen, testprog.Find(b, "traefik"), "--entrypoints.web.address="+listen,
		"--providers.file.filename="+write(b, b.TempDir(), "traefik.yaml", s.fill(b, "traefik.yaml", listen)),
		"--global.checknewversion=false", "--global.sendanonymoususage=false")
}

// nginxLike runs an nginx with limit_req that sends, as constants, the limit headers that sluice does.
func nginxLike(b *testing.B, sluice load.Server, s setup) load.Server {
	var reply *http.Response
	testprog.Eventually(b, "a typical reply", func() bool {
		reply = get(b, sluice.URL)
		return (reply.StatusCode == http.StatusTooManyRequests) == (s.rate == refusing)
	})
	var directives strings.Builder
	for name, values := range reply.Header {
		if strings.Contains(name, "Ratelimit") || name == "Retry-After" || name == "Cache-Control" {
			fmt.Fprintf(&directives, "add_header %s '%s' always;\n", name, values[0])
		}
	}

	listen := testprog.FreeAddr(b)
	if s.tls {
		cert, key, _ := testprog.SelfSigned(b)
		fmt.Fprintf(&directives, "listen %s ssl;\nssl_certificate %s;\nssl_certificate_key %s;\n", listen, cert, key)
	} else {
		fmt.Fprintf(&directives, "listen %s;\n", listen)
	}
	site := strings.Replace(s.fill(b, "limit_req.conf", listen), "{directives}", directives.String(), 1)
	return s.start(b, "nginx", listen, nginx(b, b.TempDir(), site)...)
}

// nginx returns the command that serves site from dir.
func nginx(b *testing.B, dir, site string) []string {
	write(b, dir, "site.conf", site)
	main := write(b, dir, "nginx.conf", setup{}.fill(b, "nginx.conf", ""))
	return []string{testprog.Find(b, "nginx"), "-e", "stderr", "-p", dir, "-c", main}
}

// fill returns a file of testdata with its blanks filled in.
func (s setup) fill(b *testing.B, template, listen string) string {
	text, err := os.ReadFile(filepath.Join("testdata", template))
	assert.NoError(b, err)
	return strings.NewReplacer("{listen}", listen, "{upstream}", s.upstream, "{rate}", s.rate).Replace(string(text))
}

func write(b *testing.B, dir, name, text string) (path string) {
	path = filepath.Join(dir, name)
	assert.NoError(b, os.WriteFile(path, []byte(text), 0o600))
	return path
}
