package decide

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/sluice/sluice/internal/clientip"
	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/rules"
)

// question is the body of /v1/check and /v1/charge. It names a rule and key,
// or describes a request.
type question struct {
	Rule string    `json:"rule"`
	Key  rules.Key `json:"key"`
	Plan string    `json:"plan"`

	Method  string                  `json:"method"`
	Host    string                  `json:"host"`
	Path    string                  `json:"path"`
	IP      string                  `json:"ip"`
	Headers map[string]headerValues `json:"headers"`

	Model        string `json:"model"`
	Cost         *int64 `json:"cost"`
	InputTokens  *int64 `json:"input_tokens"`
	OutputTokens *int64 `json:"output_tokens"`
	Peek         bool   `json:"peek"`
}

// headerValues is a string, or a list of them for a repeated header.
type headerValues []string

func (v *headerValues) UnmarshalJSON(data []byte) error {
	*v = []string{""}
	if json.Unmarshal(data, &(*v)[0]) != nil && json.Unmarshal(data, (*[]string)(v)) != nil {
		return errors.New(`each of "headers" must be a string, or a list of strings`)
	}
	return nil
}

type answer struct {
	Allowed   bool   `json:"allowed"`
	Limit     *int64 `json:"limit,omitempty"`
	Remaining *int64 `json:"remaining,omitempty"`
	Reset     int64  `json:"reset,omitempty"`
	DelayMS   *int64 `json:"delay_ms,omitempty"`
	Degraded  bool   `json:"degraded,omitempty"`
}

func (d *door) check(mode rules.Mode) func(http.ResponseWriter, *http.Request, *rules.Call) {
	return func(w http.ResponseWriter, r *http.Request, c *rules.Call) {
		var q question
		refusal := httpreply.ReadJSON(w, r, MaxBody, &q)
		if refusal == nil {
			refusal = q.validate(mode)
		}
		var request rules.Request
		if refusal == nil {
			request, refusal = q.request(r)
		}
		if refusal != nil {
			refusal.Write(w)
			return
		}
		problem := q.decide(r.Context(), c, d.enforcer.Current(), request, mode)
		c.Finish(r.Context(), 0)
		if problem != nil {
			c.Refuse(w, problem)
			return
		}
		a := answer{Allowed: true, Degraded: c.Decision.Degraded}
		if it := c.Binding(); it != nil {
			a.Limit, a.Remaining, a.Reset = &it.Limit.Capacity, &it.Remaining, httpreply.UnixCeil(it.Reset)
		}
		if c.Queues() && mode == rules.Spend {
			a.DelayMS = new(int64((c.Delay() + time.Millisecond - 1) / time.Millisecond))
		}
		c.SetHeaders(w.Header())
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(a) // it fails only if the caller has left
	}
}

func (q *question) validate(mode rules.Mode) *httpreply.Refusal {
	named := q.Rule != "" || q.Key != nil || q.Plan != ""
	described := q.Method != "" || q.Host != "" || q.Path != "" || q.IP != "" || q.Headers != nil
	switch {
	case named == described:
		return invalid(`Give either "rule" and "key", or a request's "method", "host", "path", "ip" and "headers".`)
	case named && q.Rule == "":
		return invalid(`"rule" is missing.`)
	case q.Peek && mode == rules.Record:
		return invalid(`A charge cannot be a "peek". Use /v1/check.`)
	case orZero(q.Cost) < 0:
		return invalid(`"cost" cannot be negative.`)
	case orZero(q.InputTokens) < 0 || orZero(q.OutputTokens) < 0:
		return invalid(`"input_tokens" and "output_tokens" cannot be negative.`)
	}
	return nil
}

func orZero(n *int64) int64 {
	if n == nil {
		return 0
	}
	return *n
}

// request is the described request. It is empty for a named rule.
func (q *question) request(r *http.Request) (rules.Request, *httpreply.Refusal) {
	if q.Rule != "" {
		return rules.Request{}, nil
	}
	header := make(http.Header, len(q.Headers))
	for name, values := range q.Headers {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	request, refusal := describe(q.Method, cmp.Or(q.Host, header.Get("Host")), q.Path, q.IP, header, clientip.Peer(r))
	request.Model = q.Model
	return request, refusal
}

func (q *question) decide(ctx context.Context, c *rules.Call, set *rules.Set, request rules.Request, mode rules.Mode) *rules.Problem {
	if q.Peek {
		mode = rules.Peek
	}
	var problem *rules.Problem
	if q.Rule != "" {
		problem = c.Named(set, q.Rule, q.Key, q.Plan, 0, mode)
		c.Request.Model = cmp.Or(q.Model, c.Request.Model)
	} else {
		problem = bind(ctx, c, set, request, mode)
	}
	if problem != nil {
		return problem
	}
	price := rules.Price{Requests: q.Cost}
	if q.InputTokens != nil || q.OutputTokens != nil {
		price.Tokens = &rules.Tokens{Input: orZero(q.InputTokens), Output: orZero(q.OutputTokens)}
	}
	c.SetPrice(price)
	return c.Decide(ctx)
}
