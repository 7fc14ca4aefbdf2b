package algorithm

import "math/bits"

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

// exceeds reports whether a*b > c*d, for arguments that are not negative.
func exceeds(a, b, c, d int64) bool {
	hi1, lo1 := bits.Mul64(uint64(a), uint64(b))
	hi2, lo2 := bits.Mul64(uint64(c), uint64(d))
	return hi1 > hi2 || hi1 == hi2 && lo1 > lo2
}
