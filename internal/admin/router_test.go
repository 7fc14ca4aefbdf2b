package admin

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestUnknownPathsAndMethodsGetJSONAfterTheAccessCheck(t *testing.T) {
	g := newRig(t, lockedAdmin+testPolicy)
	for _, c := range []struct {
		method, path            string
		withToken, withoutToken int
		allow                   string
	}{
		{"HEAD", "/v1/top", 200, 401, ""},
		{"POST", "/v1/top", 405, 401, "GET"},
		{"GET", "/v1/reset", 405, 401, "POST"},
		{"GET", "/", 200, 200, ""},
		{"POST", "/", 405, 405, "GET"},
		{"GET", "/page/", 404, 401, ""},
		{"GET", "/v1/top/", 404, 401, ""},
		{"GET", "//v1/top", 404, 401, ""},
		{"GET", "/page/../healthz", 404, 401, ""},
	} {
		what := c.method + " " + c.path
		assert.Equal(t, what+" without a token", serve(g.admin, c.method, c.path, nil).Code, c.withoutToken)
		w := serve(g.admin, c.method, c.path, nil, adminToken)
		assert.Equal(t, what, w.Code, c.withToken)
		assert.Equal(t, what+": Allow", w.Header().Get("Allow"), c.allow)
		if w.Code == http.StatusMethodNotAllowed && !strings.Contains(w.Body.String(), `"code":"METHOD_NOT_ALLOWED"`) {
			t.Errorf("%s: got %s", what, w.Body)
		}
		if w.Code != http.StatusOK && !strings.HasPrefix(w.Header().Get("Content-Type"), "application/json") {
			t.Errorf("%s: the error is not JSON: %s", what, w.Body)
		}
	}
}
