package promlimit_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/testkit/assert"
	"github.com/sluice/sluice/promlimit"
)

func TestFailuresToSaveAreShownForAFileStore(t *testing.T) {
	m := promlimit.New()
	m.CountKeys(sluice.NewMemoryStore(0))
	assert.Equal(t, "shown for a memory store", strings.Contains(scrape(m), "sluice_save_"), false)

	store := assert.Must(sluice.OpenFileStore(t.TempDir()))
	defer store.Close()
	m.CountKeys(store)
	wantLines(t, scrape(m), `save_failures_total 0`, `save_failing 0`)

	counts := engine.BackendOf(store).Local()
	counts.NoteSaveFailed()
	wantLines(t, scrape(m), `save_failures_total 1`, `save_failing 1`)
	counts.NoteSaveRecovered()
	wantLines(t, scrape(m), `save_failures_total 1`, `save_failing 0`)
}
