package llm_test

import (
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/httplimit"
	"github.com/sluice/sluice/internal/llm/fakellm"
	"github.com/sluice/sluice/llm"
)

// The prompt is 8 tokens.
const request = `{"model":"m","stream":true,"max_tokens":50,"messages":[{"role":"user","content":"Hello"}]}`

func limiter(t *testing.T, tokens int64) *sluice.Limiter {
	t.Helper()
	lim, err := sluice.New("chat", sluice.PerHour(tokens).Using(sluice.SlidingLog).Of(sluice.Tokens))
	if err != nil {
		t.Fatal(err)
	}
	return lim
}

func handler(t *testing.T, next http.Handler, lim *sluice.Limiter, o llm.Options, options ...httplimit.Option) http.Handler {
	t.Helper()
	h, err := llm.Handler(next, lim, o, options...)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func post(h http.Handler, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)))
	return w
}

// left reads what is left of a limiter from the headers of a call that costs nothing.
func left(t *testing.T, lim *sluice.Limiter) string {
	t.Helper()
	h := handler(t, http.NotFoundHandler(), lim, llm.Options{ChargeAfter: true})
	return post(h, "/v1/chat/completions", "{}").Header().Get("x-ratelimit-remaining-tokens")
}

func TestOptionsChangeWhatIsCharged(t *testing.T) {
	provider := &fakellm.Provider{Reply: "one two three"}
	cached := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Cost", "40")
		io.WriteString(w, `{"usage":{"input_tokens":1,"cache_read_input_tokens":10}}`)
	})
	for _, c := range []struct {
		next                    http.Handler
		path                    string
		options                 llm.Options
		whileRunning, afterward string
	}{
		{provider, "/v1/chat/completions", llm.Options{}, "942", "989"},
		{provider, "/v1/chat/completions", llm.Options{ChargeAfter: true}, "1000", "989"},
		{provider, "/v1/chat/completions", llm.Options{Weights: []llm.Weight{{Models: []string{"*"}, Input: 2, Output: 10}}}, "484", "954"},
		{cached, "/ask", llm.Options{API: "anthropic-messages", CachedWeight: 0.5}, "942", "994"},
		{cached, "/ask", llm.Options{CostHeader: "X-Cost", DefaultMaxTokens: 7}, "993", "960"},
		{cached, "/ask", llm.Options{}, "", "1000"},
	} {
		lim := limiter(t, 1000)
		w := post(handler(t, c.next, lim, c.options), c.path, request)
		if got := w.Header().Get("X-RateLimit-Remaining"); w.Code != http.StatusOK || got != c.whileRunning || left(t, lim) != c.afterward {
			t.Errorf("%+v: status %d, %q left and then %s; want %q and %s", c.options, w.Code, got, left(t, lim), c.whileRunning, c.afterward)
		}
	}
}

func TestHandlersNestForAModelAndATotal(t *testing.T) {
	model, total := limiter(t, 60), limiter(t, 1000)
	h := handler(t, handler(t, &fakellm.Provider{Reply: "one two three"}, model, llm.Options{}), total, llm.Options{})
	if w := post(h, "/v1/chat/completions", request); w.Code != http.StatusOK || strings.Contains(w.Body.String(), "usage") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
	if w := post(h, "/v1/messages", request); w.Code != http.StatusTooManyRequests || !strings.Contains(w.Body.String(), "rate_limit_error") {
		t.Errorf("got %d %s", w.Code, w.Body)
	}
	if left(t, model) != "49" || left(t, total) != "989" {
		t.Errorf("%s and %s are left, want 49 and 989", left(t, model), left(t, total))
	}
}

func TestAnUnlimitedRequestKeepsItsBody(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	h := handler(t, echo, limiter(t, 1), llm.Options{}, httplimit.Skip(func(r *http.Request) bool { return llm.Model(r) == "m" }))
	if got := post(h, "/v1/chat/completions", request).Body.String(); got != request {
		t.Errorf("got %s", got)
	}
	if w := post(h, "/v1/chat/completions", "{"); w.Code != http.StatusBadRequest {
		t.Errorf("invalid JSON got %d", w.Code)
	}
}

func TestAPanicGivesTheTokensBack(t *testing.T) {
	lim := limiter(t, 1000)
	defer func() {
		if recover() == nil || left(t, lim) != "1000" {
			t.Errorf("want the panic, and 1000 left; %s are", left(t, lim))
		}
	}()
	post(handler(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("bug") }), lim, llm.Options{}), "/v1/messages", request)
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]llm.Options{
		"openai-chat":      {API: "chatgpt"},
		"CostHeader":       {API: "gemini", CostHeader: "X-Cost"},
		"CachedWeight":     {CachedWeight: math.NaN()},
		"DefaultMaxTokens": {DefaultMaxTokens: -1},
		"MaxBody":          {MaxBody: 1 << 30},
		"Weights[0]":       {Weights: []llm.Weight{{Models: []string{"*"}, Input: -1}}},
	} {
		if _, err := llm.Handler(http.NotFoundHandler(), nil, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want a word on %s", o, err, want)
		}
	}
}
