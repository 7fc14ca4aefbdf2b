package admin_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/e2e/browsertest"
)

func TestAnOperatorUnblocksAClientByKeyboard(t *testing.T) {
	t.Parallel()
	g := newRig(t, openAdmin+testPolicy)
	server := httptest.NewServer(g.admin)
	t.Cleanup(server.Close)
	page := browsertest.Open(t, server.URL)
	page.WaitText("#connection", "Live")
	for _, text := range []string{"this instance only: web-1", "No traffic yet", "Nobody has been refused", "In memory"} {
		page.WaitText("body", text)
	}

	g.send(9, "/api/a", hostile)
	g.send(3, "/api/a", acme)
	g.monitor.Sample()
	page.WaitText("#now-refused", "58.3%")
	if traffic, others := page.Count("#traffic .area"), page.Count(":is(#refusals, #latency) .trace"); traffic != 2 || others != 3 {
		t.Errorf("the charts draw %d areas and %d lines, want 2 and 3", traffic, others)
	}
	if got := strings.Fields(page.Text("#rules tr")); strings.Join(got[len(got)-6:], " ") != "5 0 7 0 0 1" {
		t.Errorf("the first rule's row is %q", got)
	}

	page.WaitText("#most-refused .client", hostileID)
	page.Focus("#most-refused .client")
	page.Press(kb.Enter)
	page.WaitText("#usage", "0 of 3 requests left")
	page.WaitText("#usage h3", hostileID)
	page.Press(kb.Tab + kb.Tab + kb.Enter)
	page.WaitText("#confirm", hostileID)
	page.Press(kb.Escape)
	page.Wait(`document.activeElement.id === "reset"`)
	if status := g.send(1, "/api/a", hostile); status != http.StatusTooManyRequests {
		t.Errorf("after a reset that was called off, the client gets %d", status)
	}
	page.Press(kb.Enter + kb.Tab + kb.Enter)
	page.WaitText("#usage", "3 of 3 requests left")
	if status := g.send(1, "/api/a", hostile); status != http.StatusOK {
		t.Errorf("after the reset, the client gets %d", status)
	}
	if n := page.Count("main img, body script"); n != 0 {
		t.Errorf("a client's id became %d elements", n)
	}

	background := func() string {
		return browsertest.Eval[string](page, "getComputedStyle(document.body).backgroundColor")
	}
	page.Prefer("light")
	light := background()
	if page.Prefer("dark"); background() == light {
		t.Errorf("the page is %s in both colour schemes", light)
	}
	page.Resize(360, 740)
	page.Wait("document.documentElement.scrollWidth <= 360")
}

func TestThePageSignsInAndSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	g := newRig(t, lockedAdmin+testPolicy)
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		http.StripPrefix("/behind/a/proxy", g.admin).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	page := browsertest.Open(t, server.URL+"/behind/a/proxy/")
	page.ExpectError("Failed to load resource") // the browser's own note of each refusal below

	page.WaitText("#sign-in", "Admin token")
	page.Press("wröng€" + kb.Enter)
	page.WaitText("#sign-in", "not the admin token")
	page.Press("admin-secret-token" + kb.Enter)
	page.WaitText("#connection", "Live")

	lookUp := func(rule, typed string) {
		page.Focus("#rule")
		page.Do(`const rule = document.getElementById("rule"); rule.value = "` + rule + `"; rule.onchange()`)
		page.Press(kb.Tab + typed + kb.Enter)
	}
	lookUp("login", "acme")
	page.WaitText("#lookup-status", "counts by address")
	g.send(1, "/pair", acme, "X-Team-Token: team-secret-token")
	lookUp("pair", "acme"+kb.Tab+"team-secret-token")
	page.WaitText("#usage", "1 of 2 requests left")
	if text := page.Text("body"); strings.Contains(text, "-secret-") {
		t.Errorf("the page shows a secret: %s", text)
	}

	down.Store(true)
	page.WaitText("#connection", "Disconnected")
	page.WaitText("#notices", "The figures below are from")
	g.monitor.Observer().Reload(sluice.ReloadEvent{Err: errors.New("a typo")})
	g.monitor.Sample()
	down.Store(false)
	page.WaitText("#notices", "policy was rejected")
	page.WaitText("#connection", "Live")
}
