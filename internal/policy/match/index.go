package match

import "slices"

// Index finds the matchers that apply to a request by walking its path, so
// that those for other paths cost nothing.
type Index struct {
	matchers []*Matcher
	root     node
}

// node is reached by a run of segments. Its numbers are positions in matchers.
type node struct {
	literal map[string]*node
	param   *node
	exact   []int
	open    []openEnd
}

type openEnd struct {
	prefix  string
	matcher int
}

// NewIndex indexes matchers by their position in the list.
func NewIndex(matchers []*Matcher) *Index {
	x := &Index{matchers: matchers}
	for i, m := range matchers {
		if len(m.paths) == 0 {
			x.root.add(pattern{open: true}, i)
		}
		for _, p := range m.paths {
			x.root.add(p, i)
		}
	}
	return x
}

// Find returns the positions of the matchers whose Any holds for r, in order.
// It reuses the memory of buf.
func (x *Index) Find(buf []int, r *Request) []int {
	found := x.root.collect(buf[:0], r.Path.first)
	for _, reading := range r.Path.others {
		found = x.root.collect(found, reading)
	}
	if len(found) > 1 {
		slices.Sort(found)
		found = slices.Compact(found)
	}
	kept := found[:0]
	for _, i := range found {
		if x.matchers[i].anyBesidesPath(r) {
			kept = append(kept, i)
		}
	}
	return kept
}

func (n *node) add(p pattern, matcher int) {
	for _, s := range p.segments {
		n = n.child(s)
	}
	if p.open {
		n.open = append(n.open, openEnd{p.prefix, matcher})
	} else {
		n.exact = append(n.exact, matcher)
	}
}

func (n *node) child(s segment) *node {
	if s.param {
		if n.param == nil {
			n.param = &node{}
		}
		return n.param
	}
	if n.literal == nil {
		n.literal = map[string]*node{}
	}
	if n.literal[s.text] == nil {
		n.literal[s.text] = &node{}
	}
	return n.literal[s.text]
}

func (n *node) collect(found []int, reading string) []int {
	for n != nil {
		for _, end := range n.open {
			if startsWith(reading, end.prefix) {
				found = append(found, end.matcher)
			}
		}
		if reading == "" {
			return append(found, n.exact...)
		}
		var segment string
		segment, reading = cutSegment(reading)
		if n.param != nil {
			found = n.param.collect(found, reading)
		}
		n = n.literal[segment]
	}
	return found
}
