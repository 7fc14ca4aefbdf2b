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

	"github.com/sluice/sluice/internal/gateway/heldbody"
)

// decoderMemory is the most that a brotli or zstd decoder holds.
const decoderMemory = 16 << 20

// decoderOf returns the decoder of a content coding, if there is one.
func decoderOf(coding string) (decoder heldbody.Decoder, supported bool) {
	switch coding {
	case "", "identity":
		decoder.Open = func(r io.Reader) (io.Reader, error) { return r, nil }
	case "gzip", "x-gzip":
		decoder.Open = func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }
	case "deflate":
		decoder.Open = func(r io.Reader) (io.Reader, error) { return zlib.NewReader(r) }
	case "br":
		decoder.Memory = decoderMemory
		decoder.Open = func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil }
	case "zstd":
		decoder.Memory = decoderMemory
		// One decoder starts no goroutine, so it needs no closing. RFC 9659 bounds the window.
		decoder.Open = func(r io.Reader) (io.Reader, error) {
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
		}
	}
	return decoder, decoder.Open != nil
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
		if _, ok := decoderOf(strings.ToLower(strings.TrimSpace(name))); ok {
			kept = append(kept, offer)
		}
	}
	if len(kept) < len(offers) {
		h.Set("Accept-Encoding", strings.TrimSpace(strings.Join(kept, ",")))
	}
}

// A decodingWriter undoes a coding of the bytes written to it. Decompressors only
// pull, so it runs one as a coroutine: when Write returns, all that could be
// decoded has been written on. It must be closed.
type decodingWriter struct {
	pending []byte
	wait    func(struct{}) bool
	resume  func() (struct{}, bool)
	stop    func()
	err     error
}

func newDecodingWriter(decoder heldbody.Decoder, dst io.Writer) *decodingWriter {
	d := new(decodingWriter)
	d.resume, d.stop = iter.Pull(func(yield func(struct{}) bool) {
		d.wait = yield
		var plain io.Reader
		plain, d.err = decoder.Open(d)
		if d.err == nil {
			_, d.err = io.Copy(dst, plain)
		}
	})
	return d
}

func (d *decodingWriter) Write(p []byte) (int, error) {
	d.pending = p
	d.resume()
	d.pending = nil
	return len(p), d.err
}

// Read is the decompressor's side.
func (d *decodingWriter) Read(p []byte) (int, error) {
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

func (d *decodingWriter) Close() error {
	d.stop()
	return d.err
}
