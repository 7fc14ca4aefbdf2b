package translate

import (
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/tidwall/gjson"
)

const conversationWithTools = `{"model":"m","max_completion_tokens":50,"temperature":0.5,"stop":"END","n":1,"store":false,
"stream":true,"stream_options":{"include_usage":true},"tool_choice":"required","parallel_tool_calls":false,
"tools":[{"type":"function","function":{"name":"f","description":"d","parameters":{"type":"object"}}}],
"messages":[{"role":"developer","content":"Be brief"},
{"role":"user","content":[{"type":"text","text":"Look"},{"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}},
 {"type":"image_url","image_url":{"url":"https://example.com/a.png","detail":"auto"}}]},
{"role":"assistant","content":null,"refusal":null,"tool_calls":[
 {"id":"call_1","type":"function","function":{"name":"f","arguments":"{\"a\":1}"}},{"id":"call_2","type":"function","function":{"name":"f","arguments":""}}]},
{"role":"tool","tool_call_id":"call_1","content":"one"},{"role":"tool","tool_call_id":"call_2","content":""}]}`

func sameJSON(t *testing.T, got []byte, want string) {
	t.Helper()
	var a, b any
	if err := errors.Join(json.Unmarshal(got, &a), json.Unmarshal([]byte(want), &b)); err != nil || !reflect.DeepEqual(a, b) {
		t.Errorf("%v\ngot  %s\nwant %s", err, got, want)
	}
}

func TestChatBecomesMessages(t *testing.T) {
	got, err := ToMessages([]byte(conversationWithTools), 4096)
	if err != nil {
		t.Fatal(err)
	}
	sameJSON(t, got, `{"model":"m","max_tokens":50,"temperature":0.5,"stop_sequences":["END"],"stream":true,
"tool_choice":{"type":"any","disable_parallel_tool_use":true},"tools":[{"name":"f","description":"d","input_schema":{"type":"object"}}],
"system":[{"type":"text","text":"Be brief"}],
"messages":[{"role":"user","content":[{"type":"text","text":"Look"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}},
 {"type":"image","source":{"type":"url","url":"https://example.com/a.png"}}]},
{"role":"assistant","content":[{"type":"tool_use","id":"call_1","name":"f","input":{"a":1}},{"type":"tool_use","id":"call_2","name":"f","input":{}}]},
{"role":"user","content":[{"type":"tool_result","tool_use_id":"call_1","content":[{"type":"text","text":"one"}]},{"type":"tool_result","tool_use_id":"call_2"}]}]}`)

	got, _ = ToMessages([]byte(`{"model":"m","max_tokens":null,"messages":[{"role":"user","content":"Hi"}]}`), 4096)
	sameJSON(t, got, `{"model":"m","max_tokens":4096,"messages":[{"role":"user","content":[{"type":"text","text":"Hi"}]}]}`)
}

func TestWhatMessagesCannotCarryIsNamed(t *testing.T) {
	const hi = `"messages":[{"role":"user","content":"Hi"}]`
	for fields, want := range map[string]string{
		hi + `,"n":2`:                                    "n",
		hi + `,"seed":0`:                                 "seed",
		hi + `,"temperature":1.5`:                        "temperature",
		hi + `,"logit_bias":{"1":5}`:                     "logit_bias",
		hi + `,"invented_next_year":1`:                   "invented_next_year",
		hi + `,"response_format":{"type":"json_object"}`: "response_format",
		hi + `,"tools":[{"type":"function","function":{"name":"f","strict":true}}]`:         "tools[0].function.strict",
		`"messages":[{"role":"user","name":"ann","content":"Hi"}]`:                          "messages[0].name",
		`"messages":[{"role":"user","content":[{"type":"input_audio"}]}]`:                   "messages[0].content[0].type",
		`"messages":[{"role":"user","content":"Hi"},{"role":"system","content":"Now"}]`:     "messages[1].role",
		`"messages":[{"role":"user","content":"Hi"},{"role":"assistant","content":"Well"}]`: "messages",
		`"messages":[{"role":"assistant","tool_calls":[{"function":{"arguments":"{"}}]}]`:   "messages[0].tool_calls[0].function.arguments",
		`"messages":[7]`: "messages[0].role",
	} {
		_, err := ToMessages([]byte("{"+fields+"}"), 1)
		if e, ok := errors.AsType[*Unsupported](err); !ok || e.Field != want {
			t.Errorf("%s: got %v, want the field %s", fields, err, want)
		}
	}
}

func TestChatIsRewrittenForMistral(t *testing.T) {
	got, err := ToMistral([]byte(conversationWithTools))
	out := gjson.ParseBytes(got)
	if err != nil || out.Get("[stream_options,max_completion_tokens,store].#").Int() != 0 || out.Get("max_tokens").Int() != 50 || out.Get("messages.0.role").Str != "system" {
		t.Errorf("got %s, %v", got, err)
	}
	first, second := out.Get("messages.2.tool_calls.0.id").Str, out.Get("messages.2.tool_calls.1.id").Str
	if len(first) != 9 || first == second || first != out.Get("messages.3.tool_call_id").Str {
		t.Errorf("the tool calls became %s", out.Get("messages"))
	}
	if _, err := ToMistral([]byte(`{"store":true}`)); err == nil || !strings.Contains(err.Error(), `"store"`) {
		t.Errorf("a stored completion: %v", err)
	}
}

func TestErrorsTakeOpenAIsShape(t *testing.T) {
	for reply, want := range map[string]string{
		`{"type":"error","error":{"type":"rate_limit_error","message":"Slow"}}`: `"type":"rate_limit_error","message":"Slow","code":"rate_limit_exceeded"`,
		`{"object":"error","type":"invalid_model","message":"No"}`:              `"type":"invalid_model","message":"No","code":null`,
		`<html>`: `"type":"api_error","message":"Too Many Requests","code":null`,
		`{"error":{"message":"Cap","details":{"error_code":"enforced_spend_limit_reached"}}}`: `"type":"insufficient_quota","message":"Cap","code":"insufficient_quota"`,
	} {
		sameJSON(t, Error(429, []byte(reply)), `{"error":{"param":null,`+want+`}}`)
	}
}

func TestStopReasons(t *testing.T) {
	for stop, want := range map[string]string{"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls", "refusal": "content_filter"} {
		got, err := FromMessages([]byte(`{"content":[],"stop_reason":"` + stop + `"}`))
		if err != nil || gjson.GetBytes(got, "choices.0.finish_reason").Str != want {
			t.Errorf("%s: got %s, %v", stop, got, err)
		}
	}
}

func TestAStreamThatGoesWrongNeverLooksComplete(t *testing.T) {
	const start = `data: {"type":"message_start","message":{"id":"a"}}` + "\n\n" + `data: {"type":"content_block_delta","delta":{"text":"Hi"}}` + "\n\n"
	got, err := io.ReadAll(FromMessagesStream(iotest.OneByteReader(strings.NewReader(start)), true))
	if !errors.Is(err, io.ErrUnexpectedEOF) || !strings.Contains(string(got), `"content":"Hi"`) || strings.Contains(string(got), "[DONE]") {
		t.Errorf("cut short: %s, %v", got, err)
	}
	got, err = io.ReadAll(FromMessagesStream(strings.NewReader(start+`data: {"type":"error","error":{"type":"overloaded_error"}}`+"\n\n"), true))
	if err != nil || !strings.Contains(string(got), `data: {"error":{`) || strings.Contains(string(got), "[DONE]") {
		t.Errorf("an error event: %s, %v", got, err)
	}
}
