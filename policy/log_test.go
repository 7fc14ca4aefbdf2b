package policy_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/policy"
)

func TestARequestHasOneIDAndOneLineBehindBothHandlers(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "policy.yaml"), `
log: {requests: all}
rules:
  - {name: flood, scope: instance, limits: 9/h}
  - {name: api, limits: 1/h}`)
	log := assert.Must(os.Create(filepath.Join(dir, "log")))
	defer log.Close()
	stdout := os.Stdout
	os.Stdout = log
	p, err := policy.Load(t.Context(), filepath.Join(dir, "policy.yaml"))
	os.Stdout = stdout
	assert.NoError(t, err)

	var seen string
	handler := p.InstanceHandler(p.Handler(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		seen = r.Header.Get("X-Request-Id")
	})))
	admitted, refused := httptest.NewRecorder(), httptest.NewRecorder()
	handler.ServeHTTP(admitted, httptest.NewRequest(http.MethodGet, "/", nil))
	handler.ServeHTTP(refused, httptest.NewRequest(http.MethodGet, "/", nil))
	assert.NoError(t, p.Close())

	refusedID := gjson.Get(refused.Body.String(), "error.request_id").Str
	assert.Equal(t, "the admitted reply's id", strings.Join(admitted.Header()["X-Request-Id"], " "), seen)
	assert.Equal(t, "the refused reply's id", strings.Join(refused.Header()["X-Request-Id"], " "), refusedID)
	lines := string(assert.Must(os.ReadFile(log.Name())))
	assert.Equal(t, "logged ids", gjson.Get(lines, "..#.request_id").Raw, `["`+seen+`","`+refusedID+`"]`)
	assert.Equal(t, "length of an id", len(seen), 32)
}
