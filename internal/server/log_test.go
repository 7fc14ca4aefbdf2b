package server_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/internal/server"
)

func TestThrottleDropsRepeatsAndCountsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := slog.New(server.Throttle(slog.NewTextHandler(&out, nil)))
		for i := range 25 {
			log.With("n", i).Error("often")
		}
		log.Info("seldom")
		same(t, "repeats", strings.Count(out.String(), "often"), 10)
		same(t, "others", strings.Count(out.String(), "seldom"), 1)

		time.Sleep(10 * time.Second)
		log.Error("often")
		same(t, "told of the rest", strings.HasSuffix(out.String(), "msg=often repeats_dropped=15\n"), true)
	})
}
