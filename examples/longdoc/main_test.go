package main

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/llm/fakellm"
)

func TestEveryPieceIsSummarised(t *testing.T) {
	api := httptest.NewServer(&fakellm.Provider{Reply: "Water flows."})
	defer api.Close()
	j := job{url: api.URL, model: "m", perMinute: 30_000, chunkTokens: 12}
	var out, progress strings.Builder
	if err := j.run(t.Context(), strings.Repeat("The gate holds the water back until morning.\n\n", 30), &out, &progress); err != nil {
		t.Fatal(err)
	}
	if out.String() != strings.Repeat("Water flows.\n", 30) || !strings.HasSuffix(progress.String(), "30 of 30 pieces\n") {
		t.Errorf("printed %q, with the progress %q", &out, &progress)
	}
}
