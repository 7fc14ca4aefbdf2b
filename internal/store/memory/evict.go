package memory

import "github.com/sluice/sluice/internal/algorithm"

// evictTo is the percentage of the cap that an eviction leaves in use: low
// enough for every table to grow once.
const evictTo = 80

// evictIfOverCap follows the growth of a log. A table asks before it grows.
func (s *Store) evictIfOverCap() {
	if s.bytes.Load() > s.maxBytes {
		s.evict()
	}
}

// evict brings the store well below its cap. shares.go says how much each rule
// has to give up. Within a rule, the states that have used the least of their
// capacity go first. The caller holds no shard.
func (s *Store) evict() {
	if !s.evicting.TryLock() {
		// Wait for the eviction that is under way, in place of making another.
		s.evicting.Lock()
		defer s.evicting.Unlock()
		return
	}
	defer s.evicting.Unlock()

	now := s.clock.now()
	held, total := s.weighRules(now)
	cuts := planCuts(held, total-s.maxBytes/100*evictTo)
	cutoffs := s.findCutoffs(cuts, now)

	s.eachShard(func(sh *shard) {
		s.eachStateLocked(sh, func(st stored) bool {
			c := cutoffs[st.rule]
			if c == nil || st.holdsSlots() || !c.evicts(st.fullnessAt(now), sh.bytesLocked(st)) {
				return true
			}
			s.evicted.Add(1)
			return false
		})
		size, maxCount := s.sizeFor(sh.count)
		if size < sh.size {
			s.resizeLocked(sh, size, maxCount)
		}
	})
}

// weighRules sweeps the store. It returns the bytes that could be evicted from
// each rule, and the bytes of all states.
func (s *Store) weighRules(now int64) (held map[ruleNumber]int64, total int64) {
	held = map[ruleNumber]int64{}
	s.eachShard(func(sh *shard) {
		s.sweepLocked(sh, now)
		s.eachStateLocked(sh, func(st stored) bool {
			bytes := sh.bytesLocked(st)
			total += bytes
			if !st.holdsSlots() {
				held[st.rule] += bytes
			}
			return true
		})
	})
	return held, total
}

// findCutoffs returns, for each rule in cuts, the cutoff that frees that many bytes.
func (s *Store) findCutoffs(cuts map[ruleNumber]int64, now int64) map[ruleNumber]*cutoff {
	histograms := map[ruleNumber]*bytesByFullness{}
	for rule := range cuts {
		histograms[rule] = new(bytesByFullness)
	}
	s.eachShard(func(sh *shard) {
		s.eachStateLocked(sh, func(st stored) bool {
			histogram := histograms[st.rule]
			if histogram != nil && !st.holdsSlots() {
				histogram[st.fullnessAt(now)] += sh.bytesLocked(st)
			}
			return true
		})
	})

	cutoffs := map[ruleNumber]*cutoff{}
	for rule, bytes := range cuts {
		cutoffs[rule] = newCutoff(histograms[rule], bytes)
	}
	return cutoffs
}

type bytesByFullness [maxFullness + 1]int64

// cutoff chooses states to evict: all that are less full than it, and an evenly
// spread portion of those that are exactly as full.
type cutoff struct {
	fullness int
	portion  float64
	dueBytes float64 // what the states seen so far owe of that portion
}

// newCutoff returns the cutoff that frees excess bytes.
func newCutoff(histogram *bytesByFullness, excess int64) *cutoff {
	fullness := 0
	for fullness < maxFullness && histogram[fullness] < excess {
		excess -= histogram[fullness]
		fullness++
	}
	return &cutoff{fullness: fullness, portion: float64(excess) / float64(max(histogram[fullness], 1))}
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

// holdsSlots reports whether st is a concurrency limit with requests in flight.
// Such a state is never evicted.
func (st stored) holdsSlots() bool {
	_, fresh := st.times()
	return fresh == algorithm.Never
}

// fullnessAt is the share of its capacity that st uses at now, from 0 to maxFullness.
func (st stored) fullnessAt(now int64) int {
	last, fresh := st.times()
	fullness := st.tag.fullness()
	switch {
	case now >= fresh:
		return 0
	case st.tag.class() == Draining && now > last:
		return int(float64(fullness) * float64(fresh-now) / float64(fresh-last))
	default:
		return fullness
	}
}

// bytesLocked is the memory that a state accounts for.
func (sh *shard) bytesLocked(st stored) int64 {
	if st.tag.class() == Logged {
		return stateBytes + sh.logs[st.part()].bytes
	}
	return stateBytes
}
