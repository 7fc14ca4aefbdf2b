package httplimit_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/testkit/assert"
)

// Gin's adapter wraps a new handler for each request.
func TestMiddlewareKeepsOneStateForAllThatItWraps(t *testing.T) {
	var log strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	limit := httplimit.Middleware(assert.Must(sluice.New("api", sluice.PerHour(100))))
	for range 50 {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = "127.0.0.1:1234"
		r.Header.Set("X-Forwarded-For", "203.0.113.7")
		limit(http.NotFoundHandler()).ServeHTTP(httptest.NewRecorder(), r)
	}
	assert.Equal(t, "warnings about the proxy", strings.Count(log.String(), "level=WARN"), 1)
}
