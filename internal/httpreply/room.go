package httpreply

import "sync/atomic"

// SmallBody is how much of a body costs about what its connection does. So much
// is never counted, or large requests could crowd out ordinary ones.
const SmallBody = 64 << 10

// A Room counts the bytes of request bodies that are held in memory at one
// time. The zero value is empty.
type Room struct {
	held atomic.Int64
}

// Take adds n bytes, unless the room would then hold more than limit. A
// negative n gives bytes back, and cannot fail.
func (r *Room) Take(n, limit int64) bool {
	for {
		held := r.held.Load()
		if n > 0 && held+n > limit {
			return false
		}
		if r.held.CompareAndSwap(held, held+n) {
			return true
		}
	}
}

// Held returns how many bytes are taken.
func (r *Room) Held() int64 { return r.held.Load() }
