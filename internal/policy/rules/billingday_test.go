package rules_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/testkit/assert"
)

const billedRule = `
rules: [{name: quota, key: client, limits: [{rate: 2/month, renews: billing-day}]}]`

// resetOf is when the reply says that its limit is renewed.
func resetOf(w *httptest.ResponseRecorder) time.Time {
	seconds := assert.Must(strconv.ParseInt(w.Header().Get("X-RateLimit-Reset"), 10, 64))
	return time.Unix(seconds, 0).UTC()
}

func TestEverySourceGivesABillingDay(t *testing.T) {
	const secret = "a secret of at least thirty-two bytes"
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if question, _ := io.ReadAll(r.Body); strings.Contains(string(question), "odd") {
			io.WriteString(w, `{"id":"odd","billing_day":"2024-03-17"}`)
			return
		}
		io.WriteString(w, `{"id":"looked-up","billing_day":12}`)
	}))
	defer app.Close()
	var log strings.Builder
	s := newSiteWith(t, fmt.Sprintf(`
clients:
  list: [{id: listed, api_key: listed-key, billing_day: 11}, {id: plain, api_key: plain-key}]
  lookup: {url: %q, timeout: 1m}
  jwt: {secret: %q, claims: {billing_day: account.day}}
  headers: {from: 10.0.0.1, id: X-Id, billing_day: X-Day}`, app.URL, secret)+billedRule,
		rules.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	claims := jwt.MapClaims{"sub": "signed", "exp": time.Now().Add(time.Hour).Unix(), "account": map[string]any{"day": "13"}}
	token := assert.Must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret)))

	for _, c := range []struct {
		day     int
		headers []string
	}{
		{11, []string{"X-API-Key: listed-key"}},
		{12, []string{"X-API-Key: other-key"}},
		{13, []string{"Authorization: Bearer " + token}},
		{14, []string{"Peer: 10.0.0.1", "X-Id: proxied", "X-Day: 14"}},
		{1, []string{"X-API-Key: plain-key", "X-Day: 14"}},
		{1, []string{"X-API-Key: odd-key"}},
		{1, nil},
	} {
		assert.Equal(t, fmt.Sprint(c.headers), resetOf(s.expect(200, "GET /", c.headers...)).Day(), c.day)
	}
	if !strings.Contains(log.String(), `so the 1st is used" client=odd source=lookup`) {
		t.Errorf("the unreadable day is not in the log: %s", &log)
	}
}

func TestABillingDayThroughReloadsLookupsAndResets(t *testing.T) {
	withDay := func(day int) string {
		return fmt.Sprintf("clients: {list: [{id: ann, api_key: ann-key, billing_day: %d}]}", day) + billedRule
	}
	midnight := func(month time.Month, day int) time.Time { return time.Date(2000, month, day, 0, 0, 0, 0, time.UTC) }
	synctest.Test(t, func(t *testing.T) { // the clock starts on 1 January 2000
		s := newSite(t, withDay(17))
		s.admits(2, "GET /", asAnn)

		s.reload(withDay(31))
		usage, _, _ := s.Current().Usage(t.Context(), "quota", rules.Key{"": "ann"}, "")
		assert.Equal(t, "used", *usage[0].Used, 2)
		assert.Equal(t, "the end of the stored window", *usage[0].Reset, midnight(time.January, 17).Unix())

		time.Sleep(time.Until(midnight(time.February, 1)))
		s.admits(2, "GET /", asAnn)
		assert.Equal(t, "refusal", s.Current().ResetKey(t.Context(), "quota", rules.Key{"": "ann"}), nil)
		assert.Equal(t, "the leap day", resetOf(s.expect(200, "GET /", asAnn)), midnight(time.February, 29))
	})
}

func TestABillingPeriodOutlivesARestart(t *testing.T) {
	policy := fmt.Sprintf("data_dir: %q\nclients: {list: [{id: ann, api_key: ann-key, billing_day: 17}]}", t.TempDir()) + billedRule
	synctest.Test(t, func(t *testing.T) {
		before := assert.Must(rules.Open(t.Context(), parsed(t, policy), rules.Options{}))
		request := rules.Request{Named: &rules.Named{Rule: "quota", Key: rules.Key{"": "ann"}}}
		before.Current().Admit(t.Context(), &request).Finish(t.Context(), 0)
		assert.NoError(t, before.Close())

		time.Sleep(15 * 24 * time.Hour)
		after := newSite(t, policy)
		after.admits(1, "GET /", asAnn)
		time.Sleep(24 * time.Hour)
		after.admits(2, "GET /", asAnn)
	})
}

func TestUsedCanExceedALoweredLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const queue = ", {rate: 50/ms, algorithm: leaky-bucket, queue: 3}]}]"
		s := newSite(t, "rules: [{name: api, limits: [3/d"+queue)
		for range 3 {
			s.expect(200, "GET /")
		}
		time.Sleep(time.Second)
		s.reload("rules: [{name: api, limits: [2/d" + queue)
		body := s.expect(200, "GET "+rules.WellKnownPath).Body.String()
		for _, want := range []string{`"window":"86400s","used":3,"remaining":0`, `"window":"0.001s","used":0,`} {
			if !strings.Contains(body, want) {
				t.Errorf("%s lacks %s", body, want)
			}
		}
	})
}
