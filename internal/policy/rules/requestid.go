package rules

import (
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"github.com/sluice/sluice/internal/httpreply"
)

// maxRequestID is the longest id that is kept, in bytes.
const maxRequestID = 128

// NamesRequests reports whether requests get ids.
func (g *Generation) NamesRequests() bool { return g.namesRequests }

// requestID returns the id that a request came with if that is sane, or else a new one.
func requestID(r *Request) string {
	if id := statedID(r.Header); id != "" {
		return id
	}
	if id := statedID(r.AskedWith); id != "" {
		return id
	}
	return newRequestID()
}

// batchID is requestID for several descriptions of one request.
func batchID(requests []Request) string {
	for i := range requests {
		if id := statedID(requests[i].Header); id != "" {
			return id
		}
	}
	return requestID(&requests[0])
}

func statedID(header map[string][]string) string {
	ids := header[httpreply.HeaderRequestID]
	if len(ids) == 1 && isSaneID(ids[0]) {
		return ids[0]
	}
	return ""
}

// isSaneID admits UUIDs, base64 and the like. It admits nothing that needs
// quoting in a header or in JSON, or that could start a spreadsheet's formula.
func isSaneID(id string) bool {
	for i, c := range []byte(id) {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
		case c == '_', c == '.', c == ':', c == '/', c == '|':
		case i > 0 && (c == '-' || c == '+' || c == '=' || c == '@'):
		default:
			return false
		}
	}
	return len(id) <= maxRequestID
}

// newRequestID returns 128 random bits in hex. An id is no secret, so the
// runtime's generator will do, and that takes no lock.
func newRequestID() string {
	var bits [16]byte
	binary.LittleEndian.PutUint64(bits[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(bits[8:], rand.Uint64())
	var text [32]byte
	hex.Encode(text[:], bits[:])
	return string(text[:])
}

// nameRefusal puts the request's id in its refusal, if it has both.
func (a *Admission) nameRefusal() {
	if a.Refusal == nil || a.Record.RequestID == "" {
		return
	}
	a.namedRefusal = *a.Refusal // other requests may share the original
	a.namedRefusal.RequestID = a.Record.RequestID
	a.Refusal = &a.namedRefusal
}
