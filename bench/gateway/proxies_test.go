package gateway_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testprog"
)

// A setup is where a proxy listens, what it forwards to, and how many requests
// a second it admits.
type setup struct{ listen, upstream, rate string }

func sluiceOneLimit(b *testing.B, s setup) []string {
	return []string{testprog.Sluice(b), "serve", "--listen", s.listen, "--upstream", "http://" + s.upstream, "--limit", s.rate + "/s"}
}

func sluicePolicy(b *testing.B, s setup) []string {
	return []string{testprog.Sluice(b), "serve", "--config", s.write(b, "policy.yaml", b.TempDir(), "policy.yaml")}
}

func bareProxy(b *testing.B, s setup) []string {
	return []string{testprog.Build(b, "./bareproxy"), s.listen, s.upstream, strconv.FormatBool(s.rate == refusing)}
}

func traefik(b *testing.B, s setup) []string {
	return []string{
		testprog.Find(b, "traefik"), "--entrypoints.web.address=" + s.listen,
		"--providers.file.filename=" + s.write(b, "traefik.yaml", b.TempDir(), "traefik.yaml"),
		"--global.checknewversion=false", "--global.sendanonymoususage=false",
	}
}

func nginxLimitReq(b *testing.B, s setup) []string { return nginx(b, s, "limit_req.conf") }

func nginx(b *testing.B, s setup, site string) []string {
	dir := b.TempDir()
	s.write(b, site, dir, "site.conf")
	return []string{testprog.Find(b, "nginx"), "-e", "stderr", "-p", dir, "-c", s.write(b, "nginx.conf", dir, "nginx.conf")}
}

// write fills in a file of testdata, and returns the path of the result.
func (s setup) write(b *testing.B, template, dir, name string) string {
	text, err := os.ReadFile(filepath.Join("testdata", template))
	if err != nil {
		b.Fatal(err)
	}
	filled := strings.NewReplacer("{listen}", s.listen, "{upstream}", s.upstream, "{rate}", s.rate).Replace(string(text))
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(filled), 0o600); err != nil {
		b.Fatal(err)
	}
	return path
}
