package memory

import (
	"testing"

	"github.com/sluice/sluice/internal/testkit/assert"
)

// The hashes are those of OpenSSL's SIPHASH with c-rounds:1 and d-rounds:3.
func TestSipHashAgreesWithOpenSSL(t *testing.T) {
	key := HashKey{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	h := newHasher(&key)
	for text, want := range map[string]uint64{
		"":                0xabac0158050fc4dc,
		"abcdefg":         0x639b490caba831bb,
		"abcdefgh":        0x12d8c08c2ee9e620,
		"abcdefghijklmno": 0x19c1b464baa960a1,
	} {
		assert.Equal(t, text, h.hash(text), want)
	}
}
