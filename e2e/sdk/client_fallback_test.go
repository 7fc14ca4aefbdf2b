package sdk

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/httpclient"
	"github.com/sluice/sluice/internal/llm/fakellm"
	"github.com/sluice/sluice/internal/testkit/servertest"
	"github.com/sluice/sluice/internal/testkit/testprog"
)

func startAPI(t *testing.T, h http.HandlerFunc) string {
	s := httptest.NewServer(h)
	t.Cleanup(s.Close)
	return s.URL
}

func chatClient(base string, options ...option.RequestOption) *openai.ChatCompletionService {
	client := openai.NewClient(append(options, option.WithBaseURL(base+"/v1"), option.WithAPIKey("caller"))...)
	return &client.Chat.Completions
}

func greeting(text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{Model: "gpt", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)}}
}

// complete makes a Chat call, and puts a stream together as the SDK does.
func complete(t *testing.T, chat *openai.ChatCompletionService, stream bool) *openai.ChatCompletion {
	t.Helper()
	params := greeting("Hello")
	if !stream {
		reply, err := chat.New(t.Context(), params)
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	var whole openai.ChatCompletionAccumulator
	events := chat.NewStreaming(t.Context(), params)
	defer events.Close()
	for events.Next() {
		if !whole.AddChunk(events.Current()) {
			t.Fatalf("the SDK rejects the chunk %s", events.Current().RawJSON())
		}
	}
	if events.Err() != nil {
		t.Fatal(events.Err())
	}
	return &whole.ChatCompletion
}

// behindARefusal returns a caller whose first target is out of credit and whose second replays reply.
func behindARefusal(t *testing.T, api, reply string) *openai.ChatCompletionService {
	broke := startAPI(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":{"type":"insufficient_quota"}}`, http.StatusTooManyRequests)
	})
	second := startAPI(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if sent := gjson.ParseBytes(body); sent.Get("model").Str != "theirs" || sent.Get("stream_options").Exists() {
			t.Errorf("%s was sent %s", api, body)
		} else if sent.Get("stream").Bool() {
			w.Header().Set("Content-Type", "text/event-stream")
		} else {
			w.Header().Set("Content-Type", "application/json")
		}
		io.WriteString(w, reply)
	})
	return chatClient(servertest.Gateway(t, fmt.Sprintf(
		"upstreams: [{targets: [{url: %q, api: openai, api_key: a}, {url: %q, api: %s, api_key: b, models: {gpt: theirs}}]}]", broke, second, api)))
}

func TestOpenAISDKReadsRecordedRepliesOfOtherProviders(t *testing.T) {
	for _, c := range []struct {
		file, text, finish, arguments string
		prompt, cached, output        int64
	}{
		{"anthropic-messages-cache-read-write.json", "Python is", "stop", "", 1532, 1111, 33},
		{"anthropic-messages-tool-use.json", "I'll get", "tool_calls", `{"city":"San Francisco","units":"fahrenheit"}`, 402, 0, 89},
		{"anthropic-messages-stream-cache-read.sse", "", "stop", "", 1169, 1165, 221},
		{"anthropic-messages-stream-thinking.sse", "Pouch", "stop", "", 46, 0, 133},
		{"anthropic-messages-stream-server-tool.sse", "I'll calculate", "stop", "", 4714, 0, 304},
		{"mistral-chat-cache-read.json", "", "stop", "", 268, 224, 5},
		{"mistral-chat-stream-thinking.sse", "", "stop", "", 10, 0, 232},
	} {
		t.Run(c.file, func(t *testing.T) {
			recorded, err := os.ReadFile(testprog.Samples(t, "llm", c.file))
			if err != nil {
				t.Fatal(err)
			}
			api, _, _ := strings.Cut(c.file, "-")
			got := complete(t, behindARefusal(t, api, string(recorded)), strings.HasSuffix(c.file, ".sse"))
			choice, used, arguments := got.Choices[0], got.Usage, ""
			for _, call := range choice.Message.ToolCalls {
				arguments += call.Function.Arguments
			}
			if text := choice.Message.Content; text == "" || !strings.Contains(text, c.text) || choice.FinishReason != c.finish || arguments != c.arguments {
				t.Errorf("got %q, %s, the arguments %q", text, choice.FinishReason, arguments)
			}
			if used.PromptTokens != c.prompt || used.PromptTokensDetails.CachedTokens != c.cached || used.CompletionTokens != c.output {
				t.Errorf("the usage is %d, %d cached, and %d", used.PromptTokens, used.PromptTokensDetails.CachedTokens, used.CompletionTokens)
			}
		})
	}
}

