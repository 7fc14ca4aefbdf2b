package replay

import (
	"container/heap"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/identity"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/replay/accesslog"
	"github.com/sluice/sluice/internal/store/memory"
)

// trial is one policy on a store and a clock of its own.
type trial struct {
	enforcer   *rules.Enforcer
	generation *rules.Generation
	store      *memory.Store
	now        int64
	tally      *tally
	gaps       *gaps // nil where nobody asks what the log lacks

	headerNames []string
	header      http.Header

	// holdsSlots keeps requests in flight for as long as the log says that they took.
	holdsSlots bool
	inFlight   flights
}

func newTrial(ctx context.Context, policy *config.Policy, headerNames []string, tally *tally) (*trial, error) {
	t := &trial{tally: tally, headerNames: headerNames, header: http.Header{}}
	t.store = memory.New(memory.Options{MaxBytes: int64(policy.Store.MaxMemory), Clock: func() time.Time { return time.UnixMicro(t.now) }})
	var err error
	options := rules.Options{Store: engine.NewBackend(nil, t.store), NoMetering: true, Logger: slog.New(slog.DiscardHandler)}
	if t.enforcer, err = rules.Open(ctx, policy, options); err != nil {
		return nil, err
	}
	t.generation = t.enforcer.Current()
	for i := range policy.Rules {
		t.holdsSlots = t.holdsSlots || slices.ContainsFunc(policy.Rules[i].AllLimits(), isConcurrent)
	}
	return t, nil
}

func isConcurrent(s algorithm.Spec) bool { return s.Kind == algorithm.Concurrent }

func (t *trial) close() { _ = t.enforcer.Close() }

func (t *trial) replay(ctx context.Context, r *accesslog.Record) error {
	for len(t.inFlight) > 0 && t.inFlight[0].ends <= r.Time {
		f := heap.Pop(&t.inFlight).(flight)
		t.now = f.ends
		f.admission.Finish(ctx, f.status)
	}
	t.now = r.Time

	request := t.describe(r)
	a := t.generation.Admit(ctx, &request)
	if a.Refusal != nil && a.Refusal.Undecided() {
		a.Finish(ctx, a.Refusal.Status)
		return fmt.Errorf("the rules that match the request of %s cannot be applied together: at most %d may match one request",
			time.UnixMicro(r.Time).UTC().Format(time.RFC3339), engine.MaxCharges)
	}
	t.tally.add(r, a)
	if t.gaps != nil {
		t.gaps.see(r, a)
	}
	switch {
	case a.Refusal != nil:
		a.Finish(ctx, a.Refusal.Status)
	case t.holdsSlots && r.Duration > 0:
		heap.Push(&t.inFlight, flight{r.Time + (a.Delay() + r.Duration).Microseconds(), r.Status, a})
	default:
		a.Finish(ctx, r.Status)
	}
	return nil
}

// describe reuses one header map, which holds until the next call.
func (t *trial) describe(r *accesslog.Record) rules.Request {
	header := t.header
	clear(header)
	for i, value := range r.Headers {
		if value != "" {
			header[t.headerNames[i]] = r.Headers[i : i+1]
		}
	}
	request := rules.Request{Wait: rules.CallerWaits, Method: r.Method, Host: r.Host, Header: header, Addr: r.Addr, Peer: r.Addr}
	if len(header) > 0 {
		request.Addr = t.generation.Resolver.Resolve(r.Addr, header)
	}
	request.Path, request.Query, _ = strings.Cut(r.Target, "?")
	if r.Client != "" {
		request.Client = t.namedClient(r.Client)
	}
	return request
}

// namedClient is the client whose id the log itself gives.
func (t *trial) namedClient(id string) *identity.Client {
	client := &identity.Client{ID: id, User: id, Plan: t.generation.Policy.Clients.DefaultPlan}
	if account := t.generation.Account(id); account != nil {
		client.Tenant = account.Tenant
		client.BillingDay = account.BillingDay
		if account.User != "" {
			client.User = account.User
		}
		if account.Plan != "" {
			client.Plan = account.Plan
		}
	}
	return client
}

type flight struct {
	ends      int64
	status    int
	admission *rules.Admission
}

// flights is a heap, soonest end first.
type flights []flight

func (h flights) Len() int           { return len(h) }
func (h flights) Less(i, j int) bool { return h[i].ends < h[j].ends }
func (h flights) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *flights) Push(f any)        { *h = append(*h, f.(flight)) }
func (h *flights) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
