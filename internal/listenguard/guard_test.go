package listenguard

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestOnlyLoopbackMayGoWithoutAToken(t *testing.T) {
	for addr, loopback := range map[string]bool{
		"127.0.0.1:9090": true, "127.8.0.1:0": true, "[::1]:9090": true, "LocalHost:9090": true,
		":9090": false, "0.0.0.0:9090": false, "[::]:9090": false, "192.0.2.1:9090": false, "localhost.example:9090": false,
	} {
		_, err := New("admin", addr, "")
		if loopback != (err == nil) || err != nil && !strings.Contains(err.Error(), "admin.token") {
			t.Errorf("%s without a token: %v", addr, err)
		}
		if _, err := New("admin", addr, "secret"); err != nil {
			t.Errorf("%s with a token: %v", addr, err)
		}
	}
}

func TestWhoIsRefused(t *testing.T) {
	const local, public = "127.0.0.1:9090", ":9090"
	for _, c := range []struct{ name, listen, token, host, header, want string }{
		{"a terminal", local, "", local, "", ""},
		{"through a tunnel", local, "", "localhost:1234", "", ""},
		{"IPv6", local, "", "[::1]", "", ""},
		{"a rebound name", local, "", "other.example:9090", "Sec-Fetch-Site: same-origin", "FOREIGN_HOST"},
		{"a name that starts like an address", local, "", "127.0.0.1.example", "", "FOREIGN_HOST"},
		{"a foreign name with the token", local, "s", "other.example", "Authorization: Bearer s", "FOREIGN_HOST"},
		{"its own page", local, "", local, "Sec-Fetch-Site: same-origin", ""},
		{"its own page in an old browser", local, "", local, "Origin: http://" + local, ""},
		{"another site", local, "", local, "Sec-Fetch-Site: cross-site", "CROSS_SITE_REQUEST"},
		{"another port", local, "", local, "Sec-Fetch-Site: same-site", "CROSS_SITE_REQUEST"},
		{"another origin", local, "", local, "Origin: http://127.0.0.1:3000", "CROSS_SITE_REQUEST"},
		{"a sandboxed frame", local, "", local, "Origin: null", "CROSS_SITE_REQUEST"},
		{"a scraper by name", public, "s", "sluice.example", "Authorization: bearer s", ""},
		{"no token", public, "s", "sluice.example", "", "UNAUTHORIZED"},
		{"a longer token", public, "s", "sluice.example", "Authorization: Bearer ss", "UNAUTHORIZED"},
		{"another scheme", local, "s", local, "Authorization: Basic s", "UNAUTHORIZED"},
	} {
		g, err := New("admin", c.listen, c.token)
		if err != nil {
			t.Fatal(err)
		}
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Host = c.host
		if name, value, ok := strings.Cut(c.header, ": "); ok {
			r.Header.Set(name, value)
		}
		got := ""
		if refusal := g.Check(r); refusal != nil {
			got = refusal.Code
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
