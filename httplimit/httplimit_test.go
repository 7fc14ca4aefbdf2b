package httplimit_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
)

func limiter(t *testing.T, options ...sluice.Option) *sluice.Limiter {
	t.Helper()
	lim, err := sluice.New("api", options...)
	if err != nil {
		t.Fatal(err)
	}
	return lim
}

func silent() http.Handler { return http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}) }

// send makes a request with header pairs, and "Peer" for the address it comes from.
func send(h http.Handler, method string, pairs ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "/", nil), httptest.NewRecorder()
	for pair := range slices.Chunk(pairs, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	if peer := r.Header.Get("Peer"); peer != "" {
		r.RemoteAddr = peer
	}
	h.ServeHTTP(w, r)
	return w
}

func has(t *testing.T, w *httptest.ResponseRecorder, status int, pairs ...string) {
	t.Helper()
	if w.Code != status {
		t.Errorf("got status %d, want %d", w.Code, status)
	}
	for pair := range slices.Chunk(pairs, 2) {
		if got := strings.Join(w.Result().Header.Values(pair[0]), " | "); got != pair[1] {
			t.Errorf("%s: got %q, want %q", pair[0], got, pair[1])
		}
	}
}

func TestARefusalOnTheWire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end := strconv.FormatInt(time.Now().Unix()+60, 10)
		h := httplimit.Handler(http.NotFoundHandler(), limiter(t, sluice.PerSecond(10), sluice.PerMinute(2).Using(sluice.FixedWindow)))
		has(t, send(h, "GET"), 404, "X-RateLimit-Remaining", "1", "RateLimit", `"api-60s";r=1;t=60`, "Retry-After", "")
		has(t, send(h, "GET"), 404, "X-RateLimit-Remaining", "0")
		time.Sleep(20 * time.Second)
		w := send(h, "GET")
		has(t, w, 429, "Retry-After", "40", "X-RateLimit-Limit", "2", "X-RateLimit-Remaining", "0", "X-RateLimit-Reset", end,
			"RateLimit-Policy", `"api-1s";q=10;w=1, "api-60s";q=2;w=60`, "RateLimit", `"api-60s";r=0;t=40`, "Content-Type", "application/json")
		want := `{"error":{"code":"RATE_LIMIT_EXCEEDED","message":"Rate limit exceeded. Retry in 40 seconds.","retry_after":40,"limit":2,"window":"60s"}}`
		if got := strings.TrimSpace(w.Body.String()); got != want {
			t.Errorf("got %s", got)
		}
	})
}

func TestWaitsAreRoundedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := httplimit.Handler(silent(), limiter(t, sluice.Per(1, 1900*time.Millisecond)))
		has(t, send(h, "GET"), 200, "X-RateLimit-Reset", strconv.FormatInt(time.Now().Unix()+2, 10), "RateLimit-Policy", `"api-1.9s";q=1`)
		has(t, send(h, "GET"), 429, "Retry-After", "2")
		time.Sleep(1899 * time.Millisecond)
		has(t, send(h, "GET"), 429, "Retry-After", "1")
	})
}

func TestRefusalsThatWaitingCannotCure(t *testing.T) {
	cost := httplimit.WithCost(func(r *http.Request) int64 { n, _ := strconv.ParseInt(r.Header.Get("Cost"), 10, 64); return n })
	h := httplimit.Handler(silent(), limiter(t, sluice.PerHour(100).Burst(5)), cost)
	w := send(h, "GET", "Cost", "6")
	has(t, w, 413, "Retry-After", "", "X-RateLimit-Limit", "5")
	if !strings.Contains(w.Body.String(), "COST_EXCEEDS_LIMIT") {
		t.Errorf("got %s", w.Body)
	}
	has(t, send(h, "GET", "Cost", "-6"), 500)
	has(t, send(h, "GET", "Cost", "3"), 200, "X-RateLimit-Remaining", "2")
	has(t, send(httplimit.Handler(silent(), limiter(t, sluice.PerHour(0))), "GET"), 429, "Retry-After", "", "X-RateLimit-Limit", "0")
}

func TestARefusalComesBeforeTheHandlerAndTheBody(t *testing.T) {
	h := httplimit.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the handler ran") }), limiter(t, sluice.PerHour(0)))
	body, w := strings.NewReader("unread"), httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/", body))
	if w.Code != 429 || body.Len() != len("unread") {
		t.Errorf("got %d with %d bytes unread", w.Code, body.Len())
	}
}

func TestAClientCannotChooseItsKey(t *testing.T) {
	h := httplimit.Handler(silent(), limiter(t, sluice.PerHour(1)), httplimit.ByHeader("x-user"),
		httplimit.WithTrustedProxies(netip.MustParsePrefix("10.0.0.0/8")))
	for i, c := range []struct {
		status int
		pairs  []string
	}{
		{200, []string{"X-User", "ip:192.0.2.1"}},
		{200, []string{"X-User", `\ip:192.0.2.1`}},
		{200, []string{"X-User", "192.0.2.1"}},
		{200, []string{"X-Forwarded-For", "1.1.1.1"}},
		{429, []string{"X-Forwarded-For", "2.2.2.2"}},
		{200, []string{"Peer", "10.0.0.1:1", "X-Forwarded-For", "203.0.113.7:51000"}},
		{429, []string{"Peer", "10.0.0.2:1", "X-Forwarded-For", "3.3.3.3, 203.0.113.7:51001"}},
		{200, []string{"Peer", "[2001:db8::1]:1"}},
		{429, []string{"Peer", "[2001:db8::2]:1"}},
	} {
		if got := send(h, "GET", c.pairs...).Code; got != c.status {
			t.Errorf("request %d, %q: got %d, want %d", i, c.pairs, got, c.status)
		}
	}
}

