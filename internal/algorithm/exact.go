package algorithm

import (
	"math"
	"math/bits"
)

// ceilDiv is a/b rounded up, for a >= 0 and b > 0.
func ceilDiv(a, b int64) int64 {
	return int64((uint64(a) + uint64(b) - 1) / uint64(b))
}

// mulDiv divides a*b+c by d in 128 bits. No argument is negative. A quotient
// that does not fit is given as math.MaxInt64.
func mulDiv(a, b, c, d int64) (quotient, remainder int64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	low, carry := bits.Add64(low, uint64(c), 0)
	high += carry
	if high >= uint64(d) {
		return math.MaxInt64, 0
	}
	q, r := bits.Div64(high, low, uint64(d))
	return int64(min(q, math.MaxInt64)), int64(r)
}

// divisor costs a division to make, so it suits only a number that divides many
// times. It divides by multiplying, which many processors do several times faster.
type divisor struct {
	value   uint64
	inverse uint64
}

func newDivisor(d int64) divisor {
	return divisor{value: uint64(d), inverse: math.MaxUint64 / uint64(max(d, 1))}
}

// div divides any n that is not negative.
func (by divisor) div(n int64) (quotient, remainder int64) {
	// Below 2^63, the estimate is right or one short.
	q, _ := bits.Mul64(uint64(n), by.inverse)
	r := uint64(n) - q*by.value
	if r >= by.value {
		q++
		r -= by.value
	}
	return int64(q), int64(r)
}

// mulDiv is the function of that name, for a c below 2^62.
func (by divisor) mulDiv(a, b, c int64) (quotient, remainder int64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	if high == 0 && low < 1<<62 {
		return by.div(int64(low) + c)
	}
	return mulDiv(a, b, c, int64(by.value))
}

// exceeds reports whether a*b > c*d, for arguments that are not negative.
func exceeds(a, b, c, d int64) bool {
	leftHigh, leftLow := bits.Mul64(uint64(a), uint64(b))
	rightHigh, rightLow := bits.Mul64(uint64(c), uint64(d))
	if leftHigh != rightHigh {
		return leftHigh > rightHigh
	}
	return leftLow > rightLow
}
