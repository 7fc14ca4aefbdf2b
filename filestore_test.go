package sluice_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestAFileStoreKeepsUsageAcrossRestarts(t *testing.T) {
	dir := t.TempDir()
	for _, want := range []bool{true, true, false} {
		store := assert.Must(sluice.OpenFileStore(dir))
		limiter := assert.Must(sluice.New("api", sluice.PerDay(2).Using(sluice.SlidingLog), sluice.WithStore(store)))
		assert.Equal(t, "allowed", assert.Must(limiter.Allow(t.Context(), "alice")).Allowed, want)

		if _, err := sluice.OpenFileStore(dir); err == nil || !strings.Contains(err.Error(), "in use") {
			t.Errorf("a second store on the directory: got %v", err)
		}
		assert.NoError(t, store.Close())
		assert.NoError(t, store.Close())
		assert.Equal(t, "allowed after Close", assert.Must(limiter.Allow(t.Context(), "bob")).Allowed, true)
	}
}
