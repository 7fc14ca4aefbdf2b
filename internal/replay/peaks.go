package replay

import (
	"strings"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
)

// peakMeter finds the most that each key asked of a limit in one period, refused or not.
//
// Up to a minute the period slides, so a key whose peak is within a limit is never
// refused by it. Longer periods are aligned, as sliding them would hold every request.
type peakMeter struct {
	spec algorithm.Spec
	keys map[string]*keyPeak
	// recent is the requests of the last sliding period, oldest first.
	recent []sighting
}

type keyPeak struct {
	current, peak int64
	// window is the aligned period that current belongs to.
	window int64
}

type sighting struct {
	time int64
	key  *keyPeak
	cost int64
}

func newPeakMeter(spec algorithm.Spec) *peakMeter {
	return &peakMeter{spec: spec, keys: map[string]*keyPeak{}}
}

func (m *peakMeter) add(key string, now, cost int64) {
	k := m.keys[key]
	if k == nil {
		k = new(keyPeak)
		m.keys[strings.Clone(key)] = k
	}
	if m.spec.Calendar != algorithm.Month && m.spec.Period <= time.Minute {
		for len(m.recent) > 0 && m.recent[0].time <= now-m.spec.Period.Microseconds() {
			m.recent[0].key.current -= m.recent[0].cost
			m.recent = m.recent[1:]
		}
		m.recent = append(m.recent, sighting{now, k, cost})
	} else if window := m.window(now); window != k.window {
		k.window, k.current = window, 0
	}
	k.current += cost
	k.peak = max(k.peak, k.current)
}

func (m *peakMeter) window(now int64) int64 {
	t := time.UnixMicro(now).UTC()
	if m.spec.Location != nil {
		t = t.In(m.spec.Location)
	}
	switch {
	case m.spec.Calendar == algorithm.Month:
		return int64(t.Year()*12 + int(t.Month()))
	case m.spec.Location != nil:
		return int64(t.Year()*400 + t.YearDay())
	}
	return now / m.spec.Period.Microseconds()
}
