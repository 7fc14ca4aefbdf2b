package upstreams

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/llm/meter"
	"github.com/sluice/sluice/internal/outbound"
)

var errBusy = errors.New("too many large bodies are held at once")

// bounded counts the bodies that next keeps for sending again. Each holds its
// share of the buffers until its request ends.
type bounded struct {
	next    http.RoundTripper
	buffers *meter.Buffers
}

func (b bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil && (req.ContentLength < 0 || req.ContentLength >= httpreply.SmallBody && req.ContentLength <= outbound.MaxBody) {
		body := &countedBody{ReadCloser: req.Body, buffers: b.buffers}
		context.AfterFunc(req.Context(), body.release)
		req = req.WithContext(req.Context())
		req.Body = body
	}
	return b.next.RoundTrip(req)
}

// A countedBody takes its share as bytes arrive, so a sender cannot hold much
// by announcing a length.
type countedBody struct {
	io.ReadCloser
	buffers *meter.Buffers

	mu          sync.Mutex
	read, taken int64
	released    bool
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.read += int64(n)
	if kept := min(b.read, outbound.MaxBody); kept >= httpreply.SmallBody && !b.released {
		if !b.buffers.Take(kept - b.taken) {
			b.giveBack() // at once, or bodies that grow together would all be refused
			return n, errBusy
		}
		b.taken = kept
	}
	return n, err
}

func (b *countedBody) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.giveBack()
}

func (b *countedBody) giveBack() {
	b.buffers.Take(-b.taken)
	b.taken, b.released = 0, true
}
