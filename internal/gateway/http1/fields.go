// Package http1 reads and writes the messages of HTTP/1.1, for the fast path.
//
// It accepts less than net/http does, and gives what it accepts the same
// meaning. The fuzz targets hold it to that.
package http1

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Field is one header line. Its name is canonical, as in an http.Header.
type Field struct{ Name, Value string }

// The error quotes nothing, since a header can hold a secret.
var errMalformedField = errors.New("a header line is malformed")

// A span is where a field lies in a head.
type span struct{ nameStart, nameEnd, valueStart, valueEnd int }

// A fieldParser validates header lines. It keeps its memory between heads.
type fieldParser struct {
	// repair accepts three old habits: a line that ends in a bare LF, a value
	// that goes on in the next line, and a name with a space, which is dropped.
	repair bool
	// repaired says that the last head had one of them.
	repaired bool
	spans    []span
}

// parse appends the fields of head, whose header lines begin at start and end
// with an empty line. It returns head as a string, which the fields point into.
//
// Names are made canonical in place. Without repair nothing else in head changes.
func (p *fieldParser) parse(fields []Field, head []byte, start int) ([]Field, string, error) {
	p.spans = p.spans[:0]
	p.repaired = false
	for start < len(head) {
		end := start + bytes.IndexByte(head[start:], '\n')
		next := end + 1
		if end > start && head[end-1] == '\r' {
			end--
		} else if !p.allowRepair() {
			return fields, "", errMalformedField
		}
		if end > start && !p.parseLine(head, start, end) {
			return fields, "", errMalformedField
		}
		start = next
	}

	text := string(head)
	for _, s := range p.spans {
		name := text[s.nameStart:s.nameEnd]
		if p.repaired && strings.Contains(name, " ") {
			continue
		}
		fields = append(fields, Field{name, trimSpace(text[s.valueStart:s.valueEnd])})
	}
	return fields, text, nil
}

func (p *fieldParser) allowRepair() bool {
	p.repaired = true
	return p.repair
}

// parseLine records the field in head[start:end], and reports whether it is valid.
func (p *fieldParser) parseLine(head []byte, start, end int) bool {
	if isSpace(head[start]) {
		return p.allowRepair() && p.unfold(head, head[start:end])
	}
	colon := start
	beginsWord := true
	for ; colon < end && head[colon] != ':'; colon++ {
		c := head[colon]
		switch {
		case 'a' <= c && c <= 'z':
			if beginsWord {
				head[colon] = c - 'a' + 'A'
			}
		case 'A' <= c && c <= 'Z':
			if !beginsWord {
				head[colon] = c - 'A' + 'a'
			}
		case httpguts.IsTokenRune(rune(c)):
		case c == ' ' && p.allowRepair():
		default:
			return false
		}
		beginsWord = c == '-'
	}
	if colon == start || colon == end || !isValue(head[colon+1:end]) {
		return false
	}
	p.spans = append(p.spans, span{start, colon, colon + 1, end})
	return true
}

// unfold moves a continuation line up behind the value that it continues.
func (p *fieldParser) unfold(head, line []byte) bool {
	line = bytes.Trim(line, " \t")
	if len(p.spans) == 0 || len(line) == 0 || !isValue(line) {
		return false
	}
	last := &p.spans[len(p.spans)-1]
	for isSpace(head[last.valueEnd-1]) {
		last.valueEnd-- // no further than the colon
	}
	head[last.valueEnd] = ' '
	last.valueEnd++
	last.valueEnd += copy(head[last.valueEnd:], line)
	return true
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' }

func isControl(c byte) bool { return c < ' ' && c != '\t' || c == 0x7f }

func isValue(value []byte) bool {
	for _, c := range value {
		if isControl(c) {
			return false
		}
	}
	return true
}

func trimSpace(s string) string {
	for s != "" && isSpace(s[0]) {
		s = s[1:]
	}
	for s != "" && isSpace(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}

// parseLength reads the value of Content-Length: decimal digits and nothing else.
func parseLength(value string) (length int64, ok bool) {
	const maxDigits = 18 // cannot overflow
	if value == "" || len(value) > maxDigits {
		return 0, false
	}
	for _, c := range []byte(value) {
		if c < '0' || c > '9' {
			return 0, false
		}
		length = length*10 + int64(c-'0')
	}
	return length, true
}

// isWord reports whether value is word in any case. Unlike strings.EqualFold
// alone, it does not take the Kelvin sign for a k.
func isWord(value, word string) bool {
	return len(value) == len(word) && strings.EqualFold(value, word)
}

// IsHopByHop reports whether a field of this canonical name always describes
// one connection only, so that a proxy must not pass it on.
func IsHopByHop(name string) bool {
	switch name {
	case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
		"Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

// AppendField appends a header line. The name and value must be valid, as those
// of a parsed Field are.
func AppendField(b []byte, name, value string) []byte {
	b = append(b, name...)
	b = append(b, ": "...)
	b = append(b, value...)
	return append(b, "\r\n"...)
}

// AppendValues appends a line for each value, as an http.Header holds them. They
// may be anything: an invalid name is left out, and a control character in a value
// becomes a space.
func AppendValues(b []byte, name string, values []string) []byte {
	if !httpguts.ValidHeaderFieldName(name) {
		return b
	}
	for _, value := range values {
		b = AppendField(b, name, value)
		end := len(b) - len("\r\n")
		written := b[end-len(value) : end]
		for i, c := range written {
			if isControl(c) {
				written[i] = ' '
			}
		}
	}
	return b
}
