package redisstore

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/store"
)

func must(t interface {
	Helper()
	Fatal(...any)
}, err error,
) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open gives a quiet store that does not time out on a busy machine.
func open(t testing.TB, url string, options ...Option) *Store {
	t.Helper()
	defaults := []Option{WithTimeout(time.Minute), WithLease(time.Hour), WithLogger(slog.New(slog.DiscardHandler))}
	s, err := Open(context.Background(), url, append(defaults, options...)...)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// openAt gives a store that decides on the given clock, and always asks Redis.
func openAt(t testing.TB, url string, clock func() time.Time, options ...Option) store.Store {
	t.Helper()
	s := open(t, url, append(options, func(s *settings) { s.clock = clock })...)
	s.remote.refusals.off = true
	return s.remote
}
