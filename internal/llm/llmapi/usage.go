package llmapi

import (
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/observe"
)

// Usage is what a call cost, with one meaning for every API.
type Usage struct {
	Input  int64 // prompt tokens not read from the provider's cache; cache writes are included
	Cached int64 // prompt tokens read from the cache
	Output int64 // reasoning included
}

// Tokens returns the usage as a Record states it.
func (u Usage) Tokens() observe.Tokens {
	return observe.Tokens{Input: u.Input, Output: u.Output, Cached: u.Cached}
}

// A report holds a reply's counts as its API states them. Streams report
// running totals and may leave fields out, so each field keeps its last value.
type report struct {
	input, extraInput, cached, output, extraOutput, total int64
}

func (r *report) merge(api API, object gjson.Result) {
	read := func(count *int64, path string) {
		// A negative or absurd count is no report, so the estimate stands in
		// for it. Nor does a zero erase a count: imitations send it for "unknown".
		if v := object.Get(path); v.Type == gjson.Number && v.Num > 0 && v.Num <= MaxCount {
			*count = int64(v.Num)
		}
	}
	switch api {
	case Messages:
		read(&r.input, "input_tokens")
		read(&r.extraInput, "cache_creation_input_tokens")
		read(&r.cached, "cache_read_input_tokens")
		read(&r.output, "output_tokens")
	case Responses:
		read(&r.input, "input_tokens")
		read(&r.cached, "input_tokens_details.cached_tokens")
		read(&r.output, "output_tokens")
	case Gemini:
		read(&r.input, "promptTokenCount")
		read(&r.extraInput, "toolUsePromptTokenCount")
		read(&r.cached, "cachedContentTokenCount")
		read(&r.output, "candidatesTokenCount")
		read(&r.extraOutput, "thoughtsTokenCount")
	default:
		read(&r.input, "prompt_tokens")
		read(&r.cached, "prompt_tokens_details.cached_tokens")
		read(&r.output, "completion_tokens")
		read(&r.total, "total_tokens")
	}
}

func (r *report) usage(api API) Usage {
	u := Usage{Input: r.input + r.extraInput, Output: r.output + r.extraOutput}
	switch {
	case api == Messages:
		u.Cached = r.cached // on top of the input count
	case r.cached <= r.input:
		u.Input, u.Cached = u.Input-r.cached, r.cached // part of the input count
	}
	if r.input > 0 {
		// Some imitations of Chat show reasoning only in the total.
		u.Output = max(u.Output, r.total-r.input)
	}
	return u
}
