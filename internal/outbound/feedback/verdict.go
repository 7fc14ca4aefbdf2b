package feedback

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/llm/sse"
)

// maxHead is how much of a reply is read to judge it.
const maxHead = 256 << 10

// A Kind is what a reply means for the call.
type Kind uint8

// The kinds of reply.
const (
	Answered    Kind = iota // a success, or a mistake of the caller's
	Limited                 // refused by a rate limit; waiting helps
	Overloaded              // turned away unprocessed; waiting helps
	Failed                  // a fault of the server; the call may have taken effect
	OutOfCredit             // refused until someone pays
	TooLarge                // larger than the limit itself
)

func (k Kind) String() string {
	return [...]string{"answered", "rate limited", "overloaded", "failed", "out of credit", "request too large"}[k]
}

// A Verdict is the meaning of a reply.
type Verdict struct {
	Kind Kind
	// Wait is the least time before another attempt, or 0 if none was given.
	Wait time.Duration
	// Body is a copy of all that an error has to say. It is nil if that is too
	// long to keep.
	Body []byte
}

// Permanent reports whether the call was refused in a way that no wait cures.
func (v Verdict) Permanent() bool {
	return v.Kind == OutOfCredit || v.Kind == TooLarge
}

// Judge classifies a reply. It reads the start of an error's body and, for a
// model call, a stream up to its first content, and puts back what it read.
func Judge(resp *http.Response, model bool) Verdict {
	var v Verdict
	switch {
	case resp.StatusCode >= 400:
		v = judgeError(resp)
	case model && resp.StatusCode == http.StatusOK && llmapi.IsStream(resp.Header):
		v = judgeStream(resp)
	}
	if v.Kind == Answered {
		return v
	}
	now := time.Now()
	var stated bool
	if v.Wait, stated = RetryAfter(resp.Header, now); !stated && v.Kind == Limited {
		for _, r := range Readings(resp.Header, now) {
			// A bucket's reset is when it is full, long after it has room again.
			if r.Remaining < 1 && r.Period == 0 {
				v.Wait = max(v.Wait, r.Reset)
			}
		}
	}
	return v
}

// RetryAfter returns the wait that h asks for, and whether it asks for one.
func RetryAfter(h http.Header, now time.Time) (time.Duration, bool) {
	// Where both are sent, Retry-After is the same wait rounded up.
	if d, ok := delay(h.Get("Retry-After-Ms"), time.Millisecond); ok {
		return d, true
	}
	value := h.Get("Retry-After")
	if d, ok := delay(value, time.Second); ok {
		return d, true
	}
	if at, err := http.ParseTime(value); err == nil {
		return saturate(float64(at.Sub(serverTime(h, now)))), true
	}
	return 0, false
}

func judgeError(resp *http.Response) Verdict {
	head, err := io.ReadAll(io.LimitReader(resp.Body, maxHead))
	putBack(resp, head, err)
	v := Verdict{Kind: statusKind(resp)}
	if kind := incurable(gjson.GetBytes(head, "error")); kind != Answered && resp.StatusCode < 500 {
		v.Kind = kind
	}
	if err == nil && len(head) < maxHead {
		v.Body = head
	}
	return v
}

func statusKind(resp *http.Response) Kind {
	switch resp.StatusCode {
	case http.StatusTooManyRequests:
		return Limited
	case http.StatusForbidden: // GitHub's refusal
		now := time.Now()
		if _, ok := RetryAfter(resp.Header, now); ok {
			return Limited
		}
		for _, r := range Readings(resp.Header, now) {
			if r.Unit == algorithm.Requests && r.Remaining < 1 {
				return Limited
			}
		}
	case http.StatusPaymentRequired:
		return OutOfCredit
	case http.StatusRequestTimeout, http.StatusServiceUnavailable, 529:
		return Overloaded
	case http.StatusNotImplemented, http.StatusHTTPVersionNotSupported:
	default:
		if resp.StatusCode >= 500 {
			return Failed
		}
	}
	return Answered
}

// incurable recognises the error objects that no wait will change.
func incurable(e gjson.Result) Kind {
	message := e.Get("message").Str
	switch {
	case e.Get("type").Str == "insufficient_quota", e.Get("code").Str == "insufficient_quota",
		e.Get("details.error_code").Str == "enforced_spend_limit_reached",
		strings.HasPrefix(message, "Your credit balance is too low"):
		return OutOfCredit
	case strings.HasPrefix(message, "Request too large"):
		return TooLarge
	}
	return Answered
}

// judgeStream looks for an error that comes before any content.
func judgeStream(resp *http.Response) (v Verdict) {
	var head bytes.Buffer
	source := &recorder{from: io.LimitReader(resp.Body, maxHead), to: &head}
	defer func() { putBack(resp, head.Bytes(), source.err) }()
	events, length := sse.NewReader(source), 0
	for {
		event, err := events.Next()
		if err != nil {
			if source.err != nil {
				v.Kind = Failed
			}
			return v
		}
		length += len(event.Raw)
		if e, failed := StreamError(event); failed {
			return Verdict{Kind: errorKind(e), Body: head.Bytes()[:length]}
		}
		switch gjson.GetBytes(event.Data, "type").Str {
		case "message_start", "ping", "response.created", "response.queued", "response.in_progress":
		default:
			if len(event.Data) > 0 {
				return v
			}
		}
	}
}

// StreamError returns the error object of an event that reports a failure.
func StreamError(event sse.Event) (gjson.Result, bool) {
	data := gjson.ParseBytes(event.Data)
	if e := data.Get("error"); e.Type != gjson.Null {
		return e, true
	}
	switch kind := data.Get("type").Str; {
	case kind == "response.failed":
		return data.Get("response.error"), true
	case kind == "error", event.Name == "error":
		return data, true
	}
	return gjson.Result{}, false
}

func errorKind(e gjson.Result) Kind {
	if kind := incurable(e); kind != Answered {
		return kind
	}
	switch name := e.Get("type").String() + " " + e.Get("code").String(); {
	case strings.Contains(name, "rate_limit"), strings.Contains(name, "too_many_requests"), strings.HasSuffix(name, " 429"):
		return Limited
	case strings.Contains(name, "overloaded"), strings.HasSuffix(name, " 503"):
		return Overloaded
	case strings.Contains(name, "server_error"), strings.Contains(name, "api_error"):
		return Failed
	}
	return Answered
}

// A recorder copies what is read, and remembers a broken read.
type recorder struct {
	from io.Reader
	to   *bytes.Buffer
	err  error
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.to.Write(p[:n])
	if err != io.EOF {
		r.err = err
	}
	return n, err
}

// putBack makes the body read from its start again, up to err if there was one.
func putBack(resp *http.Response, head []byte, err error) {
	var rest io.Reader = resp.Body
	if err != nil {
		rest = broken{err}
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), rest), resp.Body}
}

type broken struct{ err error }

func (b broken) Read([]byte) (int, error) { return 0, b.err }
