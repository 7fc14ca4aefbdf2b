package memory

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/store"
)

// trackedPeriod is the shortest period whose changes AppendUnsaved gives. A
// shorter limit would have renewed itself by the time that a process restarts.
const trackedPeriod = int64(time.Minute / time.Microsecond)

// Record is a state as it is saved. It means something only to a store with the
// same HashKey. Concurrency slots have no records: they end with their process.
type Record struct {
	// Hash names the key and the limit, in its highest 52 bits and lowest 6.
	Hash     uint64
	ScopeID  uint32
	Class    Class
	Fullness uint8 // the share of the capacity in use at Last, in 255ths
	algorithm.State
}

// unsavedFlag is the flag for a state of l that has just changed.
func (s *Store) unsavedFlag(l *store.Limit) tag {
	if l.Period >= trackedPeriod && s.tracking.Load() {
		return unsaved
	}
	return 0
}

// StopTracking says that AppendUnsaved will not be called again.
func (s *Store) StopTracking() { s.tracking.Store(false) }

// NoteSaveFailed puts a failure to save the store's records into its Stats.
func (s *Store) NoteSaveFailed() {
	s.saveFailures.Add(1)
	s.saveFailing.Store(true)
}

// NoteSaveRecovered says that every record has been saved since the last failure.
func (s *Store) NoteSaveRecovered() { s.saveFailing.Store(false) }

// AppendUnsaved appends the states of one of the Shards that have changed since
// the last call, for limits of a minute or more. A state that has been reset is
// among them, since it has to replace its earlier record.
func (s *Store) AppendUnsaved(records []Record, shard int) []Record {
	if !s.shards[shard].hasUnsaved.Swap(false) {
		return records
	}
	return s.appendRecords(records, shard, unsaved)
}

// AppendAll appends every state of one of the Shards.
func (s *Store) AppendAll(records []Record, shard int) []Record {
	return s.appendRecords(records, shard, 0)
}

// appendRecords appends the states that have the flag, if one is given, and clears it.
func (s *Store) appendRecords(records []Record, shard int, flag tag) []Record {
	sh := &s.shards[shard]
	sh.mu.Lock()
	defer sh.mu.Unlock()
	tb := sh.table.Load()
	scopeIDs := s.rules.all()
	for i := range tb.slots {
		at := &tb.slots[i]
		if seen := at.peek(); seen == empty || seen&flag != flag {
			continue
		}
		t := at.lock()
		r := Record{Hash: t.id() | uint64(shard), ScopeID: scopeIDs[tb.rules[i]], Class: t.class(), Fullness: uint8(t.fullness())}
		sh.readLocked(at, t, &r.State)
		at.unlock(t &^ flag)

		if r.Class == Logged {
			r.Log = slices.Clone(r.Log)
		}
		if r.Fresh != algorithm.Never {
			records = append(records, r)
		}
	}
	return records
}

// Restore stores records, each in place of any state of the same Hash. No two
// may have the same Hash. It reorders them, and keeps their logs.
func (s *Store) Restore(records []Record) {
	// Records come in the order of their table. In that order they would all
	// land at the start of a table that is still small, in one long run.
	rand.Shuffle(len(records), func(i, j int) {
		records[i], records[j] = records[j], records[i]
	})
	now := s.clock.now()
	for i := range records {
		s.restore(&records[i], now)
	}
}

func (s *Store) restore(r *Record, now int64) {
	p := place{shardRef: s.shardOf(r.Hash), id: r.Hash & idMask}
	lockWithRoom([]shardRef{p.shardRef}, 1)
	p.lockSlotLocked()
	if p.slot != nil || r.Fresh > now {
		p.writeLocked(newTag(p.id, int64(r.Fullness), r.Class), r.ScopeID, &r.State)
	}
	p.shard.mu.Unlock()
	if r.Class == Logged {
		s.evictIfOverCap()
	}
}
