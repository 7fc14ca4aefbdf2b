package outbound

import (
	"context"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/outbound/feedback"
)

// PaceConfig describes a [Pacer].
type PaceConfig struct {
	// Limits apply to each host, whatever the credential. They are kept in
	// Backend under Name, or with no Backend in the pacer itself.
	Limits  []algorithm.Spec
	Name    string
	Backend *engine.Backend
	// OnFailure and Instances are as in engine.Config.
	OnFailure    engine.FailureMode
	Instances    int
	QueueSize    int
	QueueTimeout time.Duration
}

// A Pacer holds calls back, in order, until stated and learned limits have room.
type Pacer struct {
	next     Sender
	timeout  time.Duration
	stated   statedLimits
	accounts accountTable
	bound    queueBound
}

// NewPacer returns a pacer that sends with next.
func NewPacer(next Sender, c PaceConfig) (*Pacer, error) {
	stated, err := newStatedLimits(c)
	if err != nil {
		return nil, err
	}
	return &Pacer{
		next:     next,
		timeout:  c.QueueTimeout,
		stated:   stated,
		accounts: accountTable{spaceEvenly: !stated.hasRate, entries: map[digest]*accountEntry{}},
		bound:    queueBound{maxCalls: c.QueueSize},
	}, nil
}

// Send implements [Sender].
func (p *Pacer) Send(ctx context.Context, call *Call) (Reply, error) {
	reply, _, err := p.send(ctx, call, waitOptions{deadline: time.Now().Add(p.timeout)})
	if isQueueError(err) {
		call.closeBody()
	}
	return reply, err
}

// send queues the call, sends it and learns from the reply. After a
// [QueueError] the call's body is untouched, so another target can have it.
func (p *Pacer) send(ctx context.Context, call *Call, options waitOptions) (Reply, feedback.Verdict, error) {
	key := accountKey(call.req)
	account := p.accounts.acquire(key)
	defer p.accounts.release(key)

	estimate := p.estimate(call, account)
	ticket := &ticket{model: call.model(), cost: learnedCost(estimate)}
	charge := engine.Charge{Limiter: p.stated.limiter, Key: call.req.URL.Host, Cost: engine.Requests(1)}
	if call.llm != nil {
		charge.Cost = estimate.Reserved(charge.Cost)
	}

	if !p.bound.enter(len(call.body)) {
		return Reply{}, feedback.Verdict{}, &QueueError{Reason: ErrQueueFull}
	}
	options.deadline = call.waitLimit(options.deadline)
	reservation, err := account.wait(ctx, ticket, charge, options)
	p.bound.leave(len(call.body))
	if err != nil {
		if !isQueueError(err) {
			call.closeBody()
		}
		return Reply{}, feedback.Verdict{}, err
	}

	reply, err := p.next.Send(ctx, call)
	verdict := learn(ctx, account, ticket, call, reply.Response)

	if reservation != nil {
		s := settlement{reservation: reservation, charge: charge, estimate: estimate}
		if p.stated.hasTokens && call.stateless() {
			s.llm = call.llm
		}
		s.settleAfter(ctx, reply.Response, verdict, err)
	}
	return reply, verdict, err
}

// learn tells the account how a call ended, and returns the verdict on resp.
// If no reply came, resp is nil and the verdict is zero.
func learn(ctx context.Context, account *account, t *ticket, call *Call, resp *http.Response) feedback.Verdict {
	var readings []feedback.Reading
	var verdict feedback.Verdict
	health := feedback.Verdict{Kind: feedback.Failed}
	if resp != nil {
		readings = feedback.Readings(resp.Header, time.Now())
		verdict = feedback.Judge(resp, call.llm != nil)
		health = verdict
	}
	account.recordReply(t, readings, verdict, time.Now())
	// If the caller hung up, a failure says nothing of the server's health.
	if ctx.Err() == nil {
		account.recordHealth(t, health, time.Now())
	}
	return verdict
}
