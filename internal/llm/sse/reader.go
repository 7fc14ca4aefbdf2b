package sse

import (
	"bytes"
	"errors"
	"io"
)

// ErrTooLong reports an event over MaxEvent.
var ErrTooLong = errors.New("a server-sent event is longer than 8 MiB")

// A Reader returns the events of a stream one by one.
type Reader struct {
	source   io.Reader
	splitter Splitter
	buffer   [4096]byte
	ready    []Event
	err      error
}

// NewReader returns a Reader of source. It reads ahead of the event it returns.
func NewReader(source io.Reader) *Reader {
	return &Reader{source: source}
}

// Next returns the next event as soon as it is complete, and io.EOF after the last.
func (r *Reader) Next() (Event, error) {
	for len(r.ready) == 0 {
		if r.err != nil {
			return Event{}, r.err
		}
		n, err := r.source.Read(r.buffer[:])
		r.splitter.Feed(r.buffer[:n], r.keep)
		if errors.Is(err, io.EOF) {
			r.splitter.Flush(r.keep)
		}
		if r.err == nil {
			r.err = err
		}
	}
	event := r.ready[0]
	r.ready = r.ready[1:]
	return event, nil
}

func (r *Reader) keep(event Event) {
	if event.Fragment {
		r.err = ErrTooLong
	}
	if r.err == nil {
		event.Data, event.Raw = bytes.Clone(event.Data), bytes.Clone(event.Raw)
		r.ready = append(r.ready, event)
	}
}
