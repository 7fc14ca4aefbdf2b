package rules_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
)

func TestUsageCarriesOverAReload(t *testing.T) {
	for _, algorithm := range []string{"token-bucket", "fixed-window", "sliding-log", "sliding-counter"} {
		synctest.Test(t, func(t *testing.T) {
			hourly := func(n int) string {
				return fmt.Sprintf("rules: [{name: api, limits: [{rate: %d/h, algorithm: %s}]}]", n, algorithm)
			}
			s := newSite(t, hourly(10))
			for range 50 {
				s.send("GET /")
			}
			s.reload(hourly(20))
			s.admits(10, "GET /")

			s = newSite(t, hourly(100))
			for range 15 {
				s.send("GET /")
			}
			s.reload(hourly(20))
			s.admits(5, "GET /")

			s = newSite(t, hourly(0))
			s.admits(0, "GET /")
			s.reload(hourly(10))
			s.admits(10, "GET /")
		})
	}
}

func TestUnrelatedReloadsChangeNoBalance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const kept = "{name: flood, scope: instance, limits: 6/d}, {name: api, limits: 5/d}]"
		s := newSite(t, "rules: ["+kept)
		for i := range 5 {
			s.shows(s.expect(200, "GET /"), fmt.Sprint("X-RateLimit-Remaining: ", 4-i))
			time.Sleep(5 * time.Second)
			s.reload(fmt.Sprintf("rules: [{name: r%d, match: {paths: /x}, limits: 1/s}, ", i) + kept)
		}
		s.shows(s.expect(429, "GET /"), "X-RateLimit-Limit: 5")
		s.shows(s.expect(429, "GET /"), "X-RateLimit-Limit: 6")
	})
}

func TestUsageFollowsAClientToAnotherPlan(t *testing.T) {
	const rule = `rules: [{name: api, key: client, plans: {anonymous: 1/h, free: 2/h, pro: 5/h, top: unlimited}}]`
	s := newSite(t, listedClients+rule)
	s.admits(2, "GET /", asAnn)
	s.reload(strings.Replace(listedClients, "free", "pro", 1) + rule)
	s.admits(3, "GET /", asAnn)
}

func TestAReloadSaysWhatItDidNotDo(t *testing.T) {
	var log strings.Builder
	var veto error
	s := newSiteWith(t, "rules: [{name: api, limits: 1/h}]", rules.Options{
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
		Routes: func(*rules.Generation, rules.Routes) (rules.Routes, error) { return nil, veto },
	})
	s.reload("listen: 127.0.0.1:1\nrules: [{name: api, limits: 2/h}]")
	veto = errors.New("vetoed")
	for _, yaml := range []string{"rules: [{name: api, limts: 9/h}]", "rules: [{name: api, limits: 9/h}]"} {
		if s.Reload(func() (*config.Policy, error) { return config.Parse("policy.yaml", []byte(yaml), config.Options{}) }) == nil {
			t.Errorf("%s: no error", yaml)
		}
	}
	s.admits(2, "GET /")
	for _, want := range []string{"need a restart to take effect\" settings=listen", "policy.yaml:1:21", "vetoed"} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, &log)
		}
	}
}

func TestAThousandReloadsUnderLoad(t *testing.T) {
	const limit, callers = 10_000, 4
	policy := func(i int) string {
		return listedClients + fmt.Sprintf(`
rules:
  - {name: r%d, match: {paths: /other}, limits: 1/s}
  - {name: api, key: client, limits: [{rate: 1/h, burst: %d}, {concurrent: 100}]}`, i, limit)
	}
	s := newSite(t, policy(0))
	server := httptest.NewServer(s.handler)
	defer server.Close()
	server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = callers

	var sent atomic.Int64
	load := func(reloads int) (heap uint64, goroutines int) {
		var wg sync.WaitGroup
		turns := make(chan struct{})
		for range callers {
			wg.Go(func() {
				for range turns {
					r, _ := http.NewRequest(http.MethodGet, server.URL, nil)
					r.Header.Set("X-API-Key", "ann-key")
					reply, err := server.Client().Do(r)
					if sent.Add(1); err != nil {
						t.Error(err)
						continue
					}
					if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK {
						t.Errorf("status %d, %v", reply.StatusCode, err)
					}
					reply.Body.Close()
				}
			})
		}
		for i := range reloads {
			for range callers {
				turns <- struct{}{}
			}
			s.reload(policy(i))
		}
		close(turns)
		wg.Wait()
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc, runtime.NumGoroutine()
	}
	heapBefore, goroutinesBefore := load(50)
	heap, goroutines := load(1000)
	// A policy weighs over 4 KiB, and each connection that is opened late has three goroutines.
	if heap > heapBefore+1<<20 || goroutines > goroutinesBefore+6*callers {
		t.Errorf("heap went from %d to %d, goroutines from %d to %d", heapBefore, heap, goroutinesBefore, goroutines)
	}
	usage, _, _ := s.Current().Usage(t.Context(), "api", rules.Key{"": "ann"}, "")
	if used := limit - *usage[0].Remaining; used != sent.Load() {
		t.Errorf("%d requests were counted as %d", sent.Load(), used)
	}
}
