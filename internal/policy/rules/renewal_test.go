package rules_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestAReloadWarnsExactlyWhenItRenewsUsage(t *testing.T) {
	for next, renews := range map[string]bool{
		"{name: api, limits: [{rate: 2/366d, burst: 2}]}":               true,
		"{name: api, limits: [{rate: 2/366d, algorithm: sliding-log}]}": true,
		"{name: api, key: host, limits: 2/366d}":                        true,
		"{name: renamed, limits: 2/366d}":                               true,
		"{name: api, limits: [2/366d, 100/s]}":                          false,
		"{name: api, match: {methods: GET}, limits: 2/366d}":            false,
	} {
		var log strings.Builder
		s := newSiteWith(t, "rules: [{name: api, limits: 2/366d}]", rules.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		s.admits(2, "GET /")
		s.reload("rules: [" + next + "]")
		assert.Equal(t, next+" renews", s.send("GET /").Code == 200, renews)
		assert.Equal(t, next+" warns", strings.Contains(log.String(), "starts from zero"), renews)
	}
}
