package meter

import (
	"compress/zlib"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A coding is a content coding that can be undone.
type coding struct {
	open func(io.Reader) (io.Reader, error)
	// memory is the most that a decoder holds, in bytes.
	memory int64
}

func codingNamed(name string) (coding, bool) {
	switch name {
	case "", "identity":
		return coding{open: func(r io.Reader) (io.Reader, error) { return r, nil }}, true
	case "gzip", "x-gzip":
		return coding{open: func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }}, true
	case "deflate":
		return coding{open: func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }}, true
	case "br":
		return coding{func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil }, 16 << 20}, true
	case "zstd":
		// One decoder starts no goroutine, so it needs no closing. RFC 9659 bounds the window.
		return coding{func(r io.Reader) (io.Reader, error) {
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
		}, 16 << 20}, true
	}
	return coding{}, false
}

// contentEncoding returns the coding of a message, or "" if it has none.
func contentEncoding(h http.Header) string {
	name := strings.ToLower(strings.TrimSpace(strings.Join(h.Values("Content-Encoding"), ",")))
	if name == "identity" {
		return ""
	}
	return name
}

// acceptOnlyReadable keeps a client from asking for a reply that cannot be metered.
func acceptOnlyReadable(h http.Header) {
	var kept []string
	offers := strings.Split(strings.Join(h.Values("Accept-Encoding"), ","), ",")
	for _, offer := range offers {
		name, _, _ := strings.Cut(offer, ";")
		if _, ok := codingNamed(strings.ToLower(strings.TrimSpace(name))); ok {
			kept = append(kept, offer)
		}
	}
	if len(kept) < len(offers) {
		h.Set("Accept-Encoding", strings.TrimSpace(strings.Join(kept, ",")))
	}
}

// A decoder undoes a coding of the bytes written to it. Decompressors only
// pull, so it runs one as a coroutine: when Write returns, all that could be
// decoded has been written on. It must be closed.
type decoder struct {
	pending []byte
	wait    func(struct{}) bool
	resume  func() (struct{}, bool)
	stop    func()
	err     error
}

func newDecoder(c coding, dst io.Writer) *decoder {
	d := new(decoder)
	d.resume, d.stop = iter.Pull(func(yield func(struct{}) bool) {
		d.wait = yield
		var plain io.Reader
		if plain, d.err = c.open(d); d.err == nil {
			_, d.err = io.Copy(dst, plain)
		}
	})
	return d
}

func (d *decoder) Write(p []byte) (int, error) {
	d.pending = p
	d.resume()
	d.pending = nil
	return len(p), d.err
}

// Read is the decompressor's side.
func (d *decoder) Read(p []byte) (int, error) {
	for len(d.pending) == 0 {
		if d.wait == nil || !d.wait(struct{}{}) {
			d.wait = nil
			return 0, io.EOF
		}
	}
	n := copy(p, d.pending)
	d.pending = d.pending[n:]
	return n, nil
}

func (d *decoder) Close() error {
	d.stop()
	return d.err
}
