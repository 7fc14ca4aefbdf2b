package heldbody

import "sync/atomic"

const (
	// Small is the size up to which a body costs about what its connection
	// does. Such a body is never counted, so large ones cannot crowd it out.
	Small = 64 << 10
	// MaxTotal is the most that the bodies of one Budget hold together.
	MaxTotal = 256 << 20
)

// A Budget bounds the memory of the bodies that are held at one time. The zero
// value is ready to use. A nil Budget has no bound.
type Budget struct {
	held atomic.Int64
}

// Held returns how many bytes are counted.
func (b *Budget) Held() int64 { return b.held.Load() }

// take counts n more bytes, unless the total would then be over ceiling. A
// negative n gives bytes back, and cannot fail.
func (b *Budget) take(n, ceiling int64) bool {
	if b == nil || n == 0 {
		return true
	}
	for {
		held := b.held.Load()
		if n > 0 && held+n > ceiling {
			return false
		}
		if b.held.CompareAndSwap(held, held+n) {
			return true
		}
	}
}
