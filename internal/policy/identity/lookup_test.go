package identity

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// service stands for the application or the issuer. It is called in process, so that a fake clock can run.
type service struct {
	http.Handler
	calls, inFlight, peak atomic.Int64
	delay                 atomic.Int64 // a time.Duration
	status                atomic.Int64 // replaces the handler's answer
}

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	s.calls.Add(1)
	if n := s.inFlight.Add(1); n > s.peak.Load() {
		s.peak.Store(n)
	}
	defer s.inFlight.Add(-1)
	select {
	case <-time.After(time.Duration(s.delay.Load())):
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	if status := s.status.Load(); status != 0 {
		w.WriteHeader(int(status))
	} else {
		s.ServeHTTP(w, r)
	}
	return w.Result(), nil
}

func (s *service) options() Options {
	opts := quiet()
	opts.Previous = &Resolver{http: &http.Client{Transport: s}}
	return opts
}

func (s *service) expectCalls(t *testing.T, want int64) {
	t.Helper()
	synctest.Wait()
	if got := s.calls.Swap(0); got != want {
		t.Errorf("the service had %d calls, want %d", got, want)
	}
}

// application knows the keys that start with good.
func application(w http.ResponseWriter, r *http.Request) {
	var question map[string]string
	err := json.NewDecoder(r.Body).Decode(&question)
	switch key := question["api_key"]; {
	case err != nil || r.Method != http.MethodPost || r.Header.Get("Authorization") != "Bearer t":
		w.WriteHeader(http.StatusUnauthorized)
	case strings.HasPrefix(key, "good"):
		_, _ = io.WriteString(w, `{"id": 9007199254740993, "plan": "pro", "tenant": "corp", "more": true}`)
	case key == "page":
		_, _ = io.WriteString(w, "<html>")
	case key == "moved":
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

const (
	lookupAt = `{unknown: reject, lookup: {url: "%s", token: t, stale_ttl: 1h, cache_size: 50, concurrency: 4}}`
	goodID   = "9007199254740993"
)

func withLookup(t *testing.T, story func(t *testing.T, r *Resolver, app *service)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		app := &service{Handler: http.HandlerFunc(application)}
		story(t, New(clients(t, lookupAt, "http://app.test"), app.options()), app)
	})
}

func TestLookupRemembersAnswers(t *testing.T) {
	withLookup(t, func(t *testing.T, r *Resolver, app *service) {
		for _, step := range []struct {
			wait  time.Duration
			calls int64
		}{{0, 2}, {9 * time.Second, 0}, {time.Second, 1}, {50 * time.Second, 2}} {
			time.Sleep(step.wait)
			if c := expect(t, r, "good", goodID, nil); c.Plan != "pro" || c.Tenant != "corp" {
				t.Errorf("got %+v", c)
			}
			expect(t, r, "bad", "", ErrUnknown)
			app.expectCalls(t, step.calls)
		}
	})
}

func TestLookupIsCoalescedAndOutlivesItsFirstCaller(t *testing.T) {
	withLookup(t, func(t *testing.T, r *Resolver, app *service) {
		app.delay.Store(int64(time.Second))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if c, _ := r.Identify(ctx, Request{Header: headers("X-API-Key", "good")}); c.Known() {
			t.Errorf("got %+v before the answer", c)
		}
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { expect(t, r, "good", goodID, nil) })
		}
		callers.Wait()
		app.expectCalls(t, 1)
	})
}

func TestFloodOfKeysIsBoundedAndEvictsNoClient(t *testing.T) {
	withLookup(t, func(t *testing.T, r *Resolver, app *service) {
		expect(t, r, "good", goodID, nil)
		app.delay.Store(int64(time.Millisecond))
		var callers sync.WaitGroup
		for i := range 1000 {
			callers.Go(func() { expect(t, r, fmt.Sprint("bad", i), "", ErrUnknown) })
		}
		callers.Wait()
		expect(t, r, "good", goodID, nil)
		app.expectCalls(t, 1001)
		r.lookup.unknown.CleanUp()
		if peak, held := app.peak.Load(), r.lookup.unknown.EstimatedSize(); peak > 4 || held > 50 {
			t.Errorf("%d calls at once and %d keys held, want at most 4 and 50", peak, held)
		}
	})
}

func TestStaleAnswersServeThroughAnOutage(t *testing.T) {
	withLookup(t, func(t *testing.T, r *Resolver, app *service) {
		expect(t, r, "good", goodID, nil)
		app.delay.Store(int64(time.Hour))
		time.Sleep(2 * time.Minute)
		start := time.Now()
		for range 10 {
			expect(t, r, "good", goodID, nil)
		}
		if waited := time.Since(start); waited != 2*time.Second {
			t.Errorf("waited %v, want one timeout", waited)
		}
		expect(t, r, "good-but-new", "", ErrUnavailable)
		time.Sleep(time.Hour)
		expect(t, r, "good", "", ErrUnavailable)
	})
}

func TestKeyRevokedDuringAnOutageEndsWithIt(t *testing.T) {
	withLookup(t, func(t *testing.T, r *Resolver, app *service) {
		expect(t, r, "good", goodID, nil)
		app.status.Store(http.StatusBadGateway)
		time.Sleep(time.Minute)
		expect(t, r, "good", goodID, nil)
		app.status.Store(http.StatusNotFound)
		time.Sleep(probeEvery)
		expect(t, r, "good", goodID, nil)
		app.expectCalls(t, 3)
		expect(t, r, "good", "", ErrUnknown)
	})
}

func TestLookupFailuresAreLoggedOnceWithoutSecrets(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(application))
	app.Close()
	var log strings.Builder
	r := New(clients(t, lookupAt, app.URL+"?key=hunter2"), Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for range 3 {
		expect(t, r, "good-hunter2", "", ErrUnavailable)
	}
	if text := log.String(); strings.Count(text, "is failing") != 1 || strings.Contains(text, "hunter2") {
		t.Errorf("got the log %s", text)
	}
}

func TestReloadsKeepAnswersAndLeakNothing(t *testing.T) {
	var calls, connections atomic.Int64
	app := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		application(w, r)
	}))
	app.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		connections.Add(1)
		return ctx
	}
	app.Start()
	defer app.Close()
	opts := quiet()
	reload := func(url string) {
		opts.Previous = New(clients(t, `{unknown: reject, lookup: {url: "%s", token: t, ttl: 1h, timeout: 1m}}`, url), opts)
		expect(t, opts.Previous, "good", goodID, nil)
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first leaves pools and cleanups behind
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc) //nolint:gosec // far below the limit
	}
	for range 10 {
		reload(app.URL)
	}
	if calls.Load() != 1 {
		t.Errorf("unrelated reloads led to %d calls, want 1", calls.Load())
	}
	goroutines, bytes := runtime.NumGoroutine(), heap()
	for i := range 1000 {
		reload(fmt.Sprint(app.URL, "/", i))
	}
	if calls.Load() != 1001 {
		t.Errorf("got %d calls, want one for each change of URL", calls.Load())
	}
	if g, b, c := runtime.NumGoroutine()-goroutines, heap()-bytes, connections.Load(); g > 50 || b > 2<<20 || c > 20 {
		t.Errorf("1,000 reloads left %d goroutines and %d bytes, and opened %d connections", g, b, c)
	}
	expect(t, opts.Previous, "page", "", ErrUnavailable)
	if expect(t, opts.Previous, "moved", "", ErrUnavailable); calls.Load() != 1003 {
		t.Error("a redirect was followed")
	}
}
