package meter

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice/sluice/internal/httpreply"
)

// spaces is an endless body that counts what is read of it.
type spaces struct{ read int64 }

func (s *spaces) Read(p []byte) (int, error) {
	s.read += int64(len(p))
	return copy(p, bytes.Repeat([]byte(" "), len(p))), nil
}

func open(b *Buffers, body io.Reader, length, limit int64) (*Call, *httpreply.Refusal) {
	r := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", body)
	r.ContentLength = length
	return b.Open(r, &Options{MaxBody: limit})
}

func object(size int) []byte { return append(bytes.Repeat([]byte(" "), size-2), "{}"...) }

func TestABodyOverTheLimitIsNotReadWhole(t *testing.T) {
	const limit = 1 << 20
	for length, most := range map[int64]int64{limit + 1: 0, -1: limit + 1} {
		buffers, source := new(Buffers), new(spaces)
		call, refusal := open(buffers, source, length, limit)
		call.Close()
		if refusal == nil || refusal.Status != http.StatusRequestEntityTooLarge || source.read > most || buffers.room.Held() != 0 {
			t.Errorf("length %d: %+v after %d bytes, with %d held", length, refusal, source.read, buffers.room.Held())
		}
	}
	for _, length := range []int64{limit, -1} {
		if _, refusal := open(new(Buffers), bytes.NewReader(object(limit)), length, limit); refusal != nil {
			t.Errorf("length %d: a body of exactly the limit got %+v", length, refusal)
		}
	}
}

func TestLargeBodiesAreServedOrRefusedWithinTheBound(t *testing.T) {
	const size = 1 << 20
	buffers := new(Buffers)
	others := int64(bufferedBytes - 3*(size+1))
	buffers.Take(others)
	try := func(size int) (*Call, *httpreply.Refusal) {
		return open(buffers, bytes.NewReader(object(size)), int64(size), DefaultMaxBody)
	}
	var held []*Call
	for _, size := range []int{size, size, size, httpreply.SmallBody - 1} {
		call, refusal := try(size)
		if refusal != nil {
			t.Fatalf("%d bytes: %+v", size, refusal)
		}
		held = append(held, call)
	}
	call, refusal := try(size)
	if call.Close(); refusal == nil {
		t.Fatal("a fourth large body was admitted")
	}
	w := httptest.NewRecorder()
	if Refuse(w, call.API, *refusal, httpreply.Style{}); w.Code != http.StatusServiceUnavailable || w.Header().Get("Retry-After") != "1" {
		t.Errorf("got %d %v", w.Code, w.Header())
	}

	// A body's memory is free once it is passed on, before any reply.
	_, _ = io.Copy(io.Discard, held[0].Forward(held[0].http).Body)
	if call, refusal = try(size); refusal != nil {
		t.Fatalf("with room again: %+v", refusal)
	}
	for _, call := range append(held, call) {
		call.Close()
	}
	if leaked := buffers.room.Held() - others; leaked != 0 {
		t.Errorf("%d bytes are still held", leaked)
	}
}
