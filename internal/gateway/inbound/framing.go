package inbound

import (
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/httpreply"
)

// The values of Conn.framing.
const (
	framingUnchecked = iota
	framingClear
	framingDoubtful
)

// SetFraming says whether it is clear where the request that net/http has just
// read ends. Only a caller that saw the head's bytes can know. If it is not
// clear, the request is refused.
func (c *Conn) SetFraming(isClear bool) {
	if isClear {
		c.framing.Store(framingClear)
	} else {
		c.framing.Store(framingDoubtful)
		c.spoiled.Store(true)
	}
}

// mayHideFraming reports whether net/http may have dropped a header that gave r
// another end: Transfer-Encoding in HTTP/1.0, or Content-Length beside it.
func (c *Conn) mayHideFraming(r *http.Request) bool {
	if c.framing.Load() != framingUnchecked {
		return false
	}
	return r.ProtoMinor == 0 || len(r.TransferEncoding) > 0
}

func (c *Conn) refuseFraming(w http.ResponseWriter) {
	c.Linger()
	// The deadline keeps net/http from waiting for the body. It fails only on a closed connection.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(-time.Second))
	w.Header().Set("Connection", "close")
	httpreply.WriteError(w, http.StatusBadRequest, "BAD_REQUEST",
		"It is not clear where the request ends. Send either one Content-Length or, in HTTP/1.1, Transfer-Encoding: chunked.")
}
