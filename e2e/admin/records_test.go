package admin_test

import (
	"fmt"
	"log/slog"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/e2e/browsertest"
	"github.com/sluice/sluice/internal/admin"
	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/database/records"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/databasetest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// A ledger is a recorder that a test fills with requests of the past.
type ledger struct {
	*records.Recorder
	db *database.DB
	// start is the first hour of a month that has ended, in a zone far from UTC.
	start time.Time
}

func newLedger(t *testing.T) *ledger {
	const year = 366 * 24 * time.Hour
	zone := assert.Must(time.LoadLocation("Pacific/Auckland"))
	dir := t.TempDir()
	db := databasetest.Open(t, database.Options{Dir: dir})
	recorder := assert.Must(records.Open(db, records.Options{
		Dir: dir, Timezone: zone, Keep: 2 * year, KeepHours: year, KeepRefusals: year, Log: slog.New(slog.DiscardHandler),
	}))
	now := time.Now().In(zone)
	return &ledger{recorder, db, time.Date(now.Year(), now.Month()-2, 1, 0, 30, 0, 0, zone)}
}

// add records n requests like r, on a day of the month.
func (l *ledger) add(n, day int, r observe.Record) {
	r.Began = l.start.AddDate(0, 0, day-1)
	for range n {
		l.Finished(&r)
	}
}

func (l *ledger) date(day int) string { return l.start.AddDate(0, 0, day-1).Format(time.DateOnly) }

// open signs in to the dashboard at an address.
func (l *ledger) open(t *testing.T, address string) *browsertest.Page {
	g := newRig(t, lockedAdmin+testPolicy)
	instance := admin.Instance{Name: "web-1", Enforcer: g.enforcer, Draining: func() bool { return false }, Records: l.Recorder}
	server := httptest.NewServer(assert.Must(g.monitor.Handler(instance)))
	t.Cleanup(server.Close)
	page := browsertest.Open(t, server.URL+"/"+address)
	page.ExpectError("Failed to load resource") // the browser's own note of each refusal
	page.WaitText("#sign-in", "Admin token")
	page.Press("admin-secret-token" + kb.Enter)
	return page
}

func refusal(client, address, id string) observe.Record {
	return observe.Record{
		Client: client, Plan: "free", Address: netip.MustParseAddr(address), RequestID: id,
		Outcome: observe.Refused, Status: 429, Code: "RATE_LIMIT_EXCEEDED", Rule: "api", Limit: "60s",
	}
}

// rowsOf returns a table's rows with | between them.
func rowsOf(page *browsertest.Page, table string) string {
	return browsertest.Eval[string](page,
		`[...document.querySelectorAll("`+table+` tbody tr")].map((row) => row.innerText.replace(/\s+/g, " ").trim()).join(" | ")`)
}

func wantFitsAPhone(t *testing.T, page *browsertest.Page) {
	t.Helper()
	page.Resize(360, 740)
	page.Wait(`document.documentElement.scrollWidth <= 360 &&
		[...document.querySelectorAll(".answer .scroll")].every((box) => box.scrollWidth <= box.clientWidth)`)
	assert.Equal(t, "elements made of a name", page.Count("main img, body script"), 0)
	page.Resize(1280, 800)
}

func TestUsageOverDaysAndMonths(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.add(5, 1, observe.Record{Client: "acme", Plan: "pro", Status: 200, Model: "large", Tokens: observe.Tokens{Input: 100, Output: 10}})
	l.add(2, 3, observe.Record{Client: "acme", Plan: "pro", Status: 500})
	l.add(3, 3, observe.Record{Client: hostileID, Plan: "free", Status: 200})
	l.add(4, 3, refusal(hostileID, "203.0.113.7", "r1"))
	l.add(9, 4, observe.Record{Client: "acme", Plan: "pro", Status: 200})
	page := l.open(t, "#/usage?first="+l.date(1)+"&last="+l.date(3))

	page.WaitText("#usage-view .status", "From this instance alone, in Pacific/Auckland time.")
	assert.Equal(t, "rows", rowsOf(page, "#usage-table"), "All 10 2 4 500 50 | acme 7 2 0 500 50 | "+hostileID+" 3 0 4 0 0")
	assert.Equal(t, "warnings", page.Count("#usage-view .warnings *"), 0)
	page.Focus("#usage-chart")
	page.Press(kb.Home)
	page.WaitText("#usage-chart .chart-tip", l.start.Format("2 January 2006")+"\nacme: 5\n")
	page.Press(kb.End)
	page.WaitText("#usage-chart .chart-tip", "acme: 2\n<img src=x onerror=aler…: 3")
	wantFitsAPhone(t, page)

	downloads := t.TempDir()
	page.SaveDownloadsIn(downloads)
	page.Focus("#usage-download")
	page.Press(kb.Enter)
	testprog.Eventually(t, "the CSV file", func() bool {
		csv, _ := os.ReadFile(filepath.Join(downloads, "usage.csv"))
		return strings.Count(string(csv), "\n") == 4 && strings.Contains(string(csv), ",acme,5,0,0,500,")
	})

	page.Focus("#usage-view [name=by]")
	page.Press("p")
	page.WaitText("#usage-title", "Requests each day, by plan")
	assert.Equal(t, "rows", rowsOf(page, "#usage-table"), "All 10 2 4 500 50 | pro 7 2 0 500 50 | free 3 0 4 0 0")
	page.Focus("#usage-periods a:last-child")
	page.Press(kb.Enter)
	page.WaitText("#usage-title", "Requests each month, by plan")
	assert.Equal(t, "columns' parts", page.Count("#usage-chart .bar"), 2)
	page.WaitText("#usage-table", "pro\t16")
	page.Do("history.back()")
	page.WaitText("#usage-title", "Requests each day, by plan")

	page.Do(`location.hash = "#/usage?by=model&measure=tokens&each=month&client=acme"`)
	page.WaitText("#usage-title", "Tokens each month, by model")
	assert.Equal(t, "rows", rowsOf(page, "#usage-table"), "All 16 2 0 500 50 | large 5 0 0 500 50 | (no model) 11 2 0 0 0")

	// Thousands of clients: the chart has the largest five, and the rest together.
	for i := range 300 {
		l.add(1+i/295*(i-280), 2, observe.Record{Client: fmt.Sprint("client-", i), Status: 200})
	}
	page.Do(`location.hash = "#/usage?first=` + l.date(2) + `&last=` + l.date(2) + `"`)
	page.WaitText("#usage-count", "the largest 200 of 300")
	page.Focus("#usage-chart")
	page.Press(kb.Home)
	page.WaitText("#usage-chart .chart-tip", "client-299: 20\nclient-298: 19\nclient-297: 18\nclient-296: 17\nclient-295: 16\n295 more: 295")

	for address, want := range map[string]string{
		"first=2024-03-02&last=2024-03-01": "The last day is before the first",
		"first=1990-01-01":                 "more than 400 days",
	} {
		page.Do(`location.hash = "#/usage?` + address + `"`)
		page.WaitText("#usage-view .status", want)
		page.Wait(`!document.getElementById("usage-table").checkVisibility()`)
	}
	assert.NoError(t, l.db.Close())
	page.Do(`location.hash = "#/usage"`)
	page.WaitText("#usage-view .status", "The records cannot be read now")
}

func TestSearchingRefusalsByKeyboard(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.add(1, 1, refusal(hostileID, "203.0.113.7", "first"))
	l.add(1, 1, refusal(hostileID, "203.0.113.7", "second"))
	l.add(1, 2, refusal("", "2001:db8::1", "third"))
	page := l.open(t, "")
	page.WaitText("nav", "Refusals")
	page.Focus("nav a")
	page.Press(kb.Tab + kb.Tab + kb.Enter)
	page.WaitText("#refusals-view .status", "3 refusals. From this instance alone")
	page.WaitText("nav [aria-current]", "Refusals")
	merged := l.date(1) + " 00:30:00 " + hostileID + " 203.0.113.7 api per minute 429 RATE_LIMIT_EXCEEDED 2 "
	assert.Equal(t, "rows", rowsOf(page, "#refusals-table"),
		l.date(2)+" 00:30:00 (unknown) 2001:db8::1 api per minute 429 RATE_LIMIT_EXCEEDED 1 third | "+merged+"first 1 more")
	wantFitsAPhone(t, page)

	search := func(field, text string) {
		page.Do(`document.querySelector("#refusals-view form").reset()`)
		page.Focus("#refusals-view [name=" + field + "]")
		page.Press(text + kb.Enter)
	}
	search("request_id", " second ")
	page.WaitText("#refusals-view .status", "2 refusals")
	assert.Equal(t, "rows", rowsOf(page, "#refusals-table"), merged+"second 1 more")
	search("request_id", "other")
	page.WaitText("#refusals-none", "may still have been refused")
	search("at", l.date(2)+" 00:33")
	page.WaitText("#refusals-view .status", "1 refusal.")
	search("address", "<b>")
	page.WaitText("#refusals-view .status", `"<b>" is not an IP address`)

	// A count in the Usage view leads to those refusals.
	page.Do(`location.hash = "#/usage?each=month"`)
	page.WaitText("#usage-table .number a", "2")
	page.Focus("#usage-table .number a")
	page.Press(kb.Enter)
	page.WaitText("#refusals-view .status", "2 refusals from")
	assert.Equal(t, "the client sought", browsertest.Eval[string](page, `document.querySelector("#refusals-view [name=client]").value`), hostileID)
}

func TestTheViewsSayWhenRecordsAreOffOrIncomplete(t *testing.T) {
	t.Parallel()
	l := newLedger(t)
	l.add(1, -1000, observe.Record{Client: "acme", Status: 200}) // older than is kept
	assert.NoError(t, l.Flush(t.Context()))
	var running sync.WaitGroup
	running.Go(func() { l.Run(t.Context()) })
	t.Cleanup(running.Wait)
	testprog.Eventually(t, "the old record to be dropped", func() bool {
		l.add(1, 1, observe.Record{Client: "acme", Status: 200})
		query := records.ReportQuery{Filter: records.Filter{From: time.Unix(1, 0)}, Now: time.Now()}
		return !assert.Must(l.Report(t.Context(), query)).Complete
	})
	page := l.open(t, "#/usage?each=month&first="+l.date(-1000))
	page.WaitText("#usage-view .warnings", "Incomplete")

	server := httptest.NewServer(newRig(t, openAdmin+testPolicy).admin)
	t.Cleanup(server.Close)
	for _, view := range []string{"usage", "refusals"} {
		page.Go(server.URL + "/?" + view + "#/" + view)
		page.WaitText("#"+view+"-view .status", "This instance keeps no records. Give it data_dir")
	}
}
