package outbound

import "time"

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// doubled returns d doubled so many times, but no more than ceiling.
func doubled(d time.Duration, times int, ceiling time.Duration) time.Duration {
	if times >= 62 || d > ceiling>>times {
		return ceiling
	}
	return d << times
}

// withMargin adds 2% to an even spacing. Without it, a call that the network
// delays a little would be one too many in the server's next window.
func withMargin(d time.Duration) time.Duration {
	return d + d/50
}
