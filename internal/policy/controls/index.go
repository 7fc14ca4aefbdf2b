package controls

import (
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"
)

// An index finds an entry by name, without a lock. While it is empty, which is
// usual, that takes one load. It has one writer at a time.
type index[E any] struct {
	entries atomic.Pointer[xsync.Map[string, *E]]
	size    int
}

func (x *index[E]) isEmpty() bool { return x.entries.Load() == nil }

// find returns nil if there is no such entry.
func (x *index[E]) find(name string) *E {
	entries := x.entries.Load()
	if entries == nil {
		return nil
	}
	entry, _ := entries.Load(name)
	return entry
}

// set adds or replaces an entry.
func (x *index[E]) set(name string, entry *E) {
	if x.isEmpty() {
		x.entries.Store(xsync.NewMap[string, *E]())
	}
	if _, replaced := x.entries.Load().LoadAndStore(name, entry); !replaced {
		x.size++
	}
}

// remove drops an entry that is there.
func (x *index[E]) remove(name string) {
	x.entries.Load().Delete(name)
	x.size--
	if x.size == 0 {
		x.entries.Store(nil)
	}
}
