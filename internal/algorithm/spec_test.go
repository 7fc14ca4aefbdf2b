package algorithm

import (
	"strings"
	"testing"
	"time"
)

func TestRatesAreReadAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"100/m": {"100/m", "100/min", "100 / minute", "100 per minute", "100 req/min", "100/Min", " 100/1m ", "100/60s",
			"100 Requests Per Minute", "100 a minute", "100 rpm", "100RPM", "100\u00a0/\u00a0min.", "100 calls every 60 seconds", "0100/m"},
		"10/s":            {"10/s", "10r/s", "10/S", "10 rps", "10/sec", "10.0/s", "10/1000ms"},
		"10000/d":         {"10000/d", "10_000/day", "10k/d", "10K / Day", "10 000/d", "10'000/24h"},
		"1500000/h":       {"1.5M/h", "1500k an hour"},
		"5/10s":           {"5/10s", "5 per 10 seconds"},
		"50/90m":          {"50/1h30m", "50/1.5h"},
		"1/500ms":         {"1/0.5s"},
		"1000/month":      {"1000/month", "1000/mo", "1k per Month", "1000/1month"},
		"7/7d":            {"7/w", "7/week"},
		"0/s":             {"0/s"},
		"1000000000000/d": {"1000000000000/d"},
	} {
		for _, text := range texts {
			if spec, err := ParseRate(text); err != nil || spec.String() != want {
				t.Errorf("%q: got %v, %v, want %s", text, spec, err, want)
			}
		}
	}
	if spec, _ := ParseRate("30k tokens/min"); spec.Unit != Tokens || spec.N != 30_000 {
		t.Errorf("got %+v, want 30,000 tokens", spec)
	}
}

func TestABadRateSaysWhatToWrite(t *testing.T) {
	for text, want := range map[string]string{
		"100/M":                  "write m or month",
		"1,000/d":                "write 1000",
		"1.000/d":                "write 1000",
		"1,5/s":                  "whole number",
		"10 0/s":                 "whole number",
		"0.5/s":                  "1/2s",
		"-1/s":                   "such as 100/m",
		"100":                    "such as 100/m",
		"":                       "such as 100/m",
		"100m/s":                 "such as 100/m",
		"100/":                   "such as 100/m",
		"100/10":                 "such as 10s",
		"100/m/s":                "such as 10s",
		"100/fortnight":          "write ms, s, m",
		"100/2months":            "90d",
		"100/year":               "365d",
		"1/0s":                   "from 1 ms to 366 days",
		"1/367d":                 "from 1 ms to 366 days",
		"1/99999999999999999d":   "from 1 ms to 366 days",
		"1000000000001/s":        "0 to 10^12",
		"99999999999999999999/s": "0 to 10^12",
		strings.Repeat("1", 1e6): "such as 100/m",
	} {
		if _, err := ParseRate(text); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 200 {
			t.Errorf("%.20q: got %v, want a short error with %q", text, err, want)
		}
	}
}

func FuzzParseRate(f *testing.F) {
	for _, seed := range []string{"100/m", "1.5k per 2h30m", "10 rps", "1,000/d", "5 tokens/month", "08.0/09.5s", "1/1.0000005s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := ParseRate(text)
		if err != nil {
			return
		}
		if _, err := spec.Compile(); err != nil {
			t.Fatalf("%q was read but is invalid: %v", text, err)
		}
		spec.Unit = Requests
		if again, err := ParseRate(spec.String()); err != nil || again != spec {
			t.Fatalf("%q prints as %q, which reads as %+v, %v", text, spec, again, err)
		}
	})
}

func TestDefaultsComeFromThePeriodAndUnit(t *testing.T) {
	for _, c := range []struct {
		spec Spec
		kind Kind
		name string
	}{
		{Spec{N: 5, Period: time.Minute}, TokenBucket, "60s"},
		{Spec{N: 9, Period: time.Minute, Unit: Tokens}, TokenBucket, "tokens-60s"},
		{Spec{N: 5, Period: 250 * time.Millisecond}, TokenBucket, "0.25s"},
		{Spec{N: 5, Period: day}, FixedWindow, "86400s"},
		{Spec{N: 5, Period: day, Burst: 2}, TokenBucket, "86400s"},
		{Spec{N: 5, Calendar: Month}, FixedWindow, "month"},
		{Spec{N: 5, Kind: Concurrent}, Concurrent, "concurrent"},
		{Spec{N: 5, Period: day, Name: "daily"}, FixedWindow, "daily"},
	} {
		if p, err := c.spec.Compile(); err != nil || p.Kind != c.kind || c.spec.LimitName() != c.name {
			t.Errorf("%+v: got %s named %q, %v", c.spec, p.Kind, c.spec.LimitName(), err)
		}
	}
}

func TestALimitThatCannotBeKeptIsAnError(t *testing.T) {
	paris := time.FixedZone("Paris", 3600)
	for want, spec := range map[string]Spec{
		"0 to 10^12":            {N: -1, Period: time.Second},
		"1 ms to 366 days":      {N: 1, Period: time.Microsecond},
		"over 5 years":          {N: 1, Period: MaxPeriod, Burst: MaxN},
		"gcra counts whole":     {N: 3_000_000, Period: time.Second, Kind: GCRA},
		"leaky-bucket counts":   {N: 2e9, Period: time.Second, Kind: LeakyBucket},
		"has no burst":          {N: 1, Period: time.Second, Kind: SlidingLog, Burst: 2},
		"has no queue":          {N: 1, Period: time.Second, Queue: new(int64(2))},
		"always a fixed window": {N: 1, Calendar: Month, Kind: GCRA},
		"has a time zone":       {N: 1, Period: time.Hour, Kind: FixedWindow, Location: paris},
		"no period and no unit": {N: 1, Kind: Concurrent, Unit: Tokens},
		"unknown algorithm":     {N: 1, Period: time.Second, Kind: 99},
	} {
		if _, err := spec.Compile(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", spec, err, want)
		}
	}
}

func TestNamesAreReadInAnySpelling(t *testing.T) {
	for text, want := range map[string]Kind{"GCRA": GCRA, "token_bucket": TokenBucket, " Leaky Bucket": LeakyBucket, "sliding-window-log": SlidingLog} {
		if got, err := ParseKind(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	if got, err := ParseUnit("Input_Token"); got != InputTokens || err != nil {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := ParseKind("sliding-window"); err == nil || !strings.Contains(err.Error(), "sliding-log, sliding-counter") {
		t.Errorf("got %v, want the choices", err)
	}
}

func TestAFullLogErrsTowardRefusing(t *testing.T) {
	p, _ := Spec{N: MaxLog + 10, Period: time.Hour, Kind: SlidingLog}.Compile()
	var s State
	for now := int64(1); now <= p.N; now++ {
		p.Advance(&s, now)
		p.Add(&s, 1)
	}
	if len(s.Log) != MaxLog || s.Used != p.N {
		t.Fatalf("got %d entries for %d used", len(s.Log), s.Used)
	}
	p.Advance(&s, p.Period+p.N-1)
	if s.Used != 11 {
		t.Errorf("got %d used, want the 11 that share the last entry", s.Used)
	}
}
