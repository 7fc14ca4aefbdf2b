package outbound

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
)

// MaxBody is the largest request body that is kept in memory to be sent again.
// A larger one is streamed, once.
const MaxBody = 32 << 20

// readBody reads the request's body into c, or marks c as streamed.
func (c *Call) readBody() error {
	source := c.req.Body
	if source == nil || source == http.NoBody {
		return nil
	}
	if c.req.ContentLength > MaxBody {
		c.streamed = true
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(source, MaxBody+1))
	if err == nil && len(body) > MaxBody {
		c.req = withBody(c.req, readCloser{io.MultiReader(bytes.NewReader(body), source), source})
		c.streamed = true
		return nil
	}
	_ = source.Close()
	if err != nil {
		return fmt.Errorf("reading the request body: %w", err)
	}
	c.body = body
	return nil
}

// closeBody closes the body of a call that will not be sent.
func (c *Call) closeBody() {
	if c.streamed {
		_ = c.req.Body.Close()
	}
}

// rewound returns c ready to be sent again, or nil if its body cannot be had again.
func (c *Call) rewound() *Call {
	if !c.streamed {
		return c
	}
	if c.req.GetBody == nil {
		return nil
	}
	body, err := c.req.GetBody()
	if err != nil {
		return nil
	}
	return c.withRequest(withBody(c.req, body))
}

// withBody returns a shallow copy of req with another body.
func withBody(req *http.Request, body io.ReadCloser) *http.Request {
	changed := *req
	changed.Body = body
	return &changed
}

type readCloser struct {
	io.Reader
	io.Closer
}
