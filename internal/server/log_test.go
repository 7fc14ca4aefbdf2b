package server_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/server"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestThrottleDropsRepeatsAndCountsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(server.Throttle(slog.NewTextHandler(&out, nil)))
		for i := range 25 {
			log.With("n", i).Error("often")
		}
		log.Info("seldom")
		assert.Equal(t, "repeats", strings.Count(out.String(), "often"), 10)
		assert.Equal(t, "others", strings.Count(out.String(), "seldom"), 1)

		time.Sleep(10 * time.Second)
		log.Error("often")
		assert.Equal(t, "told of the rest", strings.HasSuffix(out.String(), "msg=often repeats_dropped=15\n"), true)
	})
}
