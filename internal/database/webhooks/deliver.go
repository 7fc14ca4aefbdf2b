package webhooks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	// sendTimeout is how long the endpoint has for the events of one claim.
	sendTimeout = 15 * time.Second
	// The wait after a failure doubles from firstWait to longestWait.
	firstWait   = 2 * time.Second
	longestWait = 15 * time.Minute
	// retryFor is the age at which an event that fails is abandoned.
	retryFor = 3 * 24 * time.Hour

	// maxReply is how much of a reply is read, so that its connection can be used again.
	maxReply = 64 << 10
)

// newHTTPClient follows no redirect: a POST would become a GET, and look delivered.
func newHTTPClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: claimSize, IdleConnTimeout: 30 * time.Second,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// deliverDue sends events until none is due.
func (n *Notifier) deliverDue(ctx context.Context) error {
	for {
		endpoint := n.Endpoint()
		if endpoint == nil {
			n.pending.Store(0)
			return nil
		}
		pending, anyDue, err := n.outbox.count(ctx, n.now())
		if err != nil {
			return err
		}
		n.pending.Store(pending)
		if !anyDue {
			return nil
		}
		if err := n.deliverOneClaim(ctx, endpoint); err != nil {
			return err
		}
	}
}

// deliverOneClaim goes on for a moment after a stop. Otherwise its events would
// stay claimed, and those that were just delivered would be sent again.
func (n *Notifier) deliverOneClaim(stop context.Context, endpoint *Endpoint) error {
	storing, cancelStoring := outlast(stop, stopTimeout)
	defer cancelStoring()
	sending, cancelSending := outlast(stop, stopTimeout/3)
	defer cancelSending()

	claimed, err := n.outbox.claim(storing, n.now())
	if err != nil {
		return err
	}
	n.sendAll(sending, endpoint, claimed)
	return n.outbox.finish(storing, claimed)
}

// outlast returns a context that ends some time after ctx does.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() {
		forget()
		cancel()
	}
}

// sendAll sends each series side by side, and the events of one series in turn,
// so that a request that passes both 80% and 100% is told of in that order.
func (n *Notifier) sendAll(ctx context.Context, endpoint *Endpoint, claimed []*delivery) {
	bySeries := make(map[string][]*delivery)
	for _, d := range claimed {
		bySeries[d.series] = append(bySeries[d.series], d)
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()

	var sending sync.WaitGroup
	for _, series := range bySeries {
		sending.Go(func() {
			for _, d := range series {
				n.noteAttempt(d, n.send(ctx, endpoint, d))
			}
		})
	}
	sending.Wait()
}

// noteAttempt decides what becomes of an event after an attempt that ended with err.
func (n *Notifier) noteAttempt(d *delivery, err error) {
	now := n.now()
	d.state = statePending
	d.due = now
	if errors.Is(err, context.Canceled) {
		return // this instance is stopping, which is no fault of the endpoint
	}
	d.attempts++
	if err == nil {
		d.state = stateDelivered
		n.delivered.Add(1)
		return
	}

	n.failedAttempts.Add(1)
	d.lastError = fmt.Sprintf("%.200v", err)
	if now.Sub(time.Unix(d.created, 0)) >= retryFor {
		d.state = stateAbandoned
		n.abandoned.Add(1)
		n.Log.Error("a webhook is abandoned after three days of failures", "id", d.id, "error", d.lastError)
		return
	}
	d.due = now.Add(waitAfter(d.attempts))
	n.Log.Warn("a webhook failed, and will be sent again", "id", d.id, "attempts", d.attempts, "error", d.lastError)
}

func waitAfter(attempts int) time.Duration {
	const enoughDoublings = 10
	return min(firstWait<<min(attempts-1, enoughDoublings), longestWait)
}

// send makes one attempt. Its error never holds the URL, which may hold a token.
func (n *Notifier) send(ctx context.Context, endpoint *Endpoint, d *delivery) error {
	request, err := n.signedRequest(ctx, endpoint, d)
	if err != nil {
		return err
	}
	reply, err := n.http.Do(request)
	if err != nil {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err
		}
		return err
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, maxReply) // only the status matters
	if reply.StatusCode/100 != 2 {
		return fmt.Errorf("the reply has status %d", reply.StatusCode)
	}
	return nil
}

// signedRequest signs with the time of this attempt, since receivers refuse old signatures.
func (n *Notifier) signedRequest(ctx context.Context, endpoint *Endpoint, d *delivery) (*http.Request, error) {
	signer, err := standardwebhooks.NewWebhook(endpoint.Secret)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(d.id, now, []byte(d.body))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint.URL.String(), strings.NewReader(d.body))
	if err != nil {
		return nil, errors.New("the URL is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "sluice")
	request.Header.Set(standardwebhooks.HeaderWebhookID, d.id)
	request.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	request.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return request, nil
}
