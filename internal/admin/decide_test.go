package admin

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/decide"
	"github.com/sluice/sluice/internal/policy/config"
)

func TestDecisionsForOtherProxiesShowInTheMetrics(t *testing.T) {
	for route, method := range map[string]string{"/v1/check": "POST", "/v1/forward-auth": "GET", "/v1/nginx": "GET"} {
		t.Run(route, func(t *testing.T) {
			g := newRig(t, openAdmin+testPolicy)
			listener := decide.Handler(g.enforcer, &config.Decide{Listen: "127.0.0.1:9091"})
			for range 3 {
				serve(listener, method, route, strings.NewReader(`{"rule":"login","key":"203.0.113.7"}`),
					"From: 127.0.0.1", "Content-Type: application/json", "X-Forwarded-For: 203.0.113.7",
					"X-Forwarded-Method: GET", "X-Forwarded-Host: api.example.com", "X-Forwarded-Uri: /login")
			}
			g.wantMetrics(
				`requests_total{outcome="allowed"} 1`, `requests_total{outcome="refused"} 2`, `decision_duration_seconds_count 3`,
				`decisions_total{outcome="allowed",plan="",rule="login"} 1`, `decisions_total{outcome="refused",plan="",rule="login"} 2`,
			)
		})
	}
}
