package decide

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/store"
)

// MaxDescriptors is the most descriptors in one of Envoy's requests.
const MaxDescriptors = 64

// descriptor is one described request of Envoy's, and what became of it.
type descriptor struct {
	request rules.Request
	mode    rules.Mode
	addend  *int64 // nil leaves each rule its own cost

	call     *rules.Call
	problem  *rules.Problem // before the shared rules were decided
	hits     []rules.Hit
	decision *engine.Decision // of all the descriptors of its mode
	verdict  *rules.Problem   // of that decision, in the one that led it
}

func readDescriptors(req *rls.RateLimitRequest, caller netip.Addr) ([]descriptor, *httpreply.Refusal) {
	if n := len(req.GetDescriptors()); n == 0 || n > MaxDescriptors {
		return nil, invalid("A request needs from 1 to %d descriptors.", MaxDescriptors)
	}
	if proto.Size(req) > MaxBody {
		return nil, invalid("The request is over %d KiB.", MaxBody>>10)
	}
	descriptors := make([]descriptor, len(req.GetDescriptors()))
	for i, sent := range req.GetDescriptors() {
		d := &descriptors[i]
		if addend := sent.GetHitsAddend(); addend != nil {
			d.addend = new(int64(min(addend.GetValue(), algorithm.MaxCost)))
		} else if req.GetHitsAddend() > 1 {
			d.addend = new(int64(req.GetHitsAddend()))
		}
		if refusal := d.read(sent, caller); refusal != nil {
			return nil, refusal
		}
	}
	return descriptors, nil
}

func (d *descriptor) read(sent *ratelimit.RateLimitDescriptor, caller netip.Addr) (refusal *httpreply.Refusal) {
	if sent.GetIsNegativeHits() {
		return invalid("A cost cannot be negative: drop is_negative_hits.")
	}
	if sent.GetLimit() != nil {
		return invalid("Limits come from the policy: drop the descriptor's limit.")
	}
	var method, host, path, address string
	header := http.Header{}
	for _, entry := range sent.GetEntries() {
		switch value := entry.GetValue(); entry.GetKey() {
		case "remote_address":
			address = value
		case "method":
			method = value
		case "host":
			host = value
		case "path":
			path = value
		case "mode":
			if d.mode = rules.Record; value != "charge" {
				return invalid(`The only mode is "charge", not %.40q.`, value)
			}
		default:
			header.Add(entry.GetKey(), value)
		}
	}
	d.request, refusal = describe(method, host, path, address, header, caller)
	d.request.NoWait = true // Envoy cannot hold a request
	return refusal
}

// price reads hits_addend as tokens where the request meets a token limit,
// since Envoy has only the one number. It is input, unless only output is limited.
func (d *descriptor) price() rules.Price {
	switch {
	case d.addend == nil:
		return rules.Price{}
	case d.call.Counts(algorithm.InputTokens) || d.call.Counts(algorithm.Tokens):
		return d.tokenPrice(rules.Tokens{Input: *d.addend})
	case d.call.Counts(algorithm.OutputTokens):
		return d.tokenPrice(rules.Tokens{Output: *d.addend})
	}
	return rules.Price{Requests: d.addend}
}

func (d *descriptor) tokenPrice(tokens rules.Tokens) rules.Price {
	if *d.addend == 0 && d.mode == rules.Spend {
		return rules.Price{} // admitted while a token is left
	}
	return rules.Price{Tokens: &tokens}
}

// binding is the limit that binds this descriptor most, or nil.
func (d *descriptor) binding() *engine.Item {
	binding := d.call.Instance.Decision.Binding()
	if d.decision == nil {
		return binding
	}
	for i := range d.decision.Items {
		it := &d.decision.Items[i]
		own := slices.ContainsFunc(d.hits, func(h rules.Hit) bool { return h.Rule.Name == it.Limit.Scope && h.Key == it.Key })
		if own && it.Visible() && it.Binds(binding) {
			binding = it
		}
	}
	return binding
}

func respond(set *rules.Set, descriptors []descriptor) (*rls.RateLimitResponse, error) {
	resp := &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}
	header := http.Header{}
	var decisions []*engine.Decision
	for i := range descriptors {
		d := &descriptors[i]
		resp.Statuses = append(resp.Statuses, d.status())
		if !slices.Contains(decisions, d.decision) {
			decisions = append(decisions, d.decision)
		}
		decisions = append(decisions, &d.call.Instance.Decision)
		for _, problem := range [...]*rules.Problem{d.problem, d.verdict} {
			switch {
			case problem == nil:
			case problem.Status == http.StatusServiceUnavailable:
				return nil, status.Error(codes.Unavailable, problem.Message)
			case resp.RawBody == nil:
				// An error would let the request through where Envoy fails open,
				// so a fault of the end client's is over the limit too.
				resp.OverallCode, resp.RawBody = rls.RateLimitResponse_OVER_LIMIT, problem.Body()
				header.Set("Content-Type", "application/json")
				set.SetCORS(header, d.request.Header)
			}
		}
	}
	set.Style.SetHeaders(header, decisions...)
	values := make([]core.HeaderValue, 0, len(header))
	resp.ResponseHeadersToAdd = make([]*core.HeaderValue, 0, len(header))
	for name := range header {
		values = append(values, core.HeaderValue{Key: strings.ToLower(name), Value: header[name][0]})
		resp.ResponseHeadersToAdd = append(resp.ResponseHeadersToAdd, &values[len(values)-1])
	}
	return resp, nil
}

func (d *descriptor) status() *rls.RateLimitResponse_DescriptorStatus {
	s := &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}
	it := d.binding()
	if d.problem != nil || it != nil && it.Outcome != engine.Allowed {
		s.Code = rls.RateLimitResponse_OVER_LIMIT
	}
	if it == nil {
		return s
	}
	s.LimitRemaining = clamp(it.Remaining)
	s.CurrentLimit = &rls.RateLimitResponse_RateLimit{Name: it.Limit.Scope + "-" + it.Limit.Name, RequestsPerUnit: clamp(it.Limit.N), Unit: unitOf(it.Limit)}
	if !it.Reset.IsZero() {
		s.DurationUntilReset = durationpb.New(max(time.Until(it.Reset), it.RetryAfter, 0))
	}
	return s
}

func clamp(n int64) uint32 { return uint32(min(n, 1<<32-1)) }

// unitOf is UNKNOWN for a period that Envoy has no name for.
func unitOf(l *store.Limit) rls.RateLimitResponse_RateLimit_Unit {
	if l.Calendar == algorithm.Month {
		return rls.RateLimitResponse_RateLimit_MONTH
	}
	switch time.Duration(l.Period) * time.Microsecond {
	case time.Second:
		return rls.RateLimitResponse_RateLimit_SECOND
	case time.Minute:
		return rls.RateLimitResponse_RateLimit_MINUTE
	case time.Hour:
		return rls.RateLimitResponse_RateLimit_HOUR
	case 24 * time.Hour:
		return rls.RateLimitResponse_RateLimit_DAY
	case 7 * 24 * time.Hour:
		return rls.RateLimitResponse_RateLimit_WEEK
	}
	return rls.RateLimitResponse_RateLimit_UNKNOWN
}