func TestOnlyATrustedProxyMayUseTheAddressHeader(t *testing.T) {
	h := httplimit.Handler(silent(), limiter(t, sluice.PerHour(1)),
		httplimit.WithTrustedProxies(netip.MustParsePrefix("10.0.0.0/8")), httplimit.WithAddressHeader("x-real-ip"))
	has(t, send(h, "GET", "Peer", "10.0.0.1:1", "X-Real-IP", "203.0.113.1"), 200)
	has(t, send(h, "GET", "Peer", "10.0.0.1:1", "X-Real-IP", "203.0.113.2"), 200)
	has(t, send(h, "GET", "Peer", "10.0.0.2:1", "X-Real-IP", "203.0.113.2", "X-Forwarded-For", "203.0.113.3"), 429)
	has(t, send(h, "GET", "Peer", "203.0.113.1:1", "X-Real-IP", "203.0.113.4"), 429)
}

func TestPreflightsAndSkippedRequestsSpendNothing(t *testing.T) {
	h := httplimit.Middleware(limiter(t, sluice.PerHour(1)), httplimit.WithCORS("https://app.example"),
		httplimit.Skip(func(r *http.Request) bool { return r.Method == http.MethodHead }))(silent())
	for range 3 {
		has(t, send(h, "OPTIONS", "Origin", "https://app.example", "Access-Control-Request-Method", "PUT"), 200, "X-RateLimit-Limit", "")
		has(t, send(h, "HEAD"), 200, "X-RateLimit-Limit", "")
	}
	has(t, send(h, "OPTIONS", "Origin", "https://app.example"), 200, "X-RateLimit-Remaining", "0")
	has(t, send(h, "GET", "Origin", "https://other.example"), 429, "Access-Control-Allow-Origin", "")
	w := send(h, "GET", "Origin", "https://app.example")
	has(t, w, 429, "Access-Control-Allow-Origin", "https://app.example", "Vary", "Origin")
	if got := w.Header().Get("Access-Control-Expose-Headers"); !strings.Contains(got, "Retry-After") || !strings.Contains(got, "X-RateLimit-Reset") {
		t.Errorf("exposes %q", got)
	}
}

func TestUpstreamHeadersLeaveOneValueEach(t *testing.T) {
	for _, write := range []func(http.Header, string, string){http.Header.Add, http.Header.Set} {
		for remaining, want := range map[string][]string{"3": {"50", "3"}, "40": {"10", "9"}, "9": {"10", "9"}, "soon": {"10", "9"}} {
			h := httplimit.Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				write(w.Header(), "X-RateLimit-Limit", "50")
				write(w.Header(), "X-RateLimit-Remaining", remaining)
				write(w.Header(), "RateLimit-Policy", `"theirs";q=50`)
				write(w.Header(), "RateLimit", "limit=50, remaining=3")
				w.WriteHeader(http.StatusTeapot)
			}), limiter(t, sluice.PerHour(10)))
			w := send(h, "GET")
			has(t, w, 418, "X-RateLimit-Limit", want[0], "X-RateLimit-Remaining", want[1],
				"RateLimit-Policy", `"api-3600s";q=10;w=3600, "theirs";q=50`, "RateLimit", `"api-3600s";r=9;t=360`)
			if ours := w.Header().Get("X-RateLimit-Reset") != ""; ours != (want[0] == "10") {
				t.Errorf("%s left: the sets are mixed in %v", remaining, w.Header())
			}
		}
	}
}

func TestNestedMiddlewareShowsTheTighterLimit(t *testing.T) {
	for _, n := range [][2]int64{{2, 20}, {20, 2}} {
		h := httplimit.Handler(httplimit.Handler(silent(), limiter(t, sluice.PerHour(n[0]))), limiter(t, sluice.PerHour(n[1])))
		for i, status := range []int{200, 200, 429} {
			has(t, send(h, "GET"), status, "X-RateLimit-Limit", "2", "X-RateLimit-Remaining", fmt.Sprint(max(1-i, 0)))
		}
	}
}

func TestNamesAndMessagesStayText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lim, _ := sluice.New("a\"\r\né", sluice.PerHour(1), sluice.Concurrent(5))
		h := httplimit.Handler(silent(), lim, httplimit.WithoutXRateLimitHeaders(), httplimit.WithMessage(`"Trop" : {limit} par {window}, {retry_after} s`))
		has(t, send(h, "GET"), 200, "X-RateLimit-Limit", "",
			"RateLimit-Policy", `"a\"%0D%0A%C3%A9-3600s";q=1;w=3600, "a\"%0D%0A%C3%A9-concurrent";q=5;qu="concurrent-requests"`)
		if got := send(h, "GET").Body.String(); !strings.Contains(got, `"\"Trop\" : 1 par 3600s, 3600 s"`) {
			t.Errorf("got %s", got)
		}
	})
	w := send(httplimit.Handler(silent(), limiter(t, sluice.PerHour(0)), httplimit.WithoutRateLimitHeaders(), httplimit.WithoutXRateLimitHeaders()), "GET")
	if got := len(w.Header()); got != 3 || w.Header().Get("Cache-Control") != "no-store" {
		t.Errorf("got %v, want no limit headers", w.Header())
	}
}

func TestAPanickingHandlerFreesItsSlot(t *testing.T) {
	h := httplimit.Handler(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), limiter(t, sluice.Concurrent(1)))
	for i := range 3 {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("request %d did not reach the handler", i)
				}
			}()
			send(h, "GET")
		}()
	}
}
