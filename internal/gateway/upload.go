package gateway

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/sluice/sluice/internal/httpreply"
)

// maxLeftover is the most of a body that net/http reads off to keep its connection.
const maxLeftover = 256 << 10

// An upload is a request's body on its way to the upstream.
type upload struct {
	io.ReadCloser
	length int64 // as stated, or -1
	http1  bool
	read   atomic.Int64
	ended  atomic.Bool
	failed atomic.Bool
}

// startUpload lets the reply begin before the body has ended. An HTTP/1 server
// would otherwise discard the rest of the body at that moment.
func startUpload(w http.ResponseWriter, r *http.Request) *upload {
	_ = http.NewResponseController(w).EnableFullDuplex() // fails only where there is nothing to enable
	return &upload{ReadCloser: r.Body, length: r.ContentLength, http1: r.ProtoMajor == 1}
}

// Read fails with ErrBodyIncomplete, so that the upstream is not blamed for the client's fault.
func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	u.read.Add(int64(n))
	if err == nil {
		return n, nil
	}
	u.ended.Store(true)
	if err == io.EOF {
		return n, err
	}
	u.failed.Store(true)
	return n, fmt.Errorf("%w: %w", httpreply.ErrBodyIncomplete, err)
}

// spoilsConnection reports whether the connection could not carry another
// request if the upload ended now.
func (u *upload) spoilsConnection() bool {
	leftover := u.length - u.read.Load()
	return u.http1 && (u.failed.Load() || leftover > maxLeftover)
}

// finish disposes of a body that the upstream did not take. In full duplex that
// is the handler's job: left to the server, it collides with the next request.
func (u *upload) finish(w http.ResponseWriter, r *http.Request) {
	if u.http1 && !u.ended.Load() && r.Header["Upgrade"] == nil {
		_ = http.NewResponseController(w).Flush() // the client may be waiting for the reply before it sends more
		_ = u.Close()
	}
}
