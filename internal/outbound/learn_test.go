package outbound

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A simulated limit decides one call, and says what is left and when it is full.
type simulated func(now time.Duration, cost float64) (ok bool, left float64, full time.Duration)

func bucket(n, burst float64, period time.Duration) simulated {
	level, last := burst, time.Duration(0)
	return func(now time.Duration, cost float64) (bool, float64, time.Duration) {
		level, last = min(burst, level+n*float64(now-last)/float64(period)), now
		ok := level >= cost
		if ok {
			level -= cost
		}
		return ok, math.Floor(level), time.Duration((burst - level) / n * float64(period))
	}
}

func window(n float64, period time.Duration) simulated {
	used, current := 0.0, time.Duration(0)
	return func(now time.Duration, cost float64) (bool, float64, time.Duration) {
		if now/period != current {
			used, current = 0, now/period
		}
		ok := used+cost <= n
		if ok {
			used += cost
		}
		return ok, n - used, period - now%period
	}
}

type dialect func(limit, left float64, full time.Duration) []string

func openAI(unit string) dialect {
	return func(limit, left float64, full time.Duration) []string {
		return []string{
			"X-Ratelimit-Limit-" + unit, fmt.Sprint(limit), "X-Ratelimit-Remaining-" + unit, fmt.Sprint(left),
			"X-Ratelimit-Reset-" + unit, full.Round(time.Millisecond).String(),
		}
	}
}

func anthropic(limit, left float64, full time.Duration) []string {
	const prefix = "Anthropic-Ratelimit-Requests-"
	return []string{prefix + "Limit", fmt.Sprint(limit), prefix + "Remaining", fmt.Sprint(left), prefix + "Reset", time.Now().Add(full).UTC().Format(time.RFC3339)}
}

func gitHub(limit, left float64, full time.Duration) []string {
	return []string{"X-Ratelimit-Limit", fmt.Sprint(limit), "X-Ratelimit-Remaining", fmt.Sprint(left), "X-Ratelimit-Reset", fmt.Sprint(time.Now().Add(full + time.Second - 1).Unix())}
}

func ietf(_, left float64, full time.Duration) []string {
	return []string{"Ratelimit", fmt.Sprintf(`"api";r=%v;t=%v`, left, math.Ceil(full.Seconds()))}
}

func silent(float64, float64, time.Duration) []string { return nil }

func TestABatchFollowsLearnedLimits(t *testing.T) {
	const workers, each = 50, 10
	second, minute, ms := time.Second, time.Minute, time.Millisecond
	for _, c := range []struct {
		name     string
		limit    simulated
		dialect  dialect
		n, cost  float64
		latency  time.Duration
		refusals int // after the first replies
		within   time.Duration
	}{
		{"OpenAI, a bucket", bucket(50, 50, second), openAI("Requests"), 50, 1, 5 * ms, 5, 9900 * ms},
		{"OpenAI, slow replies", bucket(100, 100, minute), openAI("Requests"), 100, 1, 20 * second, 5, 320 * second},
		{"OpenAI, tokens", bucket(10000, 10000, minute), openAI("Tokens"), 10000, 108, 2 * second, 5, 290 * second},
		{"OpenAI's headers on a window", window(50, second), openAI("Requests"), 50, 1, 5 * ms, 9, 9900 * ms},
		{"Anthropic", bucket(60, 60, minute), anthropic, 60, 1, 2 * second, 5, 484 * second},
		{"GitHub", window(50, second), gitHub, 50, 1, 5 * ms, 0, 9900 * ms},
		{"GitHub, slow replies", window(100, minute), gitHub, 100, 1, 3 * second, 0, 264 * second},
		{"IETF", window(60, minute), ietf, 60, 1, 100 * ms, 0, 528 * second},
		{"no headers, a window", window(50, second), silent, 50, 1, 5 * ms, 25, 16 * second},
		{"no headers, one a second", bucket(1, 1, second), silent, 1, 1, 100 * ms, 100, 750 * second},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				random, start, refusals := rand.New(rand.NewPCG(1, 2)), time.Now(), 0
				delay := func(d time.Duration) {
					mu.Lock()
					d += time.Duration(random.Int64N(int64(d)))
					mu.Unlock()
					time.Sleep(d / 2)
				}
				s := serve(t, func(n int, _ *http.Request) (*http.Response, error) {
					delay(2 * ms) // requests overtake each other on the way
					mu.Lock()
					ok, left, full := c.limit(time.Since(start), c.cost)
					if !ok && n >= workers {
						refusals++
					}
					mu.Unlock()
					headers := c.dialect(c.n, left, full)
					if !ok {
						return reply(429, "", headers...).response(), nil
					}
					delay(c.latency)
					return reply(200, "{}", headers...).response(), nil
				})
				client := retrying(pacing(t, s, paceConfig()))
				together(workers, func(int) {
					for range each {
						if got := chat(t, client); got.status != 200 {
							t.Errorf("a call was lost: %+v", got)
						}
					}
				})
				t.Log(refusals, "refusals in", time.Since(start))
				if refusals > c.refusals || time.Since(start) > c.within {
					t.Errorf("want at most %d refusals and %v", c.refusals, c.within)
				}
			})
		})
	}
}

func TestSixtyAMinuteEnforcedAsOneASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		strict, start := bucket(1, 1, time.Second), time.Now()
		s := serve(t, func(int, *http.Request) (*http.Response, error) {
			mu.Lock()
			defer mu.Unlock()
			if ok, _, _ := strict(time.Since(start), 1); !ok {
				return reply(429, "").response(), nil
			}
			return reply(200, "", openAI("Requests")(60, 59, time.Second)...).response(), nil
		})
		p := pacing(t, s, paceConfig())
		chat(t, p)
		together(20, func(int) {
			if got := chat(t, p); got.status != 200 {
				t.Errorf("got %+v", got)
			}
		})
	})
}

func TestAnAbsurdOutputCapDoesNotShutALearnedLimit(t *testing.T) {
	// It departs after the limit is learned, or is in flight when that happens.
	for after, most := range map[time.Duration]time.Duration{time.Second: 10 * time.Second, -time.Millisecond: 70 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(t, func(_ int, req *http.Request) (*http.Response, error) {
				if req.ContentLength > int64(len(chatBody)) {
					time.Sleep(time.Second)
					return reply(400, "max_tokens is too large").response(), nil
				}
				return reply(200, "{}", openAI("Tokens")(60_000, 59_000, time.Second)...).response(), nil
			})
			p := pacing(t, s, paceConfig())
			together(2, func(i int) {
				body := chatBody
				if time.Sleep(time.Second); i == 1 {
					time.Sleep(after)
					body = strings.Replace(body, "100", "100000000", 1)
				}
				do(t.Context(), p, "POST", chatURL, body)
			})
			if got := chat(t, p); got.status != 200 || s.count() != 3 || time.Since(s.start) > most {
				t.Errorf("the next call got %+v at %v", got, time.Since(s.start))
			}
		})
	}
}
