package translate

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/tidwall/gjson"
)

// ToMessages turns a Chat request into a Messages request. That API requires
// an output cap, so maxTokens is used where the request has none.
func ToMessages(chat []byte, maxTokens int64) ([]byte, error) {
	in := gjson.ParseBytes(chat)
	out := object{"max_tokens": maxTokens}
	for key, v := range in.ForEach {
		if neutral(key.Str, v) {
			continue
		}
		var err error
		switch key.Str {
		case "model", "stream", "top_p":
			out[key.Str] = raw(v)
		case "temperature":
			if out[key.Str] = raw(v); v.Num > 1 { // Chat's scale runs to 2
				err = &Unsupported{key.Str}
			}
		case "max_tokens", "max_completion_tokens":
			out["max_tokens"] = cmp.Or(in.Get("max_completion_tokens").Int(), v.Int())
		case "stop":
			if out["stop_sequences"] = raw(v); !v.IsArray() {
				out["stop_sequences"] = []any{raw(v)}
			}
		case "user", "safety_identifier":
			out["metadata"] = object{"user_id": raw(v)}
		case "stream_options": // honoured when the reply is translated
			err = only(v, key.Str, "include_usage")
		case "messages":
			err = conversation(v, out)
		case "tools":
			out["tools"], err = tools(v)
		case "tool_choice", "parallel_tool_calls":
			if in.Get("tools.#").Int() > 0 {
				out["tool_choice"], err = toolChoice(in)
			}
		default:
			err = &Unsupported{key.Str}
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(out)
}

func tools(list gjson.Result) ([]object, error) {
	var out []object
	for i, tool := range list.Array() {
		at, f := index("tools", i), tool.Get("function")
		if tool.Get("type").Str != "function" {
			return nil, &Unsupported{at + ".type"}
		}
		if err := cmp.Or(only(tool, at, "type", "function"), only(f, at+".function", "name", "description", "parameters")); err != nil {
			return nil, err
		}
		t := object{"name": f.Get("name").Str, "input_schema": object{"type": "object", "properties": object{}}}
		if schema := f.Get("parameters"); len(schema.Map()) > 0 {
			t["input_schema"] = raw(schema)
		}
		if description := f.Get("description").Str; description != "" {
			t["description"] = description
		}
		out = append(out, t)
	}
	return out, nil
}

func toolChoice(in gjson.Result) (object, error) {
	var out object
	switch choice := in.Get("tool_choice"); {
	case choice.Str == "none":
		return object{"type": "none"}, nil
	case choice.Type == gjson.Null, choice.Str == "auto":
		out = object{"type": "auto"}
	case choice.Str == "required":
		out = object{"type": "any"}
	case choice.Get("type").Str == "function":
		out = object{"type": "tool", "name": choice.Get("function.name").Str}
	default:
		return nil, &Unsupported{"tool_choice"}
	}
	if in.Get("parallel_tool_calls").Type == gjson.False {
		out["disable_parallel_tool_use"] = true
	}
	return out, nil
}

func raw(v gjson.Result) json.RawMessage { return json.RawMessage(v.Raw) }

func index(list string, i int) string { return list + "[" + strconv.Itoa(i) + "]" }
