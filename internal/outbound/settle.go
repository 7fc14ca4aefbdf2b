package outbound

import (
	"context"
	"io"
	"net/http"
	"sync"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/llm/price"
	"github.com/sluice/sluice/internal/outbound/feedback"
)

// A settlement ends a call's reservation of the stated limits. If the store
// fails then, the estimate stays charged, so its errors are ignored.
type settlement struct {
	reservation *engine.Reservation
	charge      engine.Charge
	estimate    price.Price
	// llm is set if the reply's usage is to be read.
	llm *llmapi.Request
}

// settleAfter settles at once if the call failed. Otherwise it wraps the body
// of resp, to settle when the reply is over.
func (s settlement) settleAfter(ctx context.Context, resp *http.Response, verdict feedback.Verdict, err error) {
	var noTokens price.Price
	switch {
	case err != nil && neverSent(err):
		s.settleAt(ctx, noTokens)
	case err != nil:
		s.keepEstimate(ctx)
	case resp.StatusCode >= 300 || verdict.Kind != feedback.Answered:
		s.settleAt(ctx, noTokens)
	case resp.StatusCode == http.StatusSwitchingProtocols:
		s.keepEstimate(ctx) // an upgraded body has to stay writable, so it is not wrapped
	case s.llm == nil:
		resp.Body = watchBody(ctx, resp.Body, io.Discard, func() { s.keepEstimate(ctx) })
	default:
		tally := llmapi.NewTally(s.llm.API, resp.Header)
		resp.Body = watchBody(ctx, resp.Body, tally, func() {
			s.settleUsage(ctx, tally.Usage(s.estimate.Input))
		})
	}
}

func (s settlement) settleUsage(ctx context.Context, usage llmapi.Usage) {
	if usage == (llmapi.Usage{}) { // the reply was closed unread
		usage.Input = s.estimate.Input
	}
	s.settleAt(ctx, pricerOf(s.llm.API).Of(s.llm.Model, usage))
}

func (s settlement) keepEstimate(ctx context.Context) {
	_ = s.reservation.Settle(ctx)
}

func (s settlement) settleAt(ctx context.Context, tokens price.Price) {
	charge := s.charge
	charge.Cost = tokens.Spent(engine.Requests(1))
	_ = s.reservation.Settle(ctx, charge)
}

// A watchedBody copies a reply to a writer and says when the reply is over.
type watchedBody struct {
	io.ReadCloser
	stopWatchingContext func() bool

	mu     sync.Mutex // Close may come during a Read
	copyTo io.Writer
	onEnd  func() // nil once it has been called
}

// watchBody calls onEnd once: when body ends, fails or is closed, or when ctx ends.
func watchBody(ctx context.Context, body io.ReadCloser, copyTo io.Writer, onEnd func()) io.ReadCloser {
	b := &watchedBody{ReadCloser: body, copyTo: copyTo, onEnd: onEnd}
	b.stopWatchingContext = context.AfterFunc(ctx, b.end)
	return b
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.copy(p[:n])
	if err != nil {
		b.end()
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.stopWatchingContext()
	err := b.ReadCloser.Close()
	b.end()
	return err
}

func (b *watchedBody) copy(p []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.onEnd != nil {
		_, _ = b.copyTo.Write(p)
	}
}

func (b *watchedBody) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.onEnd != nil {
		b.onEnd()
		b.onEnd = nil
	}
}
