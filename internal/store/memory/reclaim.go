package memory

import (
	"slices"
	"time"
	"weak"

	"github.com/sluice/sluice/internal/algorithm"
)

const (
	// A table is rebuilt 70% full and grows at 85%: 38 to 46 bytes a state.
	restLoad, fullLoad = 70, 85
	stateBytes         = slotBytes*100/restLoad + 1
	// Up to smallTable states, and far below the cap, a table is kept between a
	// quarter and half full, where probes are shortest.
	smallTable = 1024
	// trimTo is the percentage of the cap that trim leaves in use: low enough
	// for every table to grow once.
	trimTo = 80
)

// makeRoom gives the locked shard room for n more states. It reports false,
// unless forced, if that would pass the cap.
func (s *Store) makeRoom(sh *shard, n int, force bool) bool {
	s.sweep(sh, s.clock.now(), nil)
	// Without this margin, a table that is nearly all live would be swept on every insert.
	if sh.count+n <= sh.limit-sh.limit/8 {
		return true
	}
	size, limit := s.sizeFor(sh.count + n)
	if !force && s.bytes.Load()+int64(size-len(sh.slots))*slotBytes > s.maxBytes {
		return false
	}
	s.resize(sh, size, limit)
	if s.clock.given == nil && !s.tidying.Swap(true) {
		tidyAfter(weak.Make(s), time.Second)
	}
	return true
}

func (s *Store) sizeFor(count int) (size, limit int) {
	if count == 0 {
		return 0, 0
	}
	if count <= smallTable && s.bytes.Load()+int64(count)*4*slotBytes*shardCount < s.maxBytes/8 {
		return 4 * count, 2 * count
	}
	size = count*100/restLoad + 4
	return size, size * fullLoad / 100
}

func (s *Store) resize(sh *shard, size, limit int) {
	old := sh.slots
	sh.slots, sh.limit = make([]slot, size), limit
	s.bytes.Add(int64(size-len(old)) * slotBytes)
	for i := range old {
		if old[i].tag != 0 {
			*sh.find(old[i].tag & hashMask) = old[i]
		}
	}
	if sh.logs != nil && len(*sh.logs) < cap(*sh.logs)*3/5 {
		*sh.logs = slices.Clone(*sh.logs)
	}
}

// sweep drops the fresh states of a locked shard, and those that evict picks.
func (s *Store) sweep(sh *shard, now int64, evict func(*slot) bool) {
	if now < sh.soonest && evict == nil {
		return
	}
	sh.soonest = algorithm.Never
	for i := 0; i < len(sh.slots); i++ {
		at := &sh.slots[i]
		if at.tag == 0 {
			continue
		}
		if _, fresh := at.times(); fresh > now {
			if evict == nil || !evict(at) {
				sh.soonest = min(sh.soonest, fresh)
				continue
			}
			s.evicted.Add(1)
		}
		if at.tag&classMask == logged {
			s.dropLog(sh, at)
		}
		sh.remove(i)
		i-- // another state may have moved here
	}
}

// tidyAfter returns the memory of idle keys. The timer holds the store weakly
// and stops once it is empty, so there is nothing to close.
func tidyAfter(ref weak.Pointer[Store], delay time.Duration) {
	time.AfterFunc(delay, func() {
		s := ref.Value()
		if s == nil {
			return
		}
		start := time.Now()
		s.tidying.Store(false)
		s.eachShard(func(sh *shard) {
			s.sweep(sh, s.clock.now(), nil)
			if size, limit := s.sizeFor(sh.count); size < len(sh.slots)/2 || size == 0 {
				s.resize(sh, size, limit)
			}
		})
		if s.bytes.Load() > 0 && !s.tidying.Swap(true) {
			// The pause keeps tidying near 1% of a core, however large the store.
			tidyAfter(ref, time.Second+min(100*time.Since(start), 10*time.Second))
		}
	})
}

// trim evicts the states with the least used share of capacity, over the whole
// store, until it is well below the cap. The caller holds no shard.
func (s *Store) trim() {
	if !s.trimming.TryLock() {
		// Wait for the trim that is under way, in place of making another.
		s.trimming.Lock()
		defer s.trimming.Unlock()
		return
	}
	defer s.trimming.Unlock()

	now := s.clock.now()
	var weights [maxShare + 2]int64
	excess := -s.maxBytes / 100 * trimTo
	s.eachShard(func(sh *shard) {
		s.sweep(sh, now, nil)
		for i := range sh.slots {
			if at := &sh.slots[i]; at.tag != 0 {
				weights[at.shareAt(now)] += sh.weight(at)
				excess += sh.weight(at)
			}
		}
	})
	// Every share below the threshold goes, and of the threshold's own an even part.
	threshold := 0
	for ; threshold < maxShare && weights[threshold] < excess; threshold++ {
		excess -= weights[threshold]
	}
	part, due := float64(excess)/float64(max(weights[threshold], 1)), 0.0
	s.eachShard(func(sh *shard) {
		s.sweep(sh, now, func(at *slot) bool {
			if share := at.shareAt(now); share != threshold {
				return share < threshold
			}
			weight := float64(sh.weight(at))
			if due += part * weight; due <= 0 {
				return false
			}
			due -= weight
			return true
		})
		if size, limit := s.sizeFor(sh.count); size < len(sh.slots) {
			s.resize(sh, size, limit)
		}
	})
}

func (sh *shard) weight(at *slot) int64 {
	if at.tag&classMask == logged {
		return stateBytes + sh.logOf(at).bytes
	}
	return stateBytes
}
