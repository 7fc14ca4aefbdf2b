package records

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/database"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/internal/testkit/postgrestest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

// A process can die after a commit and before it removes the file, or after it
// merges files and before it removes the parts.
func testResend(t *testing.T, place database.Options) {
	g := newRig(t, place, "UTC")
	for range compactAfter + 1 {
		g.record(1, admitted("acme", noon))
		g.cut()
	}
	saved := t.TempDir()
	assert.NoError(t, os.CopyFS(saved, os.DirFS(g.spool.dir)))
	assert.NoError(t, g.spool.compact())
	assert.Equal(t, "files after merging", len(assert.Must(os.ReadDir(g.spool.dir))), 2)
	assert.NoError(t, os.Remove(filepath.Join(g.spool.dir, g.spool.waiting()[0].fileName())))

	for range 2 {
		assert.NoError(t, os.CopyFS(g.spool.dir, os.DirFS(saved)))
		newRig(t, place, "UTC").wantRequests("", "acme=17")
		assert.Equal(t, "files left", len(assert.Must(os.ReadDir(g.spool.dir))), 0)
	}
}

func testDamage(t *testing.T, place database.Options) {
	g := newRig(t, place, "UTC")
	for _, client := range []string{"damaged", "intact"} {
		g.record(1, admitted(client, noon))
		g.cut()
	}
	assert.NoError(t, os.Truncate(filepath.Join(g.spool.dir, g.spool.waiting()[0].fileName()), 20))
	report := g.wantRequests("from=2024-01-01&to=2200-01-01", "intact=1")
	assert.Equal(t, "complete", report.Complete, false)
	assert.Equal(t, "batches counted", g.damaged.Load(), 1)
}

func testFullSpool(t *testing.T, place database.Options) {
	g := newRig(t, place, "UTC")
	g.spool.maxOnDisk = 0
	g.record(1, admitted("acme", noon))
	g.cut()
	_, _, oneBatch := g.spool.size()

	g.spool.maxInMemory = 2*oneBatch - 1
	g.record(2, admitted("acme", "2024-03-11T12:00:00Z"))
	g.record(3, refused("acme", "2024-03-11T12:00:00Z", "203.0.113.7"))

	assert.Equal(t, "complete", g.wantRequests("", "acme=1").Complete, false)
	assert.Equal(t, "complete the day before", g.report("to=2024-03-11").Complete, true)
	assert.Equal(t, "refusals complete", g.search("").Complete, false)
	assert.Equal(t, "usage lost", g.usageDropped.Load(), 5)
	assert.Equal(t, "refusals lost", g.refusalsDropped.Load(), 3)
	assert.Equal(t, "in the view", g.text(`SELECT sum(count) FROM sluice_losses WHERE kind = 'usage' AND cause = 'overflow'`), "5")
}

func testConcurrentInstances(t *testing.T, place database.Options) {
	rigs := []*rig{newRig(t, place, "UTC"), newRig(t, place, "UTC"), newRig(t, place, "UTC")}
	rigs[0].flush() // creates the database
	var writers sync.WaitGroup
	for _, g := range append(rigs, rigs...) {
		writers.Go(func() {
			for range 5 {
				g.record(100, admitted("acme", noon))
				if err := g.Flush(t.Context()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	rigs[0].wantRequests("", "acme=3000")
}

func TestRunFillsTheViewsUnasked(t *testing.T) {
	t.Parallel()
	g := newRig(t, database.Options{Dir: t.TempDir()}, "UTC")
	g.options.Keep = 200 * 365 * day
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { g.Run(ctx) })
	defer running.Wait()
	defer stop()

	g.record(3, admitted("acme", noon))
	testprog.Eventually(t, "the day to show, and its old hours to be rolled up", func() bool {
		return g.text(`SELECT coalesce(sum(requests), 0) || ' ' || (SELECT count(*) FROM sluice_usage_hourly) FROM sluice_usage_daily`) == "3 0"
	})
}

func TestPostgresFaults(t *testing.T) {
	t.Parallel()
	server := postgrestest.Start(t)

	t.Run("the answer to a commit is lost", func(t *testing.T) {
		relay := startRelay(t, server.Addr)
		url := strings.Replace(server.NewDatabase(t), server.Addr, relay.addr, 1)
		g := newRig(t, database.Options{URL: url}, "UTC")
		g.flush()

		g.record(3, admitted("acme", noon))
		g.cut()
		relay.loseCommit.Store(true)
		assert.Equal(t, "delivery seems to fail", g.deliver(t.Context()) != nil, true)
		assert.Equal(t, "batches committed", g.text(`SELECT count(*) FROM sluice_batches`), "1")
		assert.NoError(t, g.deliver(t.Context()))

		relay.loseCommit.Store(true)
		_, err := g.fold(t.Context())
		assert.Equal(t, "folding seems to fail", err != nil, true)
		g.wantRequests("", "acme=3")
	})

	t.Run("an outage", func(t *testing.T) {
		url := server.NewDatabase(t)
		withDir := database.Options{URL: url, Dir: t.TempDir()}
		stopped := newRig(t, withDir, "UTC")
		patient := newRig(t, database.Options{URL: url}, "UTC")
		homeless := newRig(t, database.Options{URL: url}, "UTC")
		stopped.flush()
		server.Stop()
		for name, g := range map[string]*rig{"stopped": stopped, "patient": patient, "homeless": homeless} {
			for range 50 {
				g.record(1, admitted(name, noon))
				assert.Equal(t, "fails", g.Flush(t.Context()) != nil, true)
			}
			if waiting, _, _ := g.spool.size(); waiting > compactAfter {
				t.Errorf("%d batches wait, unmerged", waiting)
			}
		}
		assert.NoError(t, stopped.Close())
		if err := homeless.Close(); err == nil || !strings.Contains(err.Error(), "lost") {
			t.Errorf("stopping without a directory: %v", err)
		}

		server.Restart()
		patient.flush()
		report := newRig(t, withDir, "UTC").wantRequests("", "patient=50 stopped=50")
		assert.Equal(t, "complete", report.Complete, true)
	})
}

// A relay passes connections on to PostgreSQL, and can hang up in place of confirming a commit.
type relay struct {
	addr       string
	loseCommit atomic.Bool
}

func startRelay(t *testing.T, target string) *relay {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	r := &relay{addr: listener.Addr().String()}
	var running sync.WaitGroup
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server := assert.Must(net.Dial("tcp", target))
			running.Go(func() {
				defer server.Close()
				_, _ = io.Copy(server, client)
			})
			running.Go(func() { r.passAnswers(client, server) })
		}
	})
	return r
}

func (r *relay) passAnswers(client, server net.Conn) {
	defer client.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil || bytes.Contains(buffer[:n], []byte("COMMIT\x00")) && r.loseCommit.Swap(false) {
			return
		}
		if _, err := client.Write(buffer[:n]); err != nil {
			return
		}
	}
}
