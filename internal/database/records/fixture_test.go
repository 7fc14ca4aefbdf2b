package records

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/testkit/assert"
)

var newFixture = flag.String("new-fixture", "", "write this version's data directory to testdata/`NAME`")

// Each folder of testdata is a data directory as some version left it: rows in
// the tables, a batch that was not folded, and one in the spool. A release that
// changes the schema adds a folder, and never changes one.
func TestDataOfEveryVersionOpens(t *testing.T) {
	t.Parallel()
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", *newFixture))
	}
	for _, version := range assert.Must(os.ReadDir("testdata")) {
		dir := t.TempDir()
		assert.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", version.Name()))))
		g := newRig(t, database.Options{Dir: dir}, "Europe/Paris")
		g.record(8, admitted("globex", noon))

		report := g.wantRequests("by=tenant,plan,model,target,hour", "////2024-03-10 13:00=8 big/pro/small/provider/2024-03-10 13:00=7")
		assert.Equal(t, "counts", report.Rows[1].Counts, Counts{Requests: 7, InputTokens: 70, CachedTokens: 140, OutputTokens: 210, Estimated: 7})
		g.wantRequests("period=previous&client=acme&rule=api", "acme=7")
		assert.Equal(t, "refusals", g.text(`SELECT count || ' ' || request_ids FROM sluice_refusals WHERE degraded = 1`), "3 folded delivered spooled ")
	}
}

func writeFixture(t *testing.T, dir string) {
	assert.NoError(t, os.Mkdir(dir, 0o755))
	g := newRig(t, database.Options{Dir: dir}, "Europe/Paris")
	cut := func(requests int, id string) {
		refusal := refused("", noon, "203.0.113.7")
		refusal.RequestID = id
		refusal.Degraded = true
		g.record(1, refusal)
		call := admitted("acme", noon)
		call.Tenant, call.Plan, call.Model, call.Target, call.BillingDay = "big", "pro", "small", "provider", 17
		call.Tokens = observe.Tokens{Input: 10, Cached: 20, Output: 30, Estimated: true}
		g.record(requests, call)
		g.cut()
	}
	cut(1, "folded")
	g.flush()
	cut(2, "delivered")
	assert.NoError(t, g.deliver(t.Context()))
	cut(4, "spooled")
	assert.NoError(t, g.db.Close())
}
