package admin_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/e2e/browsertest"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// openPage shows the dashboard that handler serves.
func openPage(t *testing.T, handler http.Handler, path string) *browsertest.Page {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return browsertest.Open(t, server.URL+path)
}

// activate presses Enter on an element, once it is on show.
func activate(page *browsertest.Page, selector string) {
	page.WaitText(selector, "")
	page.Focus(selector)
	page.Press(kb.Enter)
}

func (g *rig) reload(t *testing.T, policy string) {
	t.Helper()
	assert.NoError(t, g.enforcer.Reload(func() (*config.Policy, error) {
		return config.Parse("policy.yaml", []byte(policy), config.Options{})
	}))
}

func TestTheLiveViewShowsAllTrafficAndEachCause(t *testing.T) {
	t.Parallel()
	policy := openAdmin + testPolicy + "  - {name: bursty, match: {paths: [/bursty]}, key: client, limits: [{rate: 600/h, burst: 5}]}\n"
	g := newRig(t, policy)
	page := openPage(t, g.admin, "/")
	page.ExpectError("404") // of the ledger, which this instance does not keep
	for _, text := range []string{"this instance only: web-1", "No traffic yet", "Nobody has been refused", "In memory"} {
		page.WaitText("body", text)
	}
	page.WaitText("#rules", "free: 3 requests/10h\npro: 2 requests/10h, 100 requests/20h")
	page.WaitText("#rules", "600 requests/h (burst 5)")

	g.send(5, "/api/a", acme)
	g.send(3, "/login", acme)
	g.send(2, "/unlimited", acme)
	g.monitor.Sample()
	page.WaitText("#now-refused", "50%")
	page.WaitText("#traffic", "No limit")
	assert.Equal(t, "busiest", rowsOf(page, "#busiest"), "acmepro 10 5")
	assert.Equal(t, "most refused", rowsOf(page, "#most-refused"), "acmepro api per 10 hours × 3 login per 10 hours × 2 from 192.0.2.1 5 50%")
	assert.Equal(t, "would refuse", rowsOf(page, "#would-refuse"), "acmepro trial per 10 hours 1 10")
	page.WaitText("#rules tbody tr", "2\t0\t3\t0\t0\t3")
	page.WaitText(".top-since", "since ")

	// The address that was refused leads to that rule's count.
	activate(page, "#most-refused small a")
	page.WaitText("[data-rule=login]", "0 left · 1 used")

	g.send(2, "/bursty", acme)
	page.Do(`location.hash = "#/customer?client=acme"`)
	page.WaitText("[data-rule=bursty]", "600 requests per hour, burst 5")

	// A client whose rule was renamed has a page of its own, with nothing left of the last one.
	g.send(4, "/api/a", hostile)
	g.reload(t, strings.NewReplacer("name: api", "name: renamed", "9090", "9091").Replace(policy))
	page.WaitText("#notices", "The policy was reloaded at")
	page.WaitText("#notices", "need a restart: admin")
	activate(page, "nav a")
	activate(page, "#most-refused tbody tr:nth-child(2) .client")
	page.WaitText("[data-rule=renamed]", hostileID)
	if text := page.Text("#customer-view"); strings.Contains(text, "acme") {
		t.Errorf("the page of %s shows another customer:\n%s", hostileID, text)
	}
	wantFitsAPhone(t, page)

	const longAddress = "203.113.200.166"
	for i := range 12 {
		g.sendFrom(fmt.Sprint("203.113.200.", 155+i), "/login")
	}
	activate(page, "nav a")
	activate(page, "#busiest-more a")
	page.WaitText("#busiest", longAddress)
	assert.Equal(t, "rows", page.Count("#busiest tbody tr"), 14)
	page.Resize(360, 740)
	page.Wait(`document.documentElement.scrollWidth <= 360 && [...document.querySelectorAll(".client")].every((link) =>
		link.getBoundingClientRect().right <= 360 && link.scrollWidth <= link.clientWidth)`)

	background := func() string {
		return browsertest.Eval[string](page, "getComputedStyle(document.body).backgroundColor")
	}
	page.Prefer("light")
	light := background()
	page.Prefer("dark")
	if background() == light {
		t.Errorf("the page is %s in both colour schemes", light)
	}
}

