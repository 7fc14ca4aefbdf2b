package feedback

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// resetIn reads a delay in seconds, a duration, a Unix time or a date.
func resetIn(s string, now time.Time) (time.Duration, bool) {
	var d time.Duration
	if n, ok := number(s); ok {
		switch {
		case n >= unixMillis:
			n = n/1e3 - float64(now.UnixMicro())/1e6
		case n >= unixSeconds:
			n -= float64(now.UnixMicro()) / 1e6
		}
		d = saturate(n * float64(time.Second))
	} else if parsed, err := time.ParseDuration(s); err == nil && parsed >= 0 {
		d = parsed
	} else if at, err := time.Parse(time.RFC3339, s); err == nil {
		d = at.Sub(now)
	} else if at, err := http.ParseTime(s); err == nil {
		d = at.Sub(now)
	} else {
		return 0, false
	}
	return max(d, time.Microsecond), d <= Horizon
}

// serverTime is now on the server's clock, against which its instants are read.
func serverTime(h http.Header, now time.Time) time.Time {
	if date, err := http.ParseTime(h.Get("Date")); err == nil && date.Sub(now).Abs() > visibleSkew {
		return date
	}
	return now
}

func number(s string) (float64, bool) {
	n, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	return n, err == nil && n >= 0 && !math.IsInf(n, 0)
}

func delay(s string, unit time.Duration) (time.Duration, bool) {
	n, ok := number(s)
	if !ok {
		return 0, false
	}
	return saturate(n * float64(unit)), true
}

// saturate converts nanoseconds, leaving room to add a wait to an instant.
func saturate(ns float64) time.Duration {
	return time.Duration(math.Ceil(max(0, min(ns, math.MaxInt64/4))))
}
