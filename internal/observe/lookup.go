package observe

import "time"

// A Lookup is one use of the key lookup.
type Lookup struct {
	Result LookupResult
	// Took is 0 unless the application was asked.
	Took time.Duration
}

// A LookupResult says where an answer about an API key came from.
type LookupResult uint8

// The results. A request that gets a stale answer may also have caused a failed question.
const (
	LookupCached  LookupResult = iota // a fresh answer was kept
	LookupStale                       // an old answer was used, for want of a new one
	LookupKnown                       // the application named a client
	LookupUnknown                     // the application does not know the key
	LookupFailed                      // the application gave no usable answer
)
