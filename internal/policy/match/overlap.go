package match

import "strings"

// PathsOverlap reports whether some path matches both patterns.
func PathsOverlap(a, b string) bool {
	short, errA := parsePattern(a)
	long, errB := parsePattern(b)
	if errA != nil || errB != nil {
		return false
	}
	if len(short.segments) > len(long.segments) {
		short, long = long, short
	}
	for i, s := range short.segments {
		if l := long.segments[i]; !s.param && !l.param && s.text != l.text {
			return false
		}
	}
	switch rest := long.segments[len(short.segments):]; {
	case len(rest) > 0:
		return short.open && (rest[0].param || strings.HasPrefix(rest[0].text, short.prefix))
	case short.open && long.open:
		return strings.HasPrefix(short.prefix, long.prefix) || strings.HasPrefix(long.prefix, short.prefix)
	}
	return short.prefix == "" && long.prefix == ""
}
