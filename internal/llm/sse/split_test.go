package sse

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// split feeds a stream in pieces of a size, and returns "name|data" of each
// event with data, and all the raw bytes.
func split(stream []byte, size int) (events []string, raw []byte) {
	var s Splitter
	emit := func(e Event) {
		raw = append(raw, e.Raw...)
		if len(e.Data) > 0 {
			events = append(events, e.Name+"|"+string(e.Data))
		}
	}
	for piece := range slices.Chunk(stream, size) {
		s.Feed(piece, emit)
	}
	s.Flush(emit)
	return events, raw
}

func TestEventsAreTheSameForEveryLineEndingAndSplit(t *testing.T) {
	const stream = "\ufeffevent: a\ndata: 1\n\n: comment\n\ndata:2\ndata:  3\nid: 7\n\n\ndata: last"
	want := []string{"a|1", "|2\n 3", "|last"}
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		sent := []byte(strings.ReplaceAll(stream, "\n", ending))
		for size := 1; size <= len(sent); size++ {
			events, raw := split(sent, size)
			if !slices.Equal(events, want) || !bytes.Equal(raw, sent) {
				t.Fatalf("ending %q in pieces of %d: got %q from %q", ending, size, events, raw)
			}
		}
	}
}

func TestAnEventIsEmittedWholeWithItsLastByte(t *testing.T) {
	for _, event := range []string{"data: x\n\n", "data: x\r\n\r\n", "data: x\r\r"} {
		var s Splitter
		var got []string
		for i := range len(event) {
			s.Feed([]byte{event[i]}, func(e Event) { got = append(got, string(e.Raw)) })
		}
		if !slices.Equal(got, []string{event}) {
			t.Errorf("got %q, want %q", got, event)
		}
	}
}

func TestAnOversizeEventPassesInFragments(t *testing.T) {
	stream := []byte("data: " + strings.Repeat("x", MaxEvent+10) + "\n\ndata: next\n\n")
	events, raw := split(stream, 1<<20)
	if !slices.Equal(events, []string{"|next"}) || !bytes.Equal(raw, stream) {
		t.Errorf("got %d events and %d of %d bytes", len(events), len(raw), len(stream))
	}
	if _, err := NewReader(bytes.NewReader(stream)).Next(); !errors.Is(err, ErrTooLong) {
		t.Errorf("Next: %v, want ErrTooLong", err)
	}
}

func TestReaderReadsWhatAppendWrote(t *testing.T) {
	stream := Append(Append(nil, "greeting", []byte("a\nb")), "", []byte("c"))
	for _, end := range []error{io.EOF, io.ErrUnexpectedEOF} {
		r := NewReader(io.MultiReader(bytes.NewReader(stream), iotest.ErrReader(end)))
		for _, want := range []string{"greeting|a\nb", "|c"} {
			if e, err := r.Next(); err != nil || e.Name+"|"+string(e.Data) != want {
				t.Fatalf("got %+v, %v; want %q", e, err, want)
			}
		}
		if _, err := r.Next(); !errors.Is(err, end) {
			t.Errorf("at the end: %v, want %v", err, end)
		}
	}
}

func FuzzSplitter(f *testing.F) {
	f.Add([]byte("event: a\r\ndata: 1\r\n\r\ndata: 2\r\r\n:\n\n"), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		want, _ := split(stream, len(stream)+1)
		got, raw := split(stream, int(size)+1)
		if !slices.Equal(got, want) || !bytes.Equal(raw, stream) {
			t.Errorf("got %q from %q; in one piece, %q", got, raw, want)
		}
	})
}
