package algorithm

import (
	"math"
	"math/bits"
)

// ceilDiv is a/b rounded up, for a >= 0 and b > 0.
func ceilDiv(a, b int64) int64 {
	return int64((uint64(a) + uint64(b) - 1) / uint64(b))
}

// mulDiv divides a*b+c by d in 128 bits. No argument is negative, and the
// limits on Spec keep the quotient within 63 bits.
func mulDiv(a, b, c, d int64) (quotient, remainder int64) {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	q, r := bits.Div64(hi+carry, lo, uint64(d))
	return int64(q), int64(r)
}

// divisor divides by multiplying, which on many processors is several times faster.
type divisor struct{ d, inverse uint64 }

func newDivisor(d int64) divisor {
	return divisor{uint64(d), math.MaxUint64 / uint64(max(d, 1))}
}

// div divides any n that is not negative.
func (by divisor) div(n int64) (quotient, remainder int64) {
	// Below 2^63, the estimate is right or one short.
	q, _ := bits.Mul64(uint64(n), by.inverse)
	r := uint64(n) - q*by.d
	if r >= by.d {
		q, r = q+1, r-by.d
	}
	return int64(q), int64(r)
}

// mulDiv is the function of that name, for a c below 2^62.
func (by divisor) mulDiv(a, b, c int64) (quotient, remainder int64) {
	if hi, lo := bits.Mul64(uint64(a), uint64(b)); hi|lo>>62 == 0 {
		return by.div(int64(lo) + c)
	}
	return mulDiv(a, b, c, int64(by.d))
}

// exceeds reports whether a*b > c*d, for arguments that are not negative.
func exceeds(a, b, c, d int64) bool {
	hi1, lo1 := bits.Mul64(uint64(a), uint64(b))
	hi2, lo2 := bits.Mul64(uint64(c), uint64(d))
	return hi1 > hi2 || hi1 == hi2 && lo1 > lo2
}