// A faultyProxy serves the admin listener under a prefix, and fails when it is told to.
type faultyProxy struct {
	admin http.Handler
	down  atomic.Bool
	// frozen is locked for writing to hold up every request.
	frozen sync.RWMutex
	// losesReplies passes changes on, and answers 502 in place of their replies.
	losesReplies atomic.Bool
}

func (p *faultyProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.frozen.RLock()
	defer p.frozen.RUnlock()
	if p.down.Load() {
		panic(http.ErrAbortHandler)
	}
	if p.losesReplies.Load() && r.Method == http.MethodPost {
		defer w.WriteHeader(http.StatusBadGateway)
		w = httptest.NewRecorder()
	}
	http.StripPrefix("/behind/a/proxy", p.admin).ServeHTTP(w, r)
}

func TestThePageSignsInAndSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	g := newRig(t, lockedAdmin+testPolicy+"  - {name: quota, match: {paths: [/quota]}, key: client, limits: [5/month]}\n")
	proxy := &faultyProxy{admin: g.admin}
	page := openPage(t, proxy, "/behind/a/proxy/")
	page.ExpectError("Failed to load resource") // the browser's own note of each refusal below

	page.WaitText("#sign-in", "Admin token")
	page.Press("wröng€" + kb.Enter)
	page.WaitText("#sign-in", "not the admin token")
	page.Press("admin-secret-token" + kb.Enter)
	page.WaitText("#connection", "Live")

	// The keyboard is in the search field. A key that may be a credential is typed, and never shown.
	g.send(1, "/pair", acme, "X-Team-Token: team-secret-token")
	page.Press("acme" + kb.Enter)
	activate(page, "[data-rule=pair] summary")
	page.Press(kb.Tab + kb.Tab + "team-secret-token" + kb.Enter)
	page.WaitText("[data-rule=pair]", "the key that you entered")
	page.WaitText("[data-rule=pair]", "1 left · 1 used")
	if text := page.Text("body") + browsertest.Eval[string](page, "location.href"); strings.Contains(text, "-secret-") {
		t.Errorf("the page shows a secret: %s", text)
	}

	// A form that is sent again, after its reply was lost, makes one grant.
	proxy.losesReplies.Store(true)
	activate(page, "[data-rule=quota] [data-change=grant]")
	page.Press("10" + kb.Enter)
	page.WaitText("#change-error", "502")
	proxy.losesReplies.Store(false)
	page.Press(kb.Enter)
	page.WaitText("#customer-outcome", "There is no database, so this holds in this process alone")
	page.Wait(`document.getElementById("customer-body").ariaBusy === "false"`)
	page.WaitText("[data-rule=quota]", "15 left")
	assert.Equal(t, "controls", page.Count("#controls li"), 1)
	page.WaitText("#activity-status", "keeps no records")

	g.reload(t, lockedAdmin+testPolicy)
	activate(page, "#customer-refresh")
	page.WaitText("#controls", "It has no effect: the policy no longer has this rule.")

	activate(page, "nav a")
	func() {
		proxy.frozen.Lock()
		defer proxy.frozen.Unlock()
		page.WaitText("#connection", "Not answering")
	}()
	proxy.down.Store(true)
	page.WaitText("#connection", "Disconnected")
	page.WaitText("#notices", "This instance is not answering. The figures below are from")
	_ = g.enforcer.Reload(func() (*config.Policy, error) { return nil, errors.New("a typo") })
	g.monitor.Sample()
	proxy.down.Store(false)
	page.WaitText("#notices", "policy was rejected")
	page.WaitText("#connection", "Live")

	activate(page, "#sign-out")
	page.WaitText("#sign-in", "Admin token")
	assert.Equal(t, "tokens kept", browsertest.Eval[int](page, "sessionStorage.length"), 0)
	assert.Equal(t, "clients still in the page", page.Count(".client, .allowance"), 0)
}
