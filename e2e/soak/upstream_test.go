//go:build linux

package soak

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/llm/fakellm"
)

// An upstream serves the flows, and counts how often each request came.
type upstream struct {
	*httptest.Server
	// finish lets one reply of /slow end.
	finish chan struct{}

	mu   sync.Mutex
	seen map[string]int
}

func startUpstream(t *testing.T) *upstream {
	u := &upstream{seen: map[string]int{}, finish: make(chan struct{}, 1)}
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	})
	mux.Handle("/stream/", &fakellm.Provider{Pause: 3 * time.Millisecond})
	mux.HandleFunc("/held/", hold(nil))
	mux.HandleFunc("/slow", hold(u.finish))
	u.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.mu.Lock()
		u.seen[r.Header.Get("X-Id")]++
		u.mu.Unlock()
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(u.Close)
	return u
}

// hold begins a reply, and ends it on a signal or when the client leaves.
func hold(signal <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-signal:
		case <-r.Context().Done():
		}
	}
}

func (u *upstream) arrivals(id string) int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.seen[id]
}
