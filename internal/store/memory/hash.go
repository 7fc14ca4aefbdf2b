package memory

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"
)

// HashKey is the secret of a store's hash of keys.
type HashKey [16]byte

// hasher is SipHash-1-3 under a secret key, so that nobody can choose keys that
// collide. Up to two words it is faster than hash/maphash, and beyond that slower.
// So long keys go to maphash, unless the store is saved: a maphash seed cannot
// outlive its process.
type hasher struct {
	k0, k1  uint64
	longKey int // the length from which seed is used
	seed    maphash.Seed
}

// newHasher takes the key of a store that is saved, or nil.
func newHasher(key *HashKey) hasher {
	if key == nil {
		return hasher{k0: rand.Uint64(), k1: rand.Uint64(), longKey: 16, seed: maphash.MakeSeed()}
	}
	return hasher{k0: binary.LittleEndian.Uint64(key[:8]), k1: binary.LittleEndian.Uint64(key[8:]), longKey: math.MaxInt}
}

func (h *hasher) hash(text string) uint64 {
	if len(text) >= h.longKey {
		return maphash.String(h.seed, text)
	}
	v0 := h.k0 ^ 0x736f6d6570736575
	v1 := h.k1 ^ 0x646f72616e646f6d
	v2 := h.k0 ^ 0x6c7967656e657261
	v3 := h.k1 ^ 0x7465646279746573

	for i := 0; i+8 <= len(text); i += 8 {
		word := wordAt(text, i)
		v0, v1, v2, v3 = sipRound(v0, v1, v2, v3^word)
		v0 ^= word
	}
	lastWord := uint64(len(text))<<56 | leftOver(text)
	v0, v1, v2, v3 = sipRound(v0, v1, v2, v3^lastWord)
	v0 ^= lastWord

	v2 ^= 0xff
	for range 3 {
		v0, v1, v2, v3 = sipRound(v0, v1, v2, v3)
	}
	return v0 ^ v1 ^ v2 ^ v3
}

func wordAt(text string, i int) uint64 {
	return binary.LittleEndian.Uint64([]byte(text[i : i+8]))
}

// leftOver is the bytes after the last whole word of text.
func leftOver(text string) (word uint64) {
	if len(text) >= 8 {
		// One read, since a loop of a varying length is mispredicted.
		return wordAt(text, len(text)-8) >> (64 - 8*(uint(len(text))%8))
	}
	for i := range len(text) {
		word |= uint64(text[i]) << (8 * i)
	}
	return word
}

func sipRound(v0, v1, v2, v3 uint64) (uint64, uint64, uint64, uint64) {
	v0 += v1
	v2 += v3
	v1 = bits.RotateLeft64(v1, 13) ^ v0
	v3 = bits.RotateLeft64(v3, 16) ^ v2
	v0 = bits.RotateLeft64(v0, 32) + v3
	v2 += v1
	return v0, bits.RotateLeft64(v1, 17) ^ v2, bits.RotateLeft64(v2, 32), bits.RotateLeft64(v3, 21) ^ v0
}
