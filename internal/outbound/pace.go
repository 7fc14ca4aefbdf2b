package outbound

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/outbound/feedback"
)

const (
	// maxQueuedBytes bounds the bodies of the calls in a pacer's queues.
	maxQueuedBytes = 1 << 30
	// maxLanes is how many hosts and credentials are remembered while idle.
	maxLanes = 4096
)

// PaceConfig describes a [Pacer].
type PaceConfig struct {
	// Limits apply to each host, whatever the credential. They are kept in
	// Backend under Name, or with no Backend in the pacer itself.
	Limits  []algorithm.Spec
	Name    string
	Backend *engine.Backend
	// Instances is how many processes share the limits, for when Backend fails.
	Instances    int
	QueueSize    int
	QueueTimeout time.Duration
}

// A Pacer holds calls back, in order, until stated and learned limits have room.
type Pacer struct {
	next    http.RoundTripper
	limiter *engine.Limiter // nil if no limit is stated
	size    int
	timeout time.Duration
	// Which units the stated limits count.
	statesRate, statesTokens bool

	mu          sync.Mutex
	lanes       map[digest]*lane
	swept       time.Time
	kept        int // lanes left by that sweep
	queued      int
	queuedBytes int
}

// NewPacer returns a pacer that sends with next.
func NewPacer(next http.RoundTripper, c PaceConfig) (*Pacer, error) {
	p := &Pacer{next: next, size: c.QueueSize, timeout: c.QueueTimeout, lanes: map[digest]*lane{}}
	if len(c.Limits) == 0 {
		return p, nil
	}
	for _, s := range c.Limits {
		if _, err := s.Compile(); err != nil { // as stated, so that the error is in the user's terms
			return nil, err
		}
		p.statesTokens = p.statesTokens || s.Unit != algorithm.Requests
		p.statesRate = p.statesRate || isRate(s) && s.Period < 24*time.Hour
	}
	var err error
	p.limiter, err = engine.NewLimiter(engine.Config{Name: c.Name, Limits: evenly(c.Limits), Backend: c.Backend, Instances: c.Instances})
	return p, err
}

func isRate(s algorithm.Spec) bool {
	return s.Unit == algorithm.Requests && s.Kind != algorithm.Concurrent && s.Calendar != algorithm.Month
}

// evenly turns the request limit with the shortest period into a leaky bucket,
// unless it is a daily quota or says for itself how requests may bunch.
func evenly(limits []algorithm.Spec) []algorithm.Spec {
	limits = slices.Clone(limits)
	var s *algorithm.Spec
	for i := range limits {
		if l := &limits[i]; l.Kind == algorithm.LeakyBucket {
			return limits
		} else if isRate(*l) && (s == nil || l.Period < s.Period) {
			s = l
		}
	}
	if s != nil && s.Kind == algorithm.Default && s.Burst == 0 && s.Period < 24*time.Hour {
		even := *s
		even.Name, even.Kind, even.Period = s.LimitName(), algorithm.LeakyBucket, stretched(s.Period)
		if _, err := even.Compile(); err == nil { // else the rate is too high to space
			*s = even
		}
	}
	return limits
}

// RoundTrip implements [http.RoundTripper].
func (p *Pacer) RoundTrip(req *http.Request) (*http.Response, error) {
	c, err := hold(req)
	if err != nil {
		return nil, err
	}
	resp, _, err := p.send(c, patience{until: time.Now().Add(p.timeout)})
	if _, queued := errors.AsType[*QueueError](err); queued {
		c.drop()
	}
	return resp, err
}

