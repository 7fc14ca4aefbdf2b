package decide

import (
	"net/http"
	"strings"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/policy/rules"
	"github.com/sluice/sluice/internal/store"
)

// respond turns the answer to Envoy's descriptors into its reply.
func respond(batch *rules.Batch) (*rls.RateLimitResponse, error) {
	resp := &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}
	header := http.Header{}
	if refusal := batch.Refusal; refusal != nil {
		if refusal.Undecided() {
			return nil, status.Error(codes.Unavailable, refusal.Message)
		}
		// An error would let the request through where Envoy fails open, so a
		// fault of the end client's is over the limit too.
		resp.OverallCode = rls.RateLimitResponse_OVER_LIMIT
		resp.RawBody = refusal.Body()
		header.Set("Content-Type", "application/json")
	}
	for i := range batch.Parts {
		resp.Statuses = append(resp.Statuses, descriptorStatus(&batch.Parts[i]))
	}

	batch.SetHeaders(header)
	values := make([]core.HeaderValue, 0, len(header))
	resp.ResponseHeadersToAdd = make([]*core.HeaderValue, 0, len(header))
	for name := range header {
		values = append(values, core.HeaderValue{Key: strings.ToLower(name), Value: header[name][0]})
		resp.ResponseHeadersToAdd = append(resp.ResponseHeadersToAdd, &values[len(values)-1])
	}
	return resp, nil
}

func descriptorStatus(part *rules.BatchPart) *rls.RateLimitResponse_DescriptorStatus {
	s := &rls.RateLimitResponse_DescriptorStatus{Code: rls.RateLimitResponse_OK}
	if part.Refused {
		s.Code = rls.RateLimitResponse_OVER_LIMIT
	}
	it := part.Binding
	if it == nil {
		return s
	}
	s.LimitRemaining = clamp(it.Remaining)
	s.CurrentLimit = &rls.RateLimitResponse_RateLimit{
		Name:            it.Limit.Scope + "-" + it.Limit.Name,
		RequestsPerUnit: clamp(it.Limit.N),
		Unit:            unitOf(it.Limit),
	}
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
