// Package sse reads and writes server-sent events, keeping their exact bytes.
package sse

import "bytes"

// MaxEvent is the size in bytes of the longest event that is held in memory.
const MaxEvent = 8 << 20

// An Event is valid only until its Splitter or Reader is used again.
type Event struct {
	Name string
	// Data is the data lines, joined by newlines. It is empty for a comment.
	Data []byte
	// Raw is the event as sent, with the blank line that ends it. The Raw of
	// all events, joined, is the stream.
	Raw []byte
	// Fragment marks a part of an event over MaxEvent, which has only Raw.
	Fragment bool
}

// A Splitter cuts a stream into events as its bytes arrive. The zero value is
// ready to use.
type Splitter struct {
	held     []byte // the current event so far
	data     []byte
	inLine   bool // the current line is not blank
	afterCR  bool // the last byte was a CR, which an LF may follow
	crlf     bool // the last line ended in CRLF
	ending   bool // the event is complete but for the LF of its CRLF
	oversize bool
}

// Feed calls emit for each event that p completes.
func (s *Splitter) Feed(p []byte, emit func(Event)) {
	for len(p) > 0 {
		if s.afterCR {
			s.afterCR, s.crlf = false, p[0] == '\n'
			if s.crlf {
				s.held, p = append(s.held, '\n'), p[1:]
			}
			if s.ending {
				s.Flush(emit)
			}
			continue
		}
		if len(s.held) >= MaxEvent {
			s.oversize = true
			emit(Event{Raw: s.held, Fragment: true})
			s.held = s.held[:0]
		}
		room := p[:min(len(p), MaxEvent-len(s.held))]
		i := bytes.IndexAny(room, "\r\n")
		if i < 0 {
			s.held, p, s.inLine = append(s.held, room...), p[len(room):], true
			continue
		}
		blank := i == 0 && !s.inLine
		s.inLine, s.afterCR = false, p[i] == '\r'
		s.held, p = append(s.held, p[:i+1]...), p[i+1:]
		s.crlf = s.crlf && s.afterCR
		// A stream that ends its lines with a lone CR must not wait for an LF.
		s.ending = blank && s.crlf
		if blank && !s.ending {
			s.Flush(emit)
		}
	}
}

// Flush emits what is held as an event. Call it at the end of the stream,
// because some servers leave out the last blank line.
func (s *Splitter) Flush(emit func(Event)) {
	event := Event{Raw: s.held, Fragment: s.oversize}
	s.held, s.ending, s.oversize = s.held[:0], false, false
	if len(event.Raw) == 0 {
		return
	}
	if !event.Fragment {
		s.parse(&event)
	}
	emit(event)
}

func (s *Splitter) parse(event *Event) {
	s.data = s.data[:0]
	rest := bytes.TrimPrefix(event.Raw, []byte("\ufeff"))
	for len(rest) > 0 {
		line := rest
		rest = nil
		if i := bytes.IndexAny(line, "\r\n"); i >= 0 {
			line, rest = line[:i], line[i+1:]
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			event.Name = string(value)
		case "data":
			s.data = append(append(s.data, value...), '\n')
		}
	}
	event.Data = bytes.TrimSuffix(s.data, []byte("\n"))
}

// Append adds one event to dst. The name may be empty.
func Append(dst []byte, name string, data []byte) []byte {
	if name != "" {
		dst = append(append(append(dst, "event: "...), name...), '\n')
	}
	for line := range bytes.SplitSeq(data, []byte("\n")) {
		dst = append(append(append(dst, "data: "...), line...), '\n')
	}
	return append(dst, '\n')
}
