package accesslog

import (
	"cmp"
	"slices"
	"sort"
	"time"
)

// A line is put in its place when it is no more than Window late, or no more
// than MinHeld lines. MaxHeld bounds the memory that a very busy Window takes.
const (
	Window  = 2 * time.Minute
	MinHeld = 50_000
	MaxHeld = 400_000

	sortEvery = 25_000
)

// sorter holds records back until no earlier one is expected. Records of one
// time keep the order in which they were read.
type sorter struct {
	held   []heldRecord
	sorted int // held[:sorted] is in order
	added  int64
}

type heldRecord struct {
	time, sequence int64
	record         *Record
}

// add reports whether it is time to release.
func (s *sorter) add(r *Record) bool {
	s.added++
	s.held = append(s.held, heldRecord{r.Time, s.added, r})
	return len(s.held)-s.sorted >= sortEvery
}

// release returns the records that are safe to use once every log has been read up to mark.
func (s *sorter) release(mark int64) []*Record {
	s.sort()
	n := min(s.firstAfter(mark-Window.Microseconds()), len(s.held)-MinHeld)
	return s.take(max(n, len(s.held)-MaxHeld, 0))
}

func (s *sorter) drain() []*Record {
	s.sort()
	return s.take(len(s.held))
}

// sort touches only the part that the new records reach back into.
func (s *sorter) sort() {
	if s.sorted == len(s.held) {
		return
	}
	order := func(a, b heldRecord) int {
		if a.time != b.time {
			return cmp.Compare(a.time, b.time)
		}
		return cmp.Compare(a.sequence, b.sequence)
	}
	fresh := slices.Clone(s.held[s.sorted:])
	slices.SortFunc(fresh, order)
	for old, to := s.sorted-1, len(s.held)-1; len(fresh) > 0; to-- {
		if last := len(fresh) - 1; old >= 0 && s.held[old].time > fresh[last].time {
			s.held[to], old = s.held[old], old-1
		} else {
			s.held[to], fresh = fresh[last], fresh[:last]
		}
	}
	s.sorted = len(s.held)
}

func (s *sorter) firstAfter(t int64) int {
	return sort.Search(len(s.held), func(i int) bool { return s.held[i].time > t })
}

func (s *sorter) take(n int) []*Record {
	records := make([]*Record, n)
	for i := range records {
		records[i] = s.held[i].record
	}
	s.held = slices.Delete(s.held, 0, n)
	s.sorted = len(s.held)
	return records
}
