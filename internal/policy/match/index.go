package match

import (
	"fmt"
	"slices"
)

// Index finds the matchers that apply to a request without trying them all.
//
// A request must meet every condition of a matcher, so it is enough to file each
// matcher under one: its paths, its hosts or one of its headers, whichever the
// fewest other matchers share. Those that a request's values lead to are then
// tried. Methods and models are not indexed.
type Index struct {
	matchers []*Matcher
	byPath   []bool // for each matcher, whether it is filed in paths
	paths    pathTree
	hosts    globTable
	headers  map[string]*globTable
}

// A condition is one part of a matcher that it could be filed under.
type condition struct {
	kind   conditionKind
	header string
	globs  []string // of the host or the header
	keys   []filingKey
}

type conditionKind int

const (
	onPath conditionKind = iota
	onHost
	onHeader
)

// A filingKey is equal for patterns that the same requests lead to.
type filingKey struct {
	kind   conditionKind
	header string
	anchor anchor
}

// NewIndex indexes matchers by their position in the list.
func NewIndex(matchers []*Matcher) *Index {
	conditions := make([][]condition, len(matchers))
	sharers := map[filingKey]int{}
	for i, m := range matchers {
		conditions[i] = m.conditions()
		for _, c := range conditions[i] {
			for _, key := range c.keys {
				sharers[key]++
			}
		}
	}
	x := &Index{matchers: matchers, byPath: make([]bool, len(matchers)), headers: map[string]*globTable{}}
	for i := range matchers {
		x.file(i, leastShared(conditions[i], sharers))
	}
	return x
}

func (m *Matcher) conditions() []condition {
	var all []condition
	if len(m.paths) > 0 {
		paths := condition{kind: onPath}
		for _, p := range m.paths {
			paths.keys = append(paths.keys, filingKey{kind: onPath, anchor: anchor{text: p.shape()}})
		}
		all = append(all, paths)
	}
	if len(m.hosts) > 0 {
		all = append(all, globCondition(onHost, "", m.hosts))
	}
	for _, h := range m.headers {
		globs := h.globs
		if len(globs) == 0 {
			globs = []string{"*"}
		}
		all = append(all, globCondition(onHeader, h.name, globs))
	}
	return all
}

// shape is equal for patterns that differ only in the names of their parameters.
func (p *pattern) shape() string {
	literals := make([]string, len(p.segments))
	for i, s := range p.segments {
		if !s.param {
			literals[i] = s.text
		}
	}
	return fmt.Sprintf("%q %t %q", literals, p.open, p.prefix)
}

func globCondition(kind conditionKind, header string, globs []string) condition {
	c := condition{kind: kind, header: header, globs: globs}
	for _, glob := range globs {
		c.keys = append(c.keys, filingKey{kind, header, anchorOf(glob)})
	}
	return c
}

// leastShared prefers the earlier of equals. With no conditions it returns one on the path.
func leastShared(conditions []condition, sharers map[filingKey]int) condition {
	best := condition{kind: onPath}
	fewest := 0
	for i, c := range conditions {
		most := 0
		for _, key := range c.keys {
			most = max(most, sharers[key])
		}
		if i == 0 || most < fewest {
			best, fewest = c, most
		}
	}
	return best
}

func (x *Index) file(matcher int, under condition) {
	switch under.kind {
	case onPath:
		x.byPath[matcher] = true
		paths := x.matchers[matcher].paths
		if len(paths) == 0 {
			x.paths.add(pattern{open: true}, matcher)
		}
		for _, p := range paths {
			x.paths.add(p, matcher)
		}
	case onHost:
		x.hosts.add(under.globs, matcher)
	case onHeader:
		if x.headers[under.header] == nil {
			x.headers[under.header] = new(globTable)
		}
		x.headers[under.header].add(under.globs, matcher)
	}
}

// Find returns the positions of the matchers whose Any holds for r, in order.
// It reuses the memory of buf.
func (x *Index) Find(buf []int, r *Request) []int {
	found := x.candidates(buf[:0], r)
	kept := found[:0]
	for _, i := range found {
		m := x.matchers[i]
		pathFits := x.byPath[i] || m.anyPath(r)
		if pathFits && m.anyBesidesPath(r) {
			kept = append(kept, i)
		}
	}
	return kept
}

// candidates returns the matchers that r's values lead to, in order.
func (x *Index) candidates(found []int, r *Request) []int {
	found = x.paths.collect(found, r.Path.first)
	for _, reading := range r.Path.others {
		found = x.paths.collect(found, reading)
	}
	if len(x.hosts.all) > 0 {
		found = x.hosts.collect(found, Host(r.Host))
	}
	if len(x.headers) > 0 {
		found = x.collectByHeaders(found, r)
	}
	if len(found) > 1 {
		slices.Sort(found)
		found = slices.Compact(found)
	}
	return found
}

func (x *Index) collectByHeaders(found []int, r *Request) []int {
	for name, values := range r.Header {
		table := x.headers[name]
		switch {
		case table == nil:
		case len(values) == 1:
			found = table.collect(found, values[0])
		default:
			// Looking up each value would let a caller have the same matchers listed thousands of times.
			found = append(found, table.all...)
		}
	}
	return found
}
