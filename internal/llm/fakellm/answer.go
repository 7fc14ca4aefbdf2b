package fakellm

import (
	"strings"

	"github.com/sluice/sluice/internal/llm/llmapi"
)

type (
	object = map[string]any
	list   = []any
)

// An answer is one reply, which can be written whole or as events.
type answer struct {
	*llmapi.Request
	words       []string
	cutShort    bool
	streamUsage bool
}

func (a *answer) whole() object {
	text := strings.Join(a.words, "")
	switch a.API {
	case llmapi.Embeddings:
		return object{
			"object": "list", "model": a.Model,
			"data":  list{object{"object": "embedding", "index": 0, "embedding": list{0.6, 0.8}}},
			"usage": object{"prompt_tokens": a.Input(), "total_tokens": a.Input()},
		}
	case llmapi.Messages:
		return a.message(list{object{"type": "text", "text": text}}, a.stopReason("end_turn", "max_tokens"), len(a.words))
	case llmapi.Responses:
		part := object{"type": "output_text", "text": text, "annotations": list{}}
		return object{
			"id": "resp_fake", "object": "response", "model": a.Model, "status": a.stopReason("completed", "incomplete"),
			"output": list{object{"id": "msg_fake", "type": "message", "role": "assistant", "content": list{part}}},
			"usage":  object{"input_tokens": a.Input(), "output_tokens": len(a.words), "total_tokens": a.total()},
		}
	case llmapi.Gemini:
		return a.candidate(text, len(a.words))
	}
	reply := a.completion("chat.completion", a.choice("message", text, a.stopReason("stop", "length")))
	reply["usage"] = a.completionUsage()
	return reply
}

func (a *answer) events() []object {
	switch a.API {
	case llmapi.Messages:
		return a.messageEvents()
	case llmapi.Responses:
		return a.responseEvents()
	case llmapi.Gemini:
		events := make([]object, len(a.words))
		for i, word := range a.words {
			events[i] = a.candidate(word, i+1)
		}
		return events
	}
	return a.completionEvents()
}

func (a *answer) total() int64 { return a.Input() + int64(len(a.words)) }

func (a *answer) stopReason(finished, cutShort string) string {
	if a.cutShort {
		return cutShort
	}
	return finished
}

func (a *answer) completion(kind string, choices list) object {
	if a.API == llmapi.Completions {
		kind = "text_completion"
	}
	return object{"id": "chatcmpl-fake", "object": kind, "created": 1, "model": a.Model, "choices": choices}
}

func (a *answer) choice(field, text string, finish any) list {
	if a.API == llmapi.Completions {
		return list{object{"index": 0, "text": text, "finish_reason": finish}}
	}
	return list{object{"index": 0, field: object{"role": "assistant", "content": text}, "finish_reason": finish}}
}

func (a *answer) completionUsage() object {
	return object{"prompt_tokens": a.Input(), "completion_tokens": len(a.words), "total_tokens": a.total()}
}

func (a *answer) completionEvents() (events []object) {
	const kind = "chat.completion.chunk"
	for _, word := range a.words {
		events = append(events, a.completion(kind, a.choice("delta", word, nil)))
	}
	events = append(events, a.completion(kind, a.choice("delta", "", a.stopReason("stop", "length"))))
	if a.streamUsage {
		last := a.completion(kind, list{})
		last["usage"] = a.completionUsage()
		events = append(events, last)
	}
	return events
}

func (a *answer) message(content list, stop any, output int) object {
	return object{
		"id": "msg_fake", "type": "message", "role": "assistant", "model": a.Model,
		"content": content, "stop_reason": stop,
		"usage": object{"input_tokens": a.Input(), "output_tokens": output},
	}
}

func (a *answer) messageEvents() []object {
	events := []object{
		{"type": "message_start", "message": a.message(list{}, nil, 1)},
		{"type": "content_block_start", "index": 0, "content_block": object{"type": "text", "text": ""}},
	}
	for _, word := range a.words {
		events = append(events, object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": word}})
	}
	stop := object{"stop_reason": a.stopReason("end_turn", "max_tokens")}
	return append(events,
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": stop, "usage": object{"output_tokens": len(a.words)}},
		object{"type": "message_stop"})
}

func (a *answer) responseEvents() []object {
	started := object{"id": "resp_fake", "object": "response", "model": a.Model, "status": "in_progress", "output": list{}}
	events := []object{{"type": "response.created", "response": started}}
	for _, word := range a.words {
		events = append(events, object{"type": "response.output_text.delta", "item_id": "msg_fake", "delta": word})
	}
	return append(events, object{"type": "response." + a.stopReason("completed", "incomplete"), "response": a.whole()})
}

func (a *answer) candidate(text string, output int) object {
	candidate := object{"content": object{"role": "model", "parts": list{object{"text": text}}}}
	if output == len(a.words) {
		candidate["finishReason"] = a.stopReason("STOP", "MAX_TOKENS")
	}
	return object{
		"candidates": list{candidate}, "modelVersion": a.Model,
		"usageMetadata": object{"promptTokenCount": a.Input(), "candidatesTokenCount": output},
	}
}
