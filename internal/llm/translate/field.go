// Package translate carries OpenAI Chat calls to Anthropic's Messages API and
// to Mistral, and their replies back. A request is either carried with its
// meaning intact or refused with the name of the field that stands in the way.
package translate

import (
	"fmt"

	"github.com/tidwall/gjson"
)

// An Unsupported error names the part of a request that a target cannot honour.
type Unsupported struct {
	Field string
}

func (e *Unsupported) Error() string {
	return fmt.Sprintf("it cannot carry the field %.80q", e.Field)
}

// neutral reports whether a Chat field is set to what leaving it out means.
func neutral(name string, v gjson.Result) bool {
	if v.Type == gjson.Null {
		return true
	}
	switch name {
	case "n", "top_p":
		return v.Type == gjson.Number && v.Num == 1
	case "frequency_penalty", "presence_penalty", "top_logprobs":
		return v.Type == gjson.Number && v.Num == 0
	case "store", "logprobs", "strict", "stream", "include_obfuscation":
		return v.Type == gjson.False
	case "service_tier", "detail":
		return v.Str == "auto"
	case "response_format":
		return v.Get("type").Str == "text"
	case "modalities":
		return v.Get("#").Int() == 1 && v.Get("0").Str == "text"
	case "logit_bias", "metadata", "annotations", "tools", "tool_calls", "stop":
		return v.Type == gjson.JSON && len(v.Array()) == 0 || v.IsObject() && len(v.Map()) == 0
	}
	return false
}

// only checks that an object says nothing beyond the given fields.
func only(object gjson.Result, at string, fields ...string) error {
	if !object.IsObject() {
		return &Unsupported{at}
	}
next:
	for key, value := range object.ForEach {
		for _, f := range fields {
			if key.Str == f {
				continue next
			}
		}
		if !neutral(key.Str, value) {
			return &Unsupported{at + "." + key.Str}
		}
	}
	return nil
}

// An object is a JSON object under construction.
type object = map[string]any
