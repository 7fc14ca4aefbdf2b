package match

// A pathTree finds path patterns by walking a path. Each of its nodes is reached
// by a run of segments. Its numbers are positions in an Index's matchers.
type pathTree struct {
	literal map[string]*pathTree
	param   *pathTree
	exact   []int
	open    []openEnd
}

type openEnd struct {
	prefix  string
	matcher int
}

func (n *pathTree) add(p pattern, matcher int) {
	for _, s := range p.segments {
		n = n.child(s)
	}
	if p.open {
		n.open = append(n.open, openEnd{p.prefix, matcher})
	} else {
		n.exact = append(n.exact, matcher)
	}
}

func (n *pathTree) child(s segment) *pathTree {
	if s.param {
		if n.param == nil {
			n.param = &pathTree{}
		}
		return n.param
	}
	if n.literal == nil {
		n.literal = map[string]*pathTree{}
	}
	if n.literal[s.text] == nil {
		n.literal[s.text] = &pathTree{}
	}
	return n.literal[s.text]
}

func (n *pathTree) collect(found []int, reading string) []int {
	for n != nil {
		for _, end := range n.open {
			if startsWith(reading, end.prefix) {
				found = append(found, end.matcher)
			}
		}
		if reading == "" {
			return append(found, n.exact...)
		}
		if n.param == nil && len(n.literal) == 0 {
			return found // nothing lies below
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
