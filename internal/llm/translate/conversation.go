package translate

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

type turn struct {
	Role    string   `json:"role"`
	Content []object `json:"content"`
}

// conversation sets the system prompt and the messages of a Messages request.
func conversation(messages gjson.Result, out object) error {
	var system []object
	var turns []turn
	for i, m := range messages.Array() {
		at := index("messages", i)
		role, blocks, err := message(m, at)
		switch last := len(turns) - 1; {
		case err != nil:
			return err
		case role == "system" && last >= 0:
			// Moving it to the front would change when it takes effect.
			return &Unsupported{at + ".role"}
		case role == "system":
			system = append(system, blocks...)
		case len(blocks) == 0:
		case last >= 0 && turns[last].Role == role:
			// The results of parallel tool calls have to share one turn.
			turns[last].Content = append(turns[last].Content, blocks...)
		default:
			turns = append(turns, turn{role, blocks})
		}
	}
	// Messages would continue a final assistant turn, where Chat starts a new one.
	if len(turns) == 0 || turns[len(turns)-1].Role != "user" {
		return &Unsupported{"messages"}
	}
	if out["messages"] = turns; system != nil {
		out["system"] = system
	}
	return nil
}

func message(m gjson.Result, at string) (role string, blocks []object, err error) {
	role = m.Get("role").Str
	if blocks, err = content(m.Get("content"), at+".content", role == "user"); err != nil {
		return "", nil, err
	}
	switch role {
	case "system", "developer":
		return "system", blocks, only(m, at, "role", "content")
	case "user":
		return role, blocks, only(m, at, "role", "content")
	case "assistant":
		calls, err := toolUses(m.Get("tool_calls"), at+".tool_calls")
		return role, append(blocks, calls...), cmp.Or(err, only(m, at, "role", "content", "tool_calls"))
	case "tool":
		result := object{"type": "tool_result", "tool_use_id": m.Get("tool_call_id").Str}
		if blocks != nil {
			result["content"] = blocks
		}
		// A result's name only repeats that of the call with its id.
		return "user", []object{result}, only(m, at, "role", "content", "tool_call_id", "name")
	}
	return "", nil, &Unsupported{at + ".role"}
}

// content leaves out empty text, which Messages rejects.
func content(c gjson.Result, at string, images bool) (blocks []object, err error) {
	if c.Type == gjson.String && c.Str != "" {
		return []object{{"type": "text", "text": raw(c)}}, nil
	}
	if c.Type == gjson.String {
		return nil, nil
	}
	for i, part := range c.Array() {
		at := index(at, i)
		switch kind := part.Get("type").Str; {
		case kind == "text":
			if text := part.Get("text"); text.Str != "" {
				blocks = append(blocks, object{"type": "text", "text": raw(text)})
			}
			err = only(part, at, "type", "text")
		case kind == "image_url" && images:
			var source object
			source, err = imageSource(part.Get("image_url"), at+".image_url")
			err = cmp.Or(err, only(part, at, "type", "image_url"))
			blocks = append(blocks, object{"type": "image", "source": source})
		default:
			err = &Unsupported{at + ".type"}
		}
		if err != nil {
			return nil, err
		}
	}
	return blocks, nil
}

func imageSource(image gjson.Result, at string) (object, error) {
	fields := []string{"url"}
	if image.Get("detail").Str == "high" { // the only way that Anthropic looks
		fields = append(fields, "detail")
	}
	if err := only(image, at, fields...); err != nil {
		return nil, err
	}
	address := image.Get("url").Str
	if strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://") {
		return object{"type": "url", "url": address}, nil
	}
	head, data, _ := strings.Cut(address, ";base64,")
	switch head {
	case "data:image/jpeg", "data:image/png", "data:image/gif", "data:image/webp":
		return object{"type": "base64", "media_type": strings.TrimPrefix(head, "data:"), "data": data}, nil
	}
	return nil, &Unsupported{at + ".url"}
}

func toolUses(calls gjson.Result, at string) (blocks []object, err error) {
	for i, call := range calls.Array() {
		f := call.Get("function")
		if !f.IsObject() {
			return nil, &Unsupported{index(at, i) + ".type"}
		}
		input := cmp.Or(f.Get("arguments").String(), "{}")
		if !json.Valid([]byte(input)) || !gjson.Parse(input).IsObject() {
			return nil, &Unsupported{index(at, i) + ".function.arguments"}
		}
		blocks = append(blocks, object{"type": "tool_use", "id": call.Get("id").Str, "name": f.Get("name").Str, "input": json.RawMessage(input)})
	}
	return blocks, nil
}
