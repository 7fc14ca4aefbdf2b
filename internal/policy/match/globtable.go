package match

import (
	"slices"
	"strings"
)

// An anchor is text that every value which fits a glob must have in one place.
type anchor struct {
	place place
	text  string
}

type place int

const (
	whole place = iota
	start
	end
)

// anchorOf picks the longer of a glob's literal ends. For * that is an empty
// start, which every value has.
func anchorOf(glob string) anchor {
	first := strings.IndexByte(glob, '*')
	if first < 0 {
		return anchor{whole, glob}
	}
	prefix := glob[:first]
	suffix := glob[strings.LastIndexByte(glob, '*')+1:]
	if len(suffix) > len(prefix) {
		return anchor{end, suffix}
	}
	return anchor{start, prefix}
}

// A globTable finds the globs that a value may fit, by their anchors. Its
// numbers are positions in an Index's matchers.
type globTable struct {
	byAnchor map[anchor][]int
	lengths  []int // of the starts and ends in byAnchor
	all      []int
}

func (t *globTable) add(globs []string, matcher int) {
	if t.byAnchor == nil {
		t.byAnchor = map[anchor][]int{}
	}
	t.all = append(t.all, matcher)
	for _, glob := range globs {
		a := anchorOf(glob)
		t.byAnchor[a] = append(t.byAnchor[a], matcher)
		if a.place != whole && !slices.Contains(t.lengths, len(a.text)) {
			t.lengths = append(t.lengths, len(a.text))
		}
	}
}

func (t *globTable) collect(found []int, value string) []int {
	found = append(found, t.byAnchor[anchor{whole, value}]...)
	for _, n := range t.lengths {
		if n <= len(value) {
			found = append(found, t.byAnchor[anchor{start, value[:n]}]...)
			found = append(found, t.byAnchor[anchor{end, value[len(value)-n:]}]...)
		}
	}
	return found
}
