package memory

import (
	"math"
	"sync"
	"sync/atomic"
)

// ruleNumber stands for a rule, or a limiter's name, within one store.
type ruleNumber uint16

// ruleNumbers never forgets a rule, and has one number for all that come after
// the first 65,535. In return a state knows its rule for two bytes.
type ruleNumbers struct {
	mu       sync.RWMutex
	numbers  map[uint32]ruleNumber // by store.Limit.ScopeID
	scopeIDs []uint32              // by number
	// recent saves most new keys the lock and the map. An entry has a ScopeID in
	// its upper half, and its number plus 1 in the lower.
	recent [256]atomic.Uint64
}

func (r *ruleNumbers) number(scopeID uint32) ruleNumber {
	place := &r.recent[scopeID%uint32(len(r.recent))]
	entry := place.Load()
	if entry != 0 && uint32(entry>>32) == scopeID {
		return ruleNumber(uint32(entry) - 1)
	}
	number := r.find(scopeID)
	place.Store(uint64(scopeID)<<32 | (uint64(number) + 1))
	return number
}

func (r *ruleNumbers) find(scopeID uint32) ruleNumber {
	r.mu.RLock()
	number, known := r.numbers[scopeID]
	r.mu.RUnlock()
	if known {
		return number
	}
	return r.add(scopeID)
}

func (r *ruleNumbers) add(scopeID uint32) ruleNumber {
	r.mu.Lock()
	defer r.mu.Unlock()
	if number, known := r.numbers[scopeID]; known {
		return number
	}
	if len(r.scopeIDs) > math.MaxUint16 {
		return math.MaxUint16
	}
	number := ruleNumber(len(r.scopeIDs))
	r.numbers[scopeID] = number
	r.scopeIDs = append(r.scopeIDs, scopeID)
	return number
}

// all returns the ScopeID of every number given so far. Do not change it.
func (r *ruleNumbers) all() []uint32 {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.scopeIDs
}
