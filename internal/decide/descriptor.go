package decide

import (
	"net/http"
	"net/netip"

	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/observe"
	"github.com/sluice/sluice/internal/policy/rules"
)

// MaxDescriptors is the most descriptors in one of Envoy's requests.
const MaxDescriptors = 64

// readDescriptors returns a request for each of Envoy's descriptors.
func readDescriptors(g *rules.Generation, req *rls.RateLimitRequest, caller netip.Addr) ([]rules.Request, *httpreply.Refusal) {
	descriptors := req.GetDescriptors()
	if len(descriptors) == 0 || len(descriptors) > MaxDescriptors {
		return nil, httpreply.Invalidf("A request needs from 1 to %d descriptors.", MaxDescriptors)
	}
	if proto.Size(req) > MaxBody {
		return nil, httpreply.Invalidf("The request is over %d KiB.", MaxBody>>10)
	}
	requests := make([]rules.Request, len(descriptors))
	for i, descriptor := range descriptors {
		request, refusal := readDescriptor(g, descriptor, caller)
		if refusal != nil {
			return nil, refusal
		}
		request.Cost = &rules.Cost{Amount: hitsAddend(req, descriptor)}
		requests[i] = request
	}
	return requests, nil
}

// hitsAddend returns the descriptor's cost, or nil for each rule's own.
func hitsAddend(req *rls.RateLimitRequest, descriptor *ratelimit.RateLimitDescriptor) *int64 {
	if own := descriptor.GetHitsAddend(); own != nil {
		return new(int64(min(own.GetValue(), algorithm.MaxCost)))
	}
	if req.GetHitsAddend() > 1 {
		return new(int64(req.GetHitsAddend()))
	}
	return nil
}

func readDescriptor(g *rules.Generation, descriptor *ratelimit.RateLimitDescriptor, caller netip.Addr) (rules.Request, *httpreply.Refusal) {
	if descriptor.GetIsNegativeHits() {
		return rules.Request{}, httpreply.Invalidf("A cost cannot be negative: drop is_negative_hits.")
	}
	if descriptor.GetLimit() != nil {
		return rules.Request{}, httpreply.Invalidf("Limits come from the policy: drop the descriptor's limit.")
	}
	mode := rules.Spend
	described := description{header: http.Header{}}
	for _, entry := range descriptor.GetEntries() {
		value := entry.GetValue()
		switch entry.GetKey() {
		case "remote_address":
			described.address = value
		case "method":
			described.method = value
		case "host":
			described.host = value
		case "path":
			described.target = value
		case "mode":
			if value != "charge" {
				return rules.Request{}, httpreply.Invalidf(`The only mode is "charge", not %.40q.`, value)
			}
			mode = rules.AfterTheFact
		default:
			described.header.Add(entry.GetKey(), value)
		}
	}
	request, refusal := described.request(g, caller)
	request.Door = observe.Envoy
	request.Mode = mode
	request.Wait = rules.NobodyWaits // Envoy cannot hold a request
	return request, refusal
}
