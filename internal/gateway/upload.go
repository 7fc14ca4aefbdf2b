package gateway

import (
	"io"
	"net/http"
	"sync/atomic"
)

// An upload is a request's body on its way to the upstream.
type upload struct {
	io.ReadCloser
	ended atomic.Bool
}

// An uploadError is the client's fault, not the upstream's.
type uploadError struct{ error }

func (e uploadError) Unwrap() error { return e.error }

// startUpload lets the reply begin before the body has ended. An HTTP/1 server
// would otherwise discard the rest of the body at that moment.
func startUpload(w http.ResponseWriter, r *http.Request) *upload {
	_ = http.NewResponseController(w).EnableFullDuplex() // fails only where there is nothing to enable
	return &upload{ReadCloser: r.Body}
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.ReadCloser.Read(p)
	if err != nil {
		u.ended.Store(true)
		if err != io.EOF {
			err = uploadError{err}
		}
	}
	return n, err
}

// finish disposes of a body that the upstream did not take. In full duplex that
// is the handler's job: left to the server, it collides with the next request.
func (u *upload) finish(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && !u.ended.Load() && r.Header["Upgrade"] == nil {
		_ = http.NewResponseController(w).Flush() // the client may be waiting for the reply before it sends more
		_ = u.Close()
	}
}
