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
	if wait, stated := RetryAfter(resp.Header, now); stated {
		v.Wait = wait
	} else if v.Kind == Limited {
		v.Wait = untilWindowsReset(Readings(resp.Header, now))
	}
	return v
}

// untilWindowsReset returns the time until every spent window has room again.
// Buckets are left out: their reset is when they are full, long after they have room.
func untilWindowsReset(readings []Reading) time.Duration {
	var wait time.Duration
	for _, r := range readings {
		if r.Remaining < 1 && r.Period == 0 {
			wait = max(wait, r.Reset)
		}
	}
	return wait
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
	kind := permanentKind(gjson.GetBytes(head, "error"))
	if kind != Answered && resp.StatusCode < 500 {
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
		// These are 5xx, but the request is at fault.
	default:
		if resp.StatusCode >= 500 {
			return Failed
		}
	}
	return Answered
}

// permanentKind recognises the error objects that no wait will change. For any
// other it returns Answered.
func permanentKind(e gjson.Result) Kind {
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
