package match

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// ErrDotSegment reports a path with a "." or ".." segment. Servers resolve
// those in different ways, so no rule could be sure of what is asked for.
var ErrDotSegment = errors.New(`the path has a "." or ".." segment`)

// Path is a request's path in every way that a server may read it. Each
// reading is decoded and case-folded, and has no empty segment or final slash:
// the root is "".
type Path struct {
	// first takes %2F and backslashes as separators and drops ;params, so
	// that all spellings of a path share it.
	first  string
	others []string
}

// ParsePath reads a path as it was sent, with its escapes and without its query.
func ParsePath(escaped string) (Path, error) {
	if isCanonical(escaped) {
		return Path{first: strings.TrimSuffix(escaped, "/")}, nil
	}
	// No client should send a fragment, and many servers drop one.
	bare, _, hasFragment := strings.Cut(escaped, "#")
	readings := appendReadings(make([]string, 0, 12), bare)
	if hasFragment {
		readings = appendReadings(readings, escaped)
	}
	var p Path
	for i, reading := range readings {
		if slices.Contains(readings[:i], reading) {
			continue
		}
		reading, err := clean(reading)
		switch {
		case err != nil:
			return Path{}, err
		case i == 0:
			p.first = reading
		case reading != p.first && !slices.Contains(p.others, reading):
			p.others = append(p.others, reading)
		}
	}
	return p, nil
}

func appendReadings(readings []string, escaped string) []string {
	whole := decode(escaped)
	split := splitHidden(whole)
	readings = append(readings, dropParams(split), split, dropParams(whole), whole)
	if strings.Contains(escaped, ";") {
		// Servlet containers drop parameters before they decode.
		early := decode(dropParams(escaped))
		readings = append(readings, splitHidden(early), early)
	}
	return readings
}

// String returns the reading that all spellings of the path share.
func (p Path) String() string {
	if p.first == "" {
		return "/"
	}
	return p.first
}

// isCanonical reports whether s is its own only reading, a final slash aside.
func isCanonical(s string) bool {
	if s == "" || s[0] != '/' {
		return false
	}
	for i := 1; i < len(s); i++ {
		switch c := s[i]; {
		case c >= 'a' && c <= 'z', c >= '0' && c <= '9':
		case c == '/' || c == '.':
			if s[i-1] == '/' {
				return false
			}
		case c == '%', c == ';', c == '#', c == '\\', c >= 'A' && c <= 'Z', c >= utf8.RuneSelf:
			return false
		}
	}
	return true
}

// decode undoes percent escapes, but for %2F, and folds case. A malformed
// escape stays as it is.
func decode(s string) string {
	if !strings.Contains(s, "%") {
		return Fold(s)
	}
	out := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		if s[i] == '%' && i+2 < len(s) {
			if c, err := strconv.ParseUint(s[i+1:i+3], 16, 8); err == nil && c != '/' {
				out = append(out, byte(c))
				i += 2
				continue
			}
		}
		out = append(out, s[i])
	}
	return Fold(string(out))
}

// Fold maps all case variants of s to one string. Going through upper case
// also catches letters such as the long s, which ToLower leaves alone.
func Fold(s string) string {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return strings.ToLower(strings.ToUpper(s))
		}
	}
	return strings.ToLower(s)
}

// splitHidden turns what only some servers take for a separator into one.
func splitHidden(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "%2f", "/"), `\`, "/")
}

func dropParams(s string) string {
	if !strings.Contains(s, ";") {
		return s
	}
	var b strings.Builder
	for segment := range strings.SplitSeq(s, "/") {
		segment, _, _ = strings.Cut(segment, ";")
		b.WriteString(segment)
		b.WriteByte('/')
	}
	return b.String()
}

func clean(s string) (string, error) {
	var b strings.Builder
	b.Grow(len(s) + 1)
	for segment := range strings.SplitSeq(s, "/") {
		switch segment {
		case "":
		case ".", "..":
			return "", ErrDotSegment
		default:
			b.WriteByte('/')
			b.WriteString(segment)
		}
	}
	return b.String(), nil
}

// cutSegment splits a reading that is not the root after its first segment.
func cutSegment(reading string) (segment, rest string) {
	reading = reading[1:]
	// Segments are short, so this is faster than strings.IndexByte.
	for i := range len(reading) {
		if reading[i] == '/' {
			return reading[:i], reading[i:]
		}
	}
	return reading, ""
}
