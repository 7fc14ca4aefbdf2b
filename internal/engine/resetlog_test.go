package engine

import (
	"strconv"
	"testing"

	"github.com/sluice/sluice/internal/store"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestTheLogOfResetsIsBoundedAndForgetsTowardRefusing(t *testing.T) {
	var log resetLog
	limit := &store.Limit{ID: 1}
	next := 0
	resetOthers := func(n int) {
		for range n {
			next++
			log.note([]store.Entry{{Limit: limit, Key: strconv.Itoa(next)}})
		}
	}
	log.note([]store.Entry{{Limit: limit, Key: "reset"}})
	resetOthers(resetsKept)
	assert.Equal(t, "a key that was reset", log.resetSince(0, limit, "reset"), true)
	assert.Equal(t, "the same, for a later charge", log.resetSince(1, limit, "reset"), false)
	assert.Equal(t, "another key", log.resetSince(0, limit, "kept"), false)

	recently := log.count.Load()
	resetOthers(resetsKept)
	assert.Equal(t, "a charge older than the log", log.resetSince(0, limit, "kept"), true)
	assert.Equal(t, "a recent charge", log.resetSince(recently, limit, "kept"), false)
	assert.Equal(t, "bounded", len(log.recent)+len(log.older) <= 2*resetsKept, true)
}
