package redisscript

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"hash/fnv"
	"strings"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// version is that of the stored format. A change to the names of keys or the
// meaning of their bytes needs a new one, and renews everyone's quota.
const version = "v1"

// digestSize is how many bytes of the hash of a client's key are in a Redis key.
const digestSize = 16

// A namer turns clients' keys into Redis keys. It serves one goroutine.
type namer struct {
	prefix  string
	hash    hash.Hash
	client  string // whose key is in head
	head    []byte // PREFIX:v1:{DIGEST}
	lastKey string
	scratch []byte
}

func newNamer(prefix, secret string) namer {
	if secret == "" {
		return namer{prefix: prefix, hash: sha256.New()}
	}
	return namer{prefix: prefix, hash: hmac.New(sha256.New, []byte(secret))}
}

// key is the Redis key that holds the state of an entry.
func (n *namer) key(e *store.Entry) string {
	if n.head == nil || n.client != e.Key {
		n.setClient(e.Key)
	}
	key := append(n.scratch[:0], n.head...)
	if hasOwnKey(e.Limit) {
		var id [8]byte
		key = append(key, '/')
		key = hex.AppendEncode(key, appendUint(id[:0], recordID(e.Limit), idSize))
	}
	key = append(key, ':')
	key = append(key, e.Limit.Scope...)
	n.scratch = key
	if string(key) != n.lastKey { // a hot key is not allocated again
		n.lastKey = string(key)
	}
	return n.lastKey
}

// setClient works out the part that all the keys of one client begin with.
func (n *namer) setClient(client string) {
	n.scratch = append(n.scratch[:0], client...)
	n.hash.Reset()
	n.hash.Write(n.scratch)
	n.scratch = n.hash.Sum(n.scratch[:0])
	digest := n.scratch[:digestSize]

	n.client = client
	n.head = append(n.head[:0], n.prefix...)
	n.head = append(n.head, ":"+version+":{"...)
	n.head = base64.RawURLEncoding.AppendEncode(n.head, digest)
	n.head = append(n.head, '}')
}

// SameKey reports whether the states of two entries live in one Redis key.
func SameKey(a, b *store.Entry) bool {
	return a.Key == b.Key && a.Limit.Scope == b.Limit.Scope && !hasOwnKey(a.Limit) && !hasOwnKey(b.Limit)
}

// ProbeKey is a key for Probe that has the given hash tag.
func ProbeKey(prefix, tag string) string {
	return prefix + ":" + version + ":{" + tag + "}/probe"
}

// Tag is the hash tag of a key of this package.
func Tag(key string) string {
	return key[strings.IndexByte(key, '{')+1 : strings.IndexByte(key, '}')]
}

// hasOwnKey reports whether the limit's state varies in size. Such a state has
// a key to itself. The others are records in one value for the client and rule.
func hasOwnKey(l *store.Limit) bool {
	return l.Kind == algorithm.SlidingLog || l.Kind == algorithm.Concurrent
}

// recordID tells a limit from the others of its rule: the algorithm in the low
// byte, and above it the low 40 bits of the name's 64-bit FNV-1a hash.
func recordID(l *store.Limit) int64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(l.Name))
	return int64(h.Sum64()%(1<<40))<<8 | int64(l.Kind)
}
