package apidocs

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/store/memory"
)

type header struct{ Name, Meaning, kind string }

func replyHeaders(p *config.Policy) []header {
	headers := []header{{"Retry-After", "On a refusal, the seconds until the same request would pass.", "integer"}}
	if p.Headers.XRateLimit {
		headers = append(headers,
			header{"X-RateLimit-Limit", "The most that the limit allows at once.", "integer"},
			header{"X-RateLimit-Remaining", "How much of that is left.", "integer"},
			header{"X-RateLimit-Reset", "When the limit is full again, in Unix seconds.", "integer"})
	}
	if p.Headers.RateLimit {
		headers = append(headers,
			header{"RateLimit-Policy", "Every limit that applies, by name: a quota of `q` in a window of `w` seconds.", "string"},
			header{"RateLimit", "The limit by name: `r` is left, and more comes in `t` seconds.", "string"})
	}
	return headers
}

type reply struct {
	Status  int
	Headers []string
	Body    string
}

// exampleRefusal uses up a published limit and asks once more, so the example is what the engine really sends.
func exampleRefusal(p *config.Policy, published []rule) (reply, error) {
	rule, spec := exampleLimit(published)
	store := memory.New(memory.Options{Clock: func() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }})
	limiter, err := engine.NewLimiter(engine.Config{Name: rule.Name, Limits: []algorithm.Spec{spec}, Backend: engine.NewBackend(nil, store)})
	if err != nil {
		return reply{}, err
	}
	var d engine.Decision
	capacity := spec.N
	if spec.Burst != 0 {
		capacity = spec.Burst
	}
	for _, cost := range []int64{capacity, 1} {
		if d, err = engine.Allow(context.Background(), engine.Charge{Limiter: limiter, Key: "example", Cost: engine.Flat(cost)}); err != nil {
			return reply{}, err
		}
	}
	style, sent := httpreply.Style{NoXRateLimit: !p.Headers.XRateLimit, NoRateLimit: !p.Headers.RateLimit, Message: p.Message}, http.Header{}
	style.SetHeaders(sent, &d)
	refusal := rules.RefusalBy(rule, style, &d)
	example := reply{Status: refusal.Status, Body: strings.TrimSpace(string(refusal.Body()))}
	for _, h := range replyHeaders(p) {
		if value := sent.Get(h.Name); value != "" {
			example.Headers = append(example.Headers, h.Name+": "+value)
		}
	}
	example.Headers = append(example.Headers, "Content-Type: application/json")
	return example, nil
}

// exampleLimit is the first published request rate, or else a made-up one.
func exampleLimit(published []rule) (*config.Rule, algorithm.Spec) {
	for _, r := range published {
		for _, p := range r.Plans {
			for _, l := range p.Limits {
				if l.spec.N > 0 && l.spec.Unit == algorithm.Requests && l.spec.Kind != algorithm.Concurrent {
					return r.config, l.spec
				}
			}
		}
	}
	return &config.Rule{Name: "example"}, algorithm.Spec{N: 100, Period: time.Minute}
}
