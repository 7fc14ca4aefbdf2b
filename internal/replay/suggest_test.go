package replay

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
)

// traffic has clients that differ in whether their second, minute or day stands out.
func traffic(seed uint64, clients int) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var log strings.Builder
	for c := range clients {
		addr, start, spread := fmt.Sprintf("10.0.%d.%d", c/256, c%256), random.IntN(86400), []int{2, 90, 86400}[c%3]
		for range 1 + int(random.ExpFloat64()*8) {
			log.WriteString(gets(1, addr, start+random.IntN(spread)))
		}
	}
	return log.String()
}

func TestSuggestedLimitsKeepTheirPromise(t *testing.T) {
	const clients = 300
	for seed, share := range []float64{0.5, 0.9, 0.99, 1} {
		log := traffic(uint64(seed), clients)
		suggested, err := Suggest(t.Context(), nil, share, stream(log), Options{})
		if err != nil {
			t.Fatal(err)
		}
		var printed strings.Builder
		if err := suggested.WriteText(&printed); err != nil {
			t.Fatal(err)
		}
		r := mustRun(t, printed.String(), log, Options{})
		untouched := float64(clients-r.Affected) / clients
		if r.Totals != suggested.Totals || untouched < share || share < 1 && r.Affected == 0 {
			t.Errorf("asked for %v, and %v are untouched:\n%s", share, untouched, &printed)
		}
	}
}

func TestSuggestionLeavesOutTheOneThatStandsOut(t *testing.T) {
	log := gets(500, "192.0.2.1", 0)
	for c := range 99 {
		addr := fmt.Sprintf("10.0.0.%d", c)
		log += gets(2, addr, 50) + gets(1, addr, 70) + gets(1, addr, 3600)
	}
	r, err := Suggest(t.Context(), nil, 0.99, stream(log), Options{})
	if err != nil {
		t.Fatal(err)
	}
	assert.Equal(t, "limits", strings.Join(r.Suggestion.Limits, " "), "2/s 3/m 4/d")
	assert.Equal(t, "untouched", r.Suggestion.Untouched, 0.99)
}

func TestSuggestionCountsThePolicysClients(t *testing.T) {
	r, err := Suggest(t.Context(), parse(t, plans), 1, stream(jsonLines(3, 0, `"http_x_api_key":"key-0123456789abcdef"`)+jsonLines(2, 0, `"a":1`)), Options{})
	if err != nil {
		t.Fatal(err)
	}
	assert.Equal(t, "policy", r.Suggestion.Policy, "rules:\n  - name: suggested\n    key: client\n    limits: [3/s, 4/m, 5/d]\n")
}
