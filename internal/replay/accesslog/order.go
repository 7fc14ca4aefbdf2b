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
	fresh  []heldRecord // room for sort
	// Records lie in slots that are used again, which spares the collector an object for each line.
	pages []*[pageSize]Record
	free  []int
}

const pageSize = 512

func (s *sorter) slot(i int) *Record { return &s.pages[i/pageSize][i%pageSize] }

type heldRecord struct {
	time, sequence int64
	slot           int
}

// add reports whether it is time to release.
func (s *sorter) add(r *Record) bool {
	s.added++
	i := len(s.held)
	if last := len(s.free) - 1; last >= 0 {
		i, s.free = s.free[last], s.free[:last]
	} else if i%pageSize == 0 {
		s.pages = append(s.pages, new([pageSize]Record))
	}
	*s.slot(i) = *r
	s.held = append(s.held, heldRecord{r.Time, s.added, i})
	return len(s.held)-s.sorted >= sortEvery
}

// ready is how many records are safe to take once every log has been read up to mark.
func (s *sorter) ready(mark int64) int {
	s.sort()
	n := min(s.firstAfter(mark-Window.Microseconds()), len(s.held)-MinHeld)
	return max(n, len(s.held)-MaxHeld, 0)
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
	s.fresh = append(s.fresh[:0], s.held[s.sorted:]...)
	fresh := s.fresh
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

// take appends the n earliest of the sorted records.
func (s *sorter) take(records []Record, n int) []Record {
	records = slices.Grow(records, n)
	for _, h := range s.held[:n] {
		records, s.free = append(records, *s.slot(h.slot)), append(s.free, h.slot)
	}
	s.held, s.sorted = slices.Delete(s.held, 0, n), s.sorted-n
	return records
}
