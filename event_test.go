package sluice_test

import (
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/assert"
)

func TestEveryEventOutcomeHasAName(t *testing.T) {
	assert.Equal(t, "a known one", sluice.EventShadowRefused.String(), "shadow_refused")
	assert.Equal(t, "an unknown one", sluice.EventOutcome(9).String(), "EventOutcome(9)")
}
