package seen

import (
	"crypto/rand"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/config"
)

const (
	shardCount = 64
	// maxBytes bounds a table. Past it, clients are forgotten at random.
	maxBytes = 32 << 20
	// bytesPerClient and bytesPerKey are what each takes besides its text.
	bytesPerClient = 300
	bytesPerKey    = 64
	// saveEvery is how often a client is saved when only its time and address change.
	saveEvery = time.Minute
)

// A Table holds the clients that this instance has seen. It is an observe.Sink.
type Table struct {
	// Saved searches what all instances have saved. It is nil without a database.
	// Set it before the table is used.
	Saved Source

	seed       maphash.Seed
	handleSalt string
	shards     [shardCount]shard
}

type shard struct {
	mu      sync.Mutex
	clients map[string]*entry
	unsaved map[string]*entry // some of clients
	bytes   int
}

type entry struct {
	Client
	bytes int
	// isUnsaved says that the entry is in its shard's unsaved.
	isUnsaved bool
	// saveAt is when it is next due to be saved. Zero is at once.
	saveAt time.Time
}

// NewTable returns a table that has seen nobody.
func NewTable() *Table {
	t := &Table{seed: maphash.MakeSeed(), handleSalt: rand.Text()}
	for i := range t.shards {
		t.shards[i].clients = map[string]*entry{}
		t.shards[i].unsaved = map[string]*entry{}
	}
	return t
}

func (t *Table) shardOf(id string) *shard {
	return &t.shards[maphash.String(t.seed, id)%shardCount]
}

// Decided notes the request's client. It allocates only for what is new.
func (t *Table) Decided(r *observe.Record) {
	if r.Client == "" {
		return
	}
	s := t.shardOf(r.Client)
	s.mu.Lock()
	defer s.mu.Unlock()

	e := s.clients[r.Client]
	isNew := e == nil
	if isNew {
		// The check API takes any text for an id.
		if !config.IsName(r.Client) || !utf8.ValidString(r.Client) {
			return
		}
		e = &entry{Client: Client{ID: strings.Clone(r.Client)}}
		s.clients[e.ID] = e
	}
	if changed := e.note(r); changed || isNew {
		e.saveAt = time.Time{}
		s.resizeLocked(e)
	}
	s.markUnsavedLocked(e)
}

// Finished does nothing: a long request must show its client from the start.
func (*Table) Finished(*observe.Record) {}

// note reports whether the request changed more than the time and the address.
func (e *entry) note(r *observe.Record) (changed bool) {
	e.At = r.Began
	if r.Address.IsValid() && r.AddressKey != e.Address {
		e.Address = strings.Clone(r.AddressKey)
	}

	differs := e.Plan != r.Plan || e.Tenant != r.Tenant || e.User != r.User || e.BillingDay != r.BillingDay
	// A check that names a client and no plan says nothing against what is known.
	saysLess := r.Plan == "" && e.Plan != ""
	if differs && !saysLess {
		e.Plan = strings.Clone(r.Plan)
		e.Tenant = strings.Clone(r.Tenant)
		e.User = strings.Clone(r.User)
		e.BillingDay = r.BillingDay
		changed = true
	}

	now := r.Began.Unix()
	for i := range r.Verdicts {
		if e.noteKey(r.Verdicts[i].Rule, r.Verdicts[i].Key, now) {
			changed = true
		}
	}
	return changed
}

// noteKey reports whether the key is new. A rule's least recent key makes room for it.
func (e *entry) noteKey(rule, counted string, now int64) bool {
	var oldest *Key
	ofRule := 0
	for i := range e.Keys {
		key := &e.Keys[i]
		if key.Rule != rule {
			continue
		}
		if key.Counted == counted {
			key.At = now
			return false
		}
		ofRule++
		if oldest == nil || key.At < oldest.At {
			oldest = key
		}
	}
	added := Key{Rule: rule, Counted: strings.Clone(counted), At: now}
	if ofRule < MaxKeysPerRule {
		e.Keys = append(e.Keys, added)
	} else {
		*oldest = added
	}
	return true
}

// resizeLocked counts an entry's size anew, and forgets others if the shard is over its share.
func (s *shard) resizeLocked(e *entry) {
	s.bytes -= e.bytes
	e.bytes = bytesPerClient + len(e.ID) + len(e.User) + len(e.Tenant) + len(e.Plan)
	for _, key := range e.Keys {
		e.bytes += bytesPerKey + len(key.Counted)
	}
	s.bytes += e.bytes

	for id, other := range s.clients {
		if s.bytes <= maxBytes/shardCount {
			return
		}
		if other != e {
			s.bytes -= other.bytes
			delete(s.clients, id)
			delete(s.unsaved, id)
		}
	}
}

func (s *shard) markUnsavedLocked(e *entry) {
	if !e.isUnsaved {
		e.isUnsaved = true
		s.unsaved[e.ID] = e
	}
}

func (e *entry) snapshot() Client {
	c := e.Client
	c.Keys = slices.Clone(c.Keys)
	return c
}

// TakeUnsaved returns the clients that are due to be saved by this time.
func (t *Table) TakeUnsaved(by time.Time) []Client {
	var due []Client
	for i := range t.shards {
		s := &t.shards[i]
		s.mu.Lock()
		for id, e := range s.unsaved {
			if e.saveAt.After(by) {
				continue
			}
			due = append(due, e.snapshot())
			e.saveAt = by.Add(saveEvery)
			e.isUnsaved = false
			delete(s.unsaved, id)
		}
		s.mu.Unlock()
	}
	return due
}

// PutBack makes clients due again, after a failure to save them.
func (t *Table) PutBack(clients []Client) {
	for _, c := range clients {
		s := t.shardOf(c.ID)
		s.mu.Lock()
		if e := s.clients[c.ID]; e != nil {
			e.saveAt = time.Time{}
			s.markUnsavedLocked(e)
		}
		s.mu.Unlock()
	}
}
