package translate

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// FromMessages turns a Messages reply into a Chat completion.
func FromMessages(reply []byte) ([]byte, error) {
	in := gjson.ParseBytes(reply)
	if !json.Valid(reply) || !in.Get("content").IsArray() {
		return nil, errors.New("the reply is not a message of Anthropic's API")
	}
	var text strings.Builder
	var calls []object
	for _, block := range in.Get("content").Array() {
		switch block.Get("type").Str {
		case "text":
			text.WriteString(block.Get("text").Str)
		case "tool_use":
			calls = append(calls, toolCall(block, cmp.Or(block.Get("input").Raw, "{}")))
		}
	}
	m := object{"role": "assistant", "content": text.String(), "refusal": nil}
	if calls != nil {
		if m["tool_calls"] = calls; text.Len() == 0 {
			m["content"] = nil
		}
	}
	var used usage
	used.update(in.Get("usage"))
	return json.Marshal(object{
		"id": in.Get("id").Str, "object": "chat.completion", "created": time.Now().Unix(), "model": in.Get("model").Str,
		"choices": []object{{"index": 0, "message": m, "logprobs": nil, "finish_reason": finishReason(in.Get("stop_reason").Str)}},
		"usage":   used.chat(),
	})
}

// Error turns an error reply of Anthropic or Mistral into one of OpenAI's shape.
func Error(status int, reply []byte) []byte {
	in := gjson.ParseBytes(reply)
	e := in.Get("error")
	if !e.IsObject() {
		e = in
	}
	kind := cmp.Or(e.Get("type").Str, "api_error")
	out := object{
		"message": cmp.Or(e.Get("message").String(), e.Get("detail").String(), http.StatusText(status), kind),
		"type":    kind, "param": nil, "code": nil,
	}
	switch {
	case e.Get("details.error_code").Str == "enforced_spend_limit_reached":
		out["type"], out["code"] = "insufficient_quota", "insufficient_quota"
	case strings.HasPrefix(kind, "rate_limit"):
		out["code"] = "rate_limit_exceeded"
	}
	return encode(object{"error": out})
}

func toolCall(block gjson.Result, arguments string) object {
	return object{
		"id": block.Get("id").Str, "type": "function",
		"function": object{"name": block.Get("name").Str, "arguments": arguments},
	}
}

func finishReason(stop string) string {
	switch stop {
	case "max_tokens", "model_context_window_exceeded":
		return "length"
	case "tool_use":
		return "tool_calls"
	case "refusal":
		return "content_filter"
	}
	return "stop"
}

// usage holds Anthropic's counts, in which cache reads and writes are on top
// of the input. In Chat's they are part of it.
type usage struct{ input, read, written, output int64 }

// update overwrites the counts that are present: a stream's are cumulative.
func (u *usage) update(from gjson.Result) {
	for name, count := range map[string]*int64{
		"input_tokens": &u.input, "cache_read_input_tokens": &u.read,
		"cache_creation_input_tokens": &u.written, "output_tokens": &u.output,
	} {
		if v := from.Get(name); v.Type == gjson.Number {
			*count = v.Int()
		}
	}
}

func (u *usage) chat() object {
	prompt := u.input + u.read + u.written
	return object{
		"prompt_tokens": prompt, "completion_tokens": u.output, "total_tokens": prompt + u.output,
		"prompt_tokens_details": object{"cached_tokens": u.read},
	}
}

// encode marshals an object of strings and numbers, which cannot fail.
func encode(o object) []byte {
	data, _ := json.Marshal(o)
	return data
}
