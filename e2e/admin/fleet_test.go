package admin_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/e2e/browsertest"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/postgrestest"
	"github.com/sluice/sluice/internal/testkit/redistest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

const (
	jwtSecret = "a-secret-of-at-least-thirty-two-bytes"
	readToken = "reader-secret-token"
)

const fleetPolicy = `
upstream: %s
database: %s
store: {url: "%s", timeout: 30s, on_failure: closed}
admin:
  listen: 127.0.0.1:0
  tokens:
    - {name: support, token: "${SLUICE_ADMIN_TOKEN}", role: write}
    - {name: finance, token: ` + readToken + `, role: read}
clients:
  list: [{id: acme, api_key: acme-secret-key, plan: pro, tenant: acme-corp}]
  lookup: {url: "%s", timeout: 30s}
  jwt: {secret: ` + jwtSecret + `, claims: {id: sub, plan: plan}}
  headers: {from: [127.0.0.1], id: X-User-Id, plan: X-Plan}
rules:
  - name: api
    match: {paths: [/api]}
    key: client
    plans: {anonymous: [1/1000h], pro: [2/1000h], team: [30/1000h], business: [40/1000h], trial: [50/1000h]}
  - {name: model, match: {paths: [/v1/*]}, key: [client, model], limits: [1/1000h]}
`

// A desk is the dashboard of one instance, and another instance that takes the requests.
type desk struct {
	*browsertest.Page
	t     *testing.T
	redis *redistest.Server
	shown *program
	other *program
}