func TestOpenAISDKAssemblesToolCallsFromAMessagesStream(t *testing.T) {
	stream := ""
	for _, event := range []string{
		`"message_start","message":{"id":"msg_1","model":"theirs","usage":{"input_tokens":9}}`,
		`"content_block_start","index":0,"content_block":{"type":"tool_use","id":"t1","name":"weather","input":{}}`,
		`"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{\"city\":"}`,
		`"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"\"Oslo\"}"}`,
		`"content_block_stop","index":0`,
		`"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t2","name":"time","input":{}}`,
		`"content_block_stop","index":1`,
		`"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":4}`,
		`"message_stop"`,
	} {
		stream += `data: {"type":` + event + "}\n\n"
	}
	reply := complete(t, behindARefusal(t, "anthropic", stream), true)
	got := fmt.Sprint(reply.Choices[0].FinishReason, " ", reply.Usage.TotalTokens)
	for _, call := range reply.Choices[0].Message.ToolCalls {
		got += " " + call.ID + " " + call.Function.Name + call.Function.Arguments
	}
	if want := `tool_calls 13 t1 weather{"city":"Oslo"} t2 time{}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSDKsOverARetryingTransportDoNotMultiplyAttempts(t *testing.T) {
	var calls atomic.Int64
	base := startAPI(t, func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		http.Error(w, `{"type":"error","error":{"type":"overloaded_error","message":"Busy"}}`, 529)
	})
	config := httpclient.Config{Retry: httpclient.RetryConfig{FirstWait: time.Millisecond}}
	config.Fallback.Targets = []httpclient.Target{{URL: base, API: httpclient.Anthropic, APIKey: "k"}}
	client, err := httpclient.New(config)
	if err != nil {
		t.Fatal(err)
	}
	_, err = chatClient(base, option.WithHTTPClient(client)).New(t.Context(), greeting("Hello"))
	if e, ok := errors.AsType[*openai.Error](err); !ok || e.StatusCode != 529 || e.Message != "Busy" || calls.Swap(0) != 6 {
		t.Errorf("OpenAI's SDK got %v", err)
	}
	native := anthropic.NewClient(anthropicoption.WithBaseURL(base), anthropicoption.WithAPIKey("k"), anthropicoption.WithHTTPClient(client))
	_, err = native.Messages.New(t.Context(), anthropic.MessageNewParams{Model: "m", MaxTokens: 5})
	if e, ok := errors.AsType[*anthropic.Error](err); !ok || e.StatusCode != 529 || calls.Load() != 6 {
		t.Errorf("Anthropic's SDK got %v after %d calls", err, calls.Load())
	}
}

func TestAnSDKsStreamIsCachedThroughTranslation(t *testing.T) {
	model := new(fakellm.Provider)
	chat := chatClient(servertest.Gateway(t, fmt.Sprintf(
		"upstreams: [{cache: {ttl: 1h}, targets: [{url: %q, api: anthropic, api_key: k}]}]", startAPI(t, model.ServeHTTP))))
	for range 3 {
		if got := complete(t, chat, true).Choices[0].Message.Content; got != fakellm.DefaultReply || model.Calls() != 1 {
			t.Errorf("got %q after %d calls", got, model.Calls())
		}
	}
}
