package decide

import (
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/httpreply"
	"github.com/sluice/sluice/internal/policy/rules"
)

// answer is the reply to a question that was admitted.
type answer struct {
	Allowed   bool   `json:"allowed"`
	Limit     *int64 `json:"limit,omitempty"`
	Remaining *int64 `json:"remaining,omitempty"`
	Reset     int64  `json:"reset,omitempty"`
	DelayMS   *int64 `json:"delay_ms,omitempty"`
	Degraded  bool   `json:"degraded,omitempty"`
}

func answerOf(a *rules.Admission, mode rules.Mode) answer {
	reply := answer{Allowed: true, Degraded: a.Shared.Decision.Degraded}
	if binding := a.Binding(); binding != nil {
		reply.Limit = &binding.Limit.Capacity
		reply.Remaining = &binding.Remaining
		reply.Reset = httpreply.UnixCeil(binding.Reset)
	}
	if a.MeetsQueue() && mode == rules.Spend {
		reply.DelayMS = new((a.Delay() + time.Millisecond - 1).Milliseconds())
	}
	return reply
}

// body is the answer as JSON. It is written by hand, since every check has one.
func (a answer) body() []byte {
	b := make([]byte, 0, 128)
	b = append(b, `{"allowed":`...)
	b = strconv.AppendBool(b, a.Allowed)
	b = appendNumber(b, `,"limit":`, a.Limit)
	b = appendNumber(b, `,"remaining":`, a.Remaining)
	if a.Reset != 0 {
		b = appendNumber(b, `,"reset":`, &a.Reset)
	}
	b = appendNumber(b, `,"delay_ms":`, a.DelayMS)
	if a.Degraded {
		b = append(b, `,"degraded":true`...)
	}
	return append(b, "}\n"...)
}

// appendNumber adds a member to an object, unless its value is nil.
func appendNumber(b []byte, name string, value *int64) []byte {
	if value == nil {
		return b
	}
	b = append(b, name...)
	return strconv.AppendInt(b, *value, 10)
}