func openDesk(t *testing.T) *desk {
	api := upstream(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	lookup := upstream(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"id":"globex","plan":"team"}`)
	}))
	d := &desk{t: t, redis: redistest.Start(t)}
	policy := fmt.Sprintf(fleetPolicy, api, postgrestest.Start(t).NewDatabase(t), d.redis.URL(), lookup)
	d.shown = start(t, policy)
	d.other = start(t, policy)
	d.Page = browsertest.Open(t, d.shown.admin)
	d.ExpectError("Failed to load resource") // the browser's own note of each refusal
	d.signIn(token)
	return d
}

func (d *desk) signIn(token string) {
	d.WaitText("#sign-in", "Admin token")
	d.Press(token + kb.Enter)
	d.WaitText("#connection", "Live")
}

// request sends a GET to an instance's gateway, and returns the status of its reply.
func (p *program) request(path string, headers ...string) int {
	r := assert.Must(http.NewRequestWithContext(p.t.Context(), http.MethodGet, p.gateway+path, nil))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	reply := assert.Must(http.DefaultClient.Do(r))
	defer reply.Body.Close()
	return reply.StatusCode
}

// wantStatus has acme call the other instance until it gets this status.
func (d *desk) wantStatus(path string, status int) {
	d.t.Helper()
	testprog.Eventually(d.t, fmt.Sprint("the other instance to answer ", status), func() bool { return d.other.request(path, acme) == status })
}

func (d *desk) find(text string) {
	d.Do(`document.getElementById("find").reset()`)
	d.Focus("#find-text")
	d.Press(text + kb.Enter)
}

func (d *desk) waitUntilLoaded() {
	d.Wait(`document.getElementById("customer-body").ariaBusy === "false" && !document.getElementById("customer-view").innerText.includes("Loading")`)
}

// refreshUntil reads the customer again until an element shows text. The other instance's records take a moment to arrive.
func (d *desk) refreshUntil(selector, text string) {
	d.t.Helper()
	testprog.Eventually(d.t, selector+" to show "+text, func() bool {
		activate(d.Page, "#customer-refresh")
		d.waitUntilLoaded()
		return d.Count(selector) > 0 && strings.Contains(d.Text(selector), text)
	})
}

// change presses a button, types into its dialog, and waits for the outcome.
func (d *desk) change(button, keys, outcome string) {
	d.t.Helper()
	d.Do(`document.getElementById("customer-outcome").replaceChildren()`)
	activate(d.Page, button)
	d.Press(keys + kb.Enter)
	d.WaitText("#customer-outcome", outcome)
	d.waitUntilLoaded()
}

func signedToken(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims))
	mac := hmac.New(sha256.New, []byte(jwtSecret))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil))
}

// The steps share one fleet and one browser, which are slow to start.
func TestASupportDeskInFrontOfTwoInstances(t *testing.T) {
	t.Parallel()
	d := openDesk(t)
	d.other.request("/api", "X-API-Key: globex-secret-key")
	d.other.request("/api", "Authorization: Bearer "+signedToken(`{"sub":"initech","plan":"business","exp":7258118400}`))
	d.other.request("/api", "X-User-Id: 1042", "X-Plan: trial")
	d.wantStatus("/v1/models", http.StatusTooManyRequests)
	d.wantStatus("/api", http.StatusTooManyRequests)
	d.other.request("/api", acme, "X-Request-Id: ticket-7")

	d.showsEachPlan()
	d.findsWhyARequestWasRefused()
	d.resets()
	d.grantsAndOverrides()
	d.blocksATenant()
	d.showsTheStateOfRedis()
	d.offersAReaderNoChange()
}

func (d *desk) showsEachPlan() {
	for _, c := range []struct{ id, plan, usage string }{
		{"acme", "pro\nfrom the policy", "0 left · 2 used"},
		{"initech", "business\nas last seen", "39 left · 1 used"},
		{"1042", "trial\nas last seen", "49 left · 1 used"},
		{"globex", "team\nas last seen", "29 left · 1 used"},
	} {
		d.Do(`location.hash = "#/customer?client=` + c.id + `"`)
		d.WaitText("#customer-name", c.id)
		d.refreshUntil("#customer-facts", c.plan)
		d.WaitText("[data-rule=api]", c.usage)
	}
	d.change("[data-change=purge]", kb.Tab, "Purged on every instance")

	d.find("nobody")
	d.WaitText("#search-status", "Nothing matches")
	d.Press(kb.Enter)
	d.WaitText("#customer-warnings", "remembers no request")
	d.WaitText("#customer-facts", "Plan\nNot known")
	assert.Equal(d.t, "bars of an unknown plan", d.Count("[data-rule=api] .meter"), 0)
	activate(d.Page, "#customer-facts .links a:last-child")
	d.WaitText("#customer-facts", "trial\nas you stated")
	d.WaitText("[data-rule=api]", "50 left")

	d.find("127.0.0.1")
	d.WaitText("#customer-name", "127.0.0.1")
	d.WaitText("#customer-facts", "globex")
}

func (d *desk) findsWhyARequestWasRefused() {
	d.find("acme")
	d.WaitText("#search-status", "2 matches") // the client, and then its tenant
	d.Press(kb.Enter)
	d.refreshUntil("#activity-status", "3 admitted and 3 refused, on every instance")
	assert.Equal(d.t, "some bars in the chart", d.Count("#activity .bar") >= 2, true)

	d.find("ticket-7")
	d.WaitText("#matches", "api\nper 1000 hours")
	d.Press(kb.Enter)
	d.WaitText("#customer-name", "acme")
	d.WaitText("#customer-refusals", "model\nper 1000 hours")
	d.waitUntilLoaded()
}

func (d *desk) resets() {
	const reset = "[data-rule=api] [data-change=reset]"
	activate(d.Page, reset)
	d.Press(kb.Escape)
	d.Wait(`document.activeElement.matches("` + reset + `")`)
	assert.Equal(d.t, "the status after a reset that was called off", d.other.request("/api", acme), http.StatusTooManyRequests)

	d.change(reset, "<b>sorry</b>", "was reset on every instance")
	d.change(reset, "", "There was nothing to reset")
	d.wantStatus("/api", http.StatusOK)
	d.wantStatus("/api", http.StatusTooManyRequests)
	activate(d.Page, "#customer-body details:has(#history) summary")
	d.WaitText("#history", "<b>sorry</b>\nBy support")

	// The request named no model, so a part of this key is missing.
	d.refreshUntil("[data-rule=model]", "0 left")
	d.change("[data-rule=model] [data-change=reset]", "", "was reset on every instance")
	d.wantStatus("/v1/models", http.StatusOK)
}

func (d *desk) grantsAndOverrides() {
	d.change("[data-rule=api] [data-change=grant]", "1"+kb.Tab+kb.Tab+"goodwill", "The grant is in force on every instance")
	d.WaitText("[data-rule=api]", "1 left · 2 used")
	d.wantStatus("/api", http.StatusOK)
	d.wantStatus("/api", http.StatusTooManyRequests)

	const override = "[data-rule=api] [data-change=override]"
	activate(d.Page, override)
	d.Press("lots" + kb.Enter)
	d.WaitText("#change-error", "lots")
	d.Press(kb.Escape)
	d.change(override, "10/s, 600/m"+kb.Tab+"24h", "The limit 600/m is new for this key, so it starts empty.")
	d.WaitText("[data-rule=api]", "600 requests per minute")
	d.wantStatus("/api", http.StatusOK)
	wantFitsAPhone(d.t, d.Page)

	d.change("[aria-label*=Override][data-change=revoke]", kb.Tab, "Revoked on every instance")
	d.WaitText("#history", "Revoked by support")
	d.wantStatus("/api", http.StatusTooManyRequests)
}

func (d *desk) blocksATenant() {
	d.find("acme-corp")
	d.WaitText("#customer-name", "acme-corp")
	d.change("[data-change=block]", "1h"+kb.Tab+"unpaid", "The block is in force on every instance")
	d.wantStatus("/", http.StatusForbidden)

	activate(d.Page, `#customer-facts a[href$="client=acme"]`)
	d.WaitText("#controls", "Grant under api")
	d.WaitText("#customer-warnings", "Blocked")
	d.change(`[aria-label*=Block][data-change=revoke]`, kb.Tab, "Revoked on every instance")
	d.wantStatus("/", http.StatusOK)
}

func (d *desk) showsTheStateOfRedis() {
	limitMemory := func(bytes string) {
		assert.NoError(d.t, d.redis.Client().ConfigSet(d.t.Context(), "maxmemory", bytes).Err())
	}
	// No request reaches this instance meanwhile.
	activate(d.Page, "nav a")
	limitMemory("1")
	d.WaitText("#store-state", "Redis is out of memory")
	limitMemory("0")
	d.WaitText("#store-state", "Redis is well")
	d.redis.Kill()
	d.WaitText("#store-state", "Redis is not answering")

	assert.Equal(d.t, "the status without Redis", d.shown.request("/api", acme), http.StatusServiceUnavailable)
	d.WaitText("#most-refused", "Store failed 503 under api")
	activate(d.Page, "#most-refused .client")
	d.WaitText("[data-rule=api]", "Usage not known")
	d.refreshUntil("#customer-refusals", "Store failed")
	activate(d.Page, "[data-rule=api] [data-change=reset]")
	d.Press(kb.Enter)
	d.WaitText("#change-error", "store")
	d.Press(kb.Escape)
	d.waitUntilLoaded()
	d.change("[data-change=block]", "", "until it is revoked")
	d.wantStatus("/api", http.StatusForbidden)
}

func (d *desk) offersAReaderNoChange() {
	activate(d.Page, "#sign-out")
	d.signIn(readToken)
	d.WaitText("#operator", "Read only")
	d.WaitText("#controls", "Block of client acme")
	assert.Equal(d.t, "buttons that change something", d.Count("[data-change]"), 0)

	// Nor does the server take a change from this browser.
	d.Do(`import("./page/api.js").then(async ({ call }) => {
		const { controls } = await call("v1/controls");
		const replies = await Promise.all([
			call("v1/reset", { method: "POST", body: { rule: "api", key: "acme" } }),
			call("v1/controls", { method: "POST", body: { kind: "block", client: "globex" } }),
			call("v1/purge", { method: "POST", body: { client: "globex" } }),
			call("v1/controls/" + controls[0].id, { method: "DELETE" }),
		]);
		window.statuses = replies.map((reply) => reply.status).join(" ");
	})`)
	d.Wait("window.statuses")
	assert.Equal(d.t, "statuses", browsertest.Eval[string](d.Page, "window.statuses"), "403 403 403 403")
}