// send queues c, sends it and learns from the reply. After a [QueueError] the
// body of c is untouched.
func (p *Pacer) send(c *call, wait patience) (*http.Response, feedback.Verdict, error) {
	ctx := c.req.Context()
	l := p.enter(account(c.req))
	defer p.exit(l)
	t, charge, input := p.price(c, l)
	reservation, err := p.await(ctx, l, t, charge, len(c.body), wait)
	if err != nil {
		if _, queued := errors.AsType[*QueueError](err); !queued {
			c.drop()
		}
		return nil, feedback.Verdict{}, err
	}
	settle := func(used ...engine.Cost) {
		if reservation == nil {
			return
		}
		var actual []engine.Charge
		for _, charge.Cost = range used {
			actual = append(actual, charge)
		}
		_ = reservation.Settle(ctx, actual...) // a lost correction leaves the estimate charged
	}
	noTokens := engine.Requests(1).WithTokens(0, 0, 0)

	resp, err := p.next.RoundTrip(c.request(ctx))
	if err != nil {
		l.land(t, nil, feedback.Verdict{}, time.Now())
		if ctx.Err() == nil {
			l.cool(t, feedback.Verdict{Kind: feedback.Failed}, time.Now())
		}
		if unsent(err) {
			settle(noTokens)
		} else {
			settle()
		}
		return nil, feedback.Verdict{}, err
	}
	readings := feedback.Readings(resp.Header, time.Now())
	verdict := feedback.Judge(resp, c.model != nil)
	l.land(t, readings, verdict, time.Now())
	if ctx.Err() == nil {
		l.cool(t, verdict, time.Now())
	}
	switch {
	case resp.StatusCode >= 300 || verdict.Kind != feedback.Answered:
		settle(noTokens)
	case reservation == nil, resp.StatusCode == http.StatusSwitchingProtocols:
		settle() // an upgraded body has to stay writable
	case c.stateless() && p.statesTokens:
		tally := llmapi.NewTally(c.model.API, resp.Header)
		resp.Body = watch(ctx, resp.Body, tally, func() { settle(spent(c.model.API, tally.Usage(input), input)) })
	default:
		resp.Body = watch(ctx, resp.Body, io.Discard, func() { settle() })
	}
	return resp, verdict, nil
}

// price works out what c will take from the learned and the stated limits.
func (p *Pacer) price(c *call, l *lane) (t *ticket, charge engine.Charge, input int64) {
	t = &ticket{cost: cost{algorithm.Requests: 1}}
	charge = engine.Charge{Limiter: p.limiter, Key: c.req.URL.Host, Cost: engine.Requests(1)}
	if c.model == nil {
		return t, charge, 0
	}
	t.model, input = c.model.Model, int64(len(c.body)/4)
	if p.statesTokens || l.countsTokens(t.model) {
		input = c.model.Input()
	}
	output := c.model.Output(llmapi.DefaultOutput)
	charge.Cost = charge.Cost.WithTokens(input, 0, output)
	t.cost[algorithm.InputTokens], t.cost[algorithm.OutputTokens] = float64(input), float64(output)
	t.cost[algorithm.Tokens] = float64(input + output)
	return t, charge, input
}

// spent is what a provider counts against its limits for a call it accepted.
func spent(api llmapi.API, u llmapi.Usage, estimate int64) engine.Cost {
	if u == (llmapi.Usage{}) { // closed unread
		u.Input = estimate
	}
	if api != llmapi.Messages { // only Anthropic exempts cache reads
		u.Input += u.Cached
	}
	return engine.Requests(1).WithTokens(u.Input, u.Output, 0)
}

// enter returns the lane of an account, which stays until exit.
func (p *Pacer) enter(key digest) *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if crowded := len(p.lanes) >= max(maxLanes, 2*p.kept); crowded || now.Sub(p.swept) > brakeMemory {
		for k, l := range p.lanes {
			if l.users == 0 && k != key && (crowded || now.Sub(l.idle) > brakeMemory && !l.held(now)) {
				delete(p.lanes, k)
			}
		}
		p.swept, p.kept = now, len(p.lanes)
	}
	l := p.lanes[key]
	if l == nil {
		l = newLane(!p.statesRate)
		p.lanes[key] = l
	}
	l.users++
	return l
}

func (p *Pacer) exit(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.users--
	l.idle = time.Now()
}

// A watchedBody copies a reply to a writer and says when the reply is over.
type watchedBody struct {
	io.ReadCloser
	stop func() bool

	mu   sync.Mutex // Close may come during a Read
	copy io.Writer
	done func()
}

func watch(ctx context.Context, body io.ReadCloser, to io.Writer, done func()) io.ReadCloser {
	b := &watchedBody{ReadCloser: body, copy: to, done: done}
	b.stop = context.AfterFunc(ctx, func() { b.note(nil, true) })
	return b
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.note(p[:n], err != nil)
	return n, err
}

func (b *watchedBody) Close() error {
	b.stop()
	err := b.ReadCloser.Close()
	b.note(nil, true)
	return err
}

func (b *watchedBody) note(p []byte, last bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.done == nil {
		return
	}
	if _, _ = b.copy.Write(p); last {
		b.done()
		b.done = nil
	}
}
