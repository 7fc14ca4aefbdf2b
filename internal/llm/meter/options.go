package meter

import (
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/policy/match"
)

// Options say how one rule, or one middleware, meters calls.
type Options struct {
	// API is for the paths that do not tell theirs. With Custom, set CostHeader.
	API        llmapi.API
	CostHeader string
	// After admits while a token is left, instead of reserving an estimate.
	After        bool
	CachedWeight float64
	Weights      []Weight
	// DefaultOutput is reserved for a request that has no output cap. If it is
	// 0, the guess follows the size of the limit.
	DefaultOutput int64
	StreamUsage   bool
	MaxBody       int64
	// Shadow options never cause a refusal.
	Shadow bool
}

// A Weight is what a token of some models counts as.
type Weight struct {
	Models        []string // globs
	Input, Output float64
}

// APIOf returns the API whose dialect r is read and refused in: that of the
// first of the options to know one, or None.
func APIOf(r *http.Request, options ...*Options) llmapi.API {
	for _, o := range options {
		if api := o.apiOf(r); api != llmapi.None && api != llmapi.Custom {
			return api
		}
	}
	return llmapi.None
}

// apiOf returns the API in which these options read r.
func (o *Options) apiOf(r *http.Request) llmapi.API {
	detected := llmapi.Detect(r.Method, r.URL.Path)
	switch {
	case o.API == llmapi.Custom,
		o.API == llmapi.Mistral && detected == llmapi.Chat,
		detected == llmapi.None && strings.EqualFold(r.Method, http.MethodPost):
		return o.API
	}
	return detected
}

// Weigh returns what the usage of a model counts as.
func (o *Options) Weigh(model string, u llmapi.Usage) (input, output int64) {
	w := o.weightOf(model)
	return roundUp((float64(u.Input) + float64(u.Cached)*o.CachedWeight) * w.Input), roundUp(float64(u.Output) * w.Output)
}

func (o *Options) weightOf(model string) Weight {
	for _, w := range o.Weights {
		for _, glob := range w.Models {
			if match.Glob(match.Fold(glob), match.Fold(strings.TrimSpace(model))) {
				return w
			}
		}
	}
	return Weight{Input: 1, Output: 1}
}

// roundUp keeps small calls from being free. It allows for the error of binary
// fractions, by which 100 × 1.1 is a little over 110.
func roundUp(n float64) int64 {
	return int64(math.Ceil(min(n*(1-1e-14), llmapi.MaxCount)))
}

// reportedCost reads the cost that a finished reply states.
func (o *Options) reportedCost(h http.Header) (cost int64, ok bool) {
	values := h.Values(http.TrailerPrefix + http.CanonicalHeaderKey(o.CostHeader))
	if len(values) == 0 {
		values = h.Values(o.CostHeader)
	}
	if len(values) == 0 {
		return 0, false
	}
	n, err := strconv.ParseFloat(strings.TrimSpace(values[len(values)-1]), 64)
	if err != nil || !(n >= 0 && n <= llmapi.MaxCount) {
		return 0, false
	}
	return roundUp(n), true
}
