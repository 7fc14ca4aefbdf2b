package clientip

import (
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"
)

func request(peer, header string, lines ...string) *http.Request {
	return &http.Request{RemoteAddr: peer, Header: http.Header{http.CanonicalHeaderKey(header): lines}}
}

func TestTheClientIsTheFirstUntrustedAddressFromTheRight(t *testing.T) {
	res := &Resolver{Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Logger: slog.New(slog.DiscardHandler)}
	for _, c := range []struct {
		peer  string
		lines []string
		want  string
	}{
		{"198.51.100.1:9", []string{"203.0.113.7"}, "198.51.100.1"},
		{"10.0.0.1:9", nil, "10.0.0.1"},
		{"10.0.0.1:9", []string{"203.0.113.7:51000"}, "203.0.113.7"},
		{"10.0.0.1:9", []string{"1.1.1.1, 203.0.113.7 ,10.0.0.2,"}, "203.0.113.7"},
		{"10.0.0.1:9", []string{"1.1.1.1", "203.0.113.7", "10.0.0.2"}, "203.0.113.7"},
		{"10.0.0.1:9", []string{"10.0.0.3, 10.0.0.2"}, "10.0.0.3"},
		{"10.0.0.1:9", []string{"1.1.1.1, unknown, 10.0.0.2"}, "10.0.0.2"},
		{"[::ffff:10.0.0.1]:9", []string{"::ffff:203.0.113.7"}, "203.0.113.7"},
		{"10.0.0.1:9", []string{"[2001:db8:1:2:3::4]:443"}, "2001:db8:1:2::/64"},
		{"[fe80::1%eth0]:9", nil, "fe80::/64"},
		{"@", []string{"203.0.113.7"}, "unknown"},
	} {
		if got := Key(res.Addr(request(c.peer, ForwardedFor, c.lines...))); got != c.want {
			t.Errorf("%s with %q: got %s, want %s", c.peer, c.lines, got, c.want)
		}
	}
}

func TestAnotherHeaderReplacesForwardedFor(t *testing.T) {
	res := &Resolver{Trusted: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, Header: "forwarded"}
	r := request("@", "Forwarded", `for=1.1.1.1, proto=https;For="[2001:db8::7]:80"`)
	r.Header.Set(ForwardedFor, "2.2.2.2")
	if got := res.Addr(r).String(); got != "2001:db8::7" {
		t.Errorf("got %s", got)
	}
}

func TestAnUntrustedPrivatePeerIsWarnedOfOnce(t *testing.T) {
	var log strings.Builder
	res := &Resolver{Logger: slog.New(slog.NewTextHandler(&log, nil))}
	for _, peer := range []string{"198.51.100.1:9", "10.0.0.1:9", "10.0.0.2:9"} {
		res.Addr(request(peer, ForwardedFor, "203.0.113.7"))
	}
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "peer=10.0.0.1") {
		t.Errorf("got %q", got)
	}
}

func TestIPv6WithAPortAndNoBrackets(t *testing.T) {
	const cloudFront = "CloudFront-Viewer-Address"
	for _, c := range []struct{ header, value, want string }{
		{cloudFront, "2001:db8:10:1:5:6:7:8:51000", "2001:db8:10:1:5:6:7:8"},
		{cloudFront, "2001:db8::5:6:7:8:4431", "2001:db8::5:6:7:8"},
		{cloudFront, "203.0.113.7:46532", "203.0.113.7"},
		{cloudFront, "[2001:db8::7]:443", "2001:db8::7"},
		{cloudFront, "2001:db8:10:1:5:6:7:8", "2001:db8:10:1:5:6:7:8"},
		{ForwardedFor, "2001:db8::7:51000", "2001:db8::7"},
		{ForwardedFor, "::ffff:203.0.113.7:51000", "203.0.113.7"},
		{ForwardedFor, "2001:db8::7:443", "2001:db8::7:443"}, // an address as it stands
		{ForwardedFor, "2001:db8::7:70000", "10.0.0.1"},
	} {
		res := &Resolver{Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Header: c.header, Logger: slog.New(slog.DiscardHandler)}
		if got := res.Addr(request("10.0.0.1:9", c.header, c.value)).String(); got != c.want {
			t.Errorf("%s: %s: got %s, want %s", c.header, c.value, got, c.want)
		}
	}
}

func TestAnUnreadableAddressIsWarnedOfOnceAndNotQuoted(t *testing.T) {
	var log strings.Builder
	res := &Resolver{Trusted: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, Logger: slog.New(slog.NewTextHandler(&log, nil))}
	res.Addr(request("10.0.0.1:9", ForwardedFor, "junk, 203.0.113.7")) // the client's own junk is never read
	res.Addr(request("10.0.0.2:9", ForwardedFor, "hunter2"))
	res.Addr(request("10.0.0.3:9", ForwardedFor, "hunter2"))
	got := log.String()
	if strings.Count(got, "\n") != 1 || !strings.Contains(got, "peer=10.0.0.2 header=X-Forwarded-For") || strings.Contains(got, "hunter2") {
		t.Errorf("got %q", got)
	}
}

func TestRangesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"10.0.0.1": "10.0.0.1/32", " 10.1.2.3/8": "10.0.0.0/8", "::1": "::1/128", "::ffff:10.0.0.0/104": "10.0.0.0/8",
		"10.0.0.0/33": "invalid Prefix", "example.com": "invalid Prefix", "": "invalid Prefix", "10.0.0.1:oops": "invalid Prefix", "[::1": "invalid Prefix",
		"2001:db8::12345": "invalid Prefix", "2001:db8::1:12345": "invalid Prefix",
	} {
		if got, err := ParsePrefix(text); got.String() != want || (err == nil) != got.IsValid() {
			t.Errorf("%q: got %v, %v, want %s", text, got, err, want)
		}
	}
}

func FuzzParseAddr(f *testing.F) {
	for _, seed := range []string{"1.2.3.4:5", "[::1%lo]:80", "::ffff:1.2.3.4", `"1.2.3.4"`, "1.2.3.4/8"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addr, err := ParseAddr(text)
		if err != nil {
			return
		}
		group, err := ParsePrefix(Key(addr))
		if addr.Zone() != "" || addr.Is4In6() || err != nil || !group.Contains(addr) {
			t.Fatalf("%q: got %v in %v, %v", text, addr, group, err)
		}
	})
}
