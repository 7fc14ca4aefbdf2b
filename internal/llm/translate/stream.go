package translate

import (
	"errors"
	"io"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/llm/sse"
)

// FromMessagesStream reads a Messages stream as a Chat stream, event by event.
// A stream that stops short ends in [io.ErrUnexpectedEOF], never in "[DONE]".
func FromMessagesStream(events io.Reader, includeUsage bool) io.Reader {
	s := &stream{events: sse.NewReader(events), includeUsage: includeUsage, created: time.Now().Unix(), tool: -1}
	return &generator{next: s.next}
}

type stream struct {
	events       *sse.Reader
	includeUsage bool
	created      int64
	id, model    string
	used         usage
	begun, ended bool

	tool      int  // index of the latest tool call
	inTool    bool // the open block is that call
	arguments bool // and some of its arguments have been sent
}

func (s *stream) next(out []byte) ([]byte, error) {
	event, err := s.events.Next()
	if errors.Is(err, io.EOF) && !s.ended {
		err = io.ErrUnexpectedEOF
	}
	if err != nil || s.ended {
		return out, err
	}
	switch in := gjson.ParseBytes(event.Data); in.Get("type").Str {
	case "message_start":
		s.id, s.model = in.Get("message.id").Str, in.Get("message.model").Str
		s.used.update(in.Get("message.usage"))
	case "content_block_start":
		return s.startBlock(out, in.Get("content_block")), nil
	case "content_block_delta":
		if text := in.Get("delta.text").Str; text != "" {
			return s.delta(out, object{"content": text}, nil), nil
		}
		if part := in.Get("delta.partial_json").Str; part != "" && s.inTool {
			return s.argument(out, part), nil
		}
	case "content_block_stop":
		if s.inTool && !s.arguments {
			out = s.argument(out, "{}")
		}
		s.inTool = false
	case "message_delta":
		s.used.update(in.Get("usage"))
		if stop := in.Get("delta.stop_reason").Str; stop != "" {
			return s.delta(out, object{}, finishReason(stop)), nil
		}
	case "message_stop":
		if s.ended = true; s.includeUsage {
			out = s.chunk(out, object{"choices": []object{}, "usage": s.used.chat()})
		}
		return sse.Append(out, "", []byte("[DONE]")), nil
	case "error":
		s.ended = true
		return sse.Append(out, "", Error(0, event.Data)), nil
	}
	return out, nil
}

func (s *stream) startBlock(out []byte, block gjson.Result) []byte {
	if block.Get("type").Str != "tool_use" {
		return s.delta(out, object{"content": block.Get("text").Str}, nil)
	}
	s.tool++
	s.inTool, s.arguments = true, false
	call := toolCall(block, "")
	call["index"] = s.tool
	return s.delta(out, object{"tool_calls": []object{call}}, nil)
}

func (s *stream) argument(out []byte, part string) []byte {
	s.arguments = true
	return s.delta(out, object{"tool_calls": []object{{"index": s.tool, "function": object{"arguments": part}}}}, nil)
}

// delta adds the role to the first chunk. No chunk precedes the first block,
// so that an error before it is the first event and can be retried.
func (s *stream) delta(out []byte, delta object, finish any) []byte {
	if !s.begun {
		s.begun, delta["role"] = true, "assistant"
	}
	return s.chunk(out, object{"choices": []object{{"index": 0, "delta": delta, "logprobs": nil, "finish_reason": finish}}})
}

func (s *stream) chunk(out []byte, c object) []byte {
	c["id"], c["object"], c["created"], c["model"] = s.id, "chat.completion.chunk", s.created, s.model
	return sse.Append(out, "", encode(c))
}

// A generator reads the bytes that next appends, one call at a time.
type generator struct {
	next    func([]byte) ([]byte, error)
	pending []byte
	err     error
}

func (g *generator) Read(p []byte) (int, error) {
	for len(g.pending) == 0 {
		if g.err != nil {
			return 0, g.err
		}
		g.pending, g.err = g.next(g.pending)
	}
	n := copy(p, g.pending)
	g.pending = g.pending[n:]
	return n, nil
}
