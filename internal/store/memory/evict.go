package memory

import "github.com/sluice/sluice/internal/algorithm"

const (
	// evictTo is the percentage of the cap that an eviction leaves in use: low
	// enough for every table to grow once.
	evictTo = 80
	// pinned is the fullness of a state that holds concurrency slots, and so is
	// never evicted.
	pinned = maxFullness + 1
)

// evict drops the states that have used the least of their capacity, until the
// store is well below its cap. The caller holds no shard.
func (s *Store) evict() {
	if !s.evicting.TryLock() {
		// Wait for the eviction that is under way, in place of making another.
		s.evicting.Lock()
		defer s.evicting.Unlock()
		return
	}
	defer s.evicting.Unlock()

	now := s.clock.now()
	var bytesByFullness [pinned + 1]int64
	var total int64
	s.eachShard(func(sh *shard) {
		s.sweepLocked(sh, now)
		for i := range sh.slots {
			if at := &sh.slots[i]; !at.isEmpty() {
				bytes := sh.bytesLocked(at)
				bytesByFullness[at.fullnessAt(now)] += bytes
				total += bytes
			}
		}
	})

	c := newCutoff(&bytesByFullness, total-s.maxBytes/100*evictTo)
	s.eachShard(func(sh *shard) {
		before := sh.count
		s.dropLocked(sh, func(at *slot) bool {
			return c.evicts(at.fullnessAt(now), sh.bytesLocked(at))
		})
		s.evicted.Add(int64(before - sh.count))
		size, maxCount := s.sizeFor(sh.count)
		if size < len(sh.slots) {
			s.resizeLocked(sh, size, maxCount)
		}
	})
}

// cutoff chooses states to evict: all that are less full than it, and an evenly
// spread portion of those that are exactly as full.
type cutoff struct {
	fullness int
	portion  float64
	dueBytes float64 // what the states seen so far owe of that portion
}

// newCutoff returns the cutoff that frees excess bytes.
func newCutoff(bytesByFullness *[pinned + 1]int64, excess int64) *cutoff {
	fullness := 0
	for fullness < maxFullness && bytesByFullness[fullness] < excess {
		excess -= bytesByFullness[fullness]
		fullness++
	}
	return &cutoff{fullness: fullness, portion: float64(excess) / float64(max(bytesByFullness[fullness], 1))}
}

func (c *cutoff) evicts(fullness int, bytes int64) bool {
	if fullness != c.fullness {
		return fullness < c.fullness
	}
	c.dueBytes += c.portion * float64(bytes)
	if c.dueBytes <= 0 {
		return false
	}
	c.dueBytes -= float64(bytes)
	return true
}

// fullnessAt is the share of its capacity that a state uses at now, from 0 to
// maxFullness, or else pinned.
func (s *slot) fullnessAt(now int64) int {
	last, fresh := s.times()
	if fresh == algorithm.Never {
		return pinned
	}
	fullness := s.tag.fullness()
	if s.tag.class() == draining && last < now && now < fresh {
		return int(float64(fullness) * float64(fresh-now) / float64(fresh-last))
	}
	return fullness
}

// bytesLocked is the memory that a state accounts for.
func (sh *shard) bytesLocked(at *slot) int64 {
	if at.tag.class() == logged {
		return stateBytes + sh.logLocked(at).bytes
	}
	return stateBytes
}
