package translate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/sluice/sluice/internal/llm/sse"
)

// ToMistral rewrites a Chat request for Mistral, which answers 422 to any
// field that it does not know.
func ToMistral(chat []byte) ([]byte, error) {
	in := gjson.ParseBytes(chat)
	out := object{}
	for key, v := range in.ForEach {
		if neutral(key.Str, v) {
			continue
		}
		var err error
		switch key.Str {
		case "model", "temperature", "top_p", "stream", "stop", "n", "response_format", "tools", "tool_choice",
			"parallel_tool_calls", "presence_penalty", "frequency_penalty", "prediction", "metadata",
			"random_seed", "safe_prompt", "prompt_mode", "prompt_cache_key", "reasoning_effort":
			out[key.Str] = raw(v)
		case "max_tokens", "max_completion_tokens":
			out["max_tokens"] = cmp.Or(in.Get("max_completion_tokens").Int(), v.Int())
		case "seed":
			out["random_seed"] = raw(v)
		case "stream_options": // honoured when the reply is translated
			err = only(v, key.Str, "include_usage")
		case "messages":
			out["messages"], err = mistralMessages(v)
		default:
			err = &Unsupported{key.Str}
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(out)
}

func mistralMessages(messages gjson.Result) (out []object, err error) {
	for i, m := range messages.Array() {
		o := object{}
		for key, v := range m.ForEach {
			switch name := key.Str; {
			case neutral(name, v):
			case name == "role" && v.Str == "developer":
				o[name] = "system"
			case name == "role", name == "content", name == "prefix", name == "name" && m.Get("role").Str == "tool":
				o[name] = raw(v)
			case name == "tool_call_id":
				o[name] = mistralID(v.Str)
			case name == "tool_calls":
				var calls []object
				for j, call := range v.Array() {
					if !call.Get("function").IsObject() {
						return nil, &Unsupported{index(index("messages", i)+".tool_calls", j) + ".type"}
					}
					calls = append(calls, object{"id": mistralID(call.Get("id").Str), "type": "function", "function": raw(call.Get("function"))})
				}
				o[name] = calls
			default:
				return nil, &Unsupported{index("messages", i) + "." + name}
			}
		}
		out = append(out, o)
	}
	return out, nil
}

// mistralID maps the id of a tool call to the nine letters and digits that
// Mistral insists on. A call and its result map alike.
func mistralID(id string) string {
	if len(id) == 9 && !strings.ContainsAny(id, "_-") {
		return id
	}
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:])[:9]
}

// FromMistralStream gives a Mistral stream the last chunk that a caller who
// set include_usage expects: the usage, with no choices.
func FromMistralStream(events io.Reader) io.Reader {
	reader := sse.NewReader(events)
	return &generator{next: func(out []byte) ([]byte, error) {
		event, err := reader.Next()
		if err != nil {
			return out, err
		}
		if in := gjson.ParseBytes(event.Data); !in.Get("usage").IsObject() || in.Get("choices.#").Int() == 0 {
			return append(out, event.Raw...), nil
		}
		finish, err := sjson.DeleteBytes(event.Data, "usage")
		if err != nil {
			return out, err
		}
		used, err := sjson.SetRawBytes(event.Data, "choices", []byte("[]"))
		return sse.Append(sse.Append(out, "", finish), "", used), err
	}}
}
