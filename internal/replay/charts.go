package replay

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/algorithm"
)

// chartData is what page.js draws.
type chartData struct {
	Per     string      `json:"per"`
	Times   []int64     `json:"times"`
	Allowed []int64     `json:"allowed"`
	Delayed []int64     `json:"delayed"`
	Refused []int64     `json:"refused"`
	Peaks   []peakChart `json:"peaks"`
}

type peakChart struct {
	Title   string `json:"title"`
	Caption string `json:"caption"`
	Axis    string `json:"axis"`
	Limit   string `json:"limit"`
	Bars    []bar  `json:"bars"`
}

type bar struct {
	Label string `json:"label"`
	Value int    `json:"value"`
	Over  bool   `json:"over"`
}

func (r *Report) charts() chartData {
	t := r.timeline
	data := chartData{Per: periodName(algorithm.Spec{Period: t.step}), Peaks: []peakChart{}}
	for i, c := range t.counts {
		data.Times = append(data.Times, (t.first+int64(i))*t.step.Milliseconds())
		data.Allowed = append(data.Allowed, c.Requests-c.Refused-c.Delayed)
		data.Delayed = append(data.Delayed, c.Delayed)
		data.Refused = append(data.Refused, c.Refused)
	}
	for _, rule := range r.Rules {
		for _, l := range rule.Limits {
			if l.peaks != nil && len(l.peaks.keys) > 0 {
				data.Peaks = append(data.Peaks, l.peaks.chart(printable(rule.Name+", "+l.Label())))
			}
		}
	}
	return data
}

// periodName is "1m" or "30s".
func periodName(spec algorithm.Spec) string {
	_, period, _ := strings.Cut(spec.String(), "/")
	if period[0] > '9' {
		return "1" + period
	}
	return period
}

// chart sorts keys by their peak into bars that end at round numbers and at the limit.
func (m *peakMeter) chart(title string) peakChart {
	var highest int64
	for _, k := range m.keys {
		highest = max(highest, k.peak)
	}
	ends := []int64{max(m.spec.N, 1)}
	for power := int64(1); ends[len(ends)-1] < max(highest, m.spec.N) || power == 1; power *= 10 {
		ends = append(ends, power, 2*power, 5*power)
	}
	slices.Sort(ends)
	ends = slices.Compact(ends)
	last, _ := slices.BinarySearch(ends, max(highest, m.spec.N+1))
	ends = ends[:min(last+1, len(ends))]

	bars, from, over := make([]bar, len(ends)), int64(1), 0
	for i, end := range ends {
		bars[i] = bar{Label: grouped(end), Over: end > m.spec.N}
		if from < end {
			bars[i].Label = grouped(from) + "–" + grouped(end)
		}
		from = end + 1
	}
	for _, k := range m.keys {
		i, _ := slices.BinarySearch(ends, k.peak)
		bars[i].Value++
		if bars[i].Over {
			over++
		}
	}
	return peakChart{
		Title:   title,
		Caption: fmt.Sprintf("%s of %s went over; the highest peak was %s.", grouped(over), plural(len(m.keys), "client"), grouped(highest)),
		Axis:    "Most requests in " + periodName(m.spec),
		Limit:   m.spec.String(),
		Bars:    bars,
	}
}
