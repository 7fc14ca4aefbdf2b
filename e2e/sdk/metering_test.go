package sdk

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	openaioption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/sluice/sluice/internal/gateway"
	"github.com/sluice/sluice/internal/llm/fakellm"
	"github.com/sluice/sluice/internal/policy/config"
	"github.com/sluice/sluice/internal/policy/httpdoor"
	"github.com/sluice/sluice/internal/policy/rules"
)

const fiveWords = "one two three four five"

// meteredGateway serves a fake provider under one limit, and returns its URL.
func meteredGateway(t *testing.T, limit string) string {
	t.Helper()
	policy, err := config.Parse("policy.yaml", []byte("rules: [{name: chat, limits: ["+limit+"]}]"), config.Options{})
	if err != nil {
		t.Fatal(err)
	}
	enforcer, err := rules.Open(t.Context(), policy, rules.Options{})
	if err != nil {
		t.Fatal(err)
	}
	provider := httptest.NewServer(&fakellm.Provider{Reply: fiveWords})
	t.Cleanup(provider.Close)
	target, _ := url.Parse(provider.URL)
	front := httptest.NewServer(httpdoor.Handler(enforcer, gateway.New(target, gateway.Options{Transport: gateway.NewTransport(time.Minute)})))
	t.Cleanup(front.Close)
	return front.URL
}

// A statusLog is an HTTP client's transport that notes the status of each attempt.
type statusLog struct{ statuses []int }

func (l *statusLog) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		l.statuses = append(l.statuses, reply.StatusCode)
	}
	return reply, err
}

// An sdkCall asks for five tokens in one of the ways that the SDKs can.
type sdkCall func(t *testing.T, base string, log *statusLog, retries int, prompt string) (string, error)

func meteredOpenAI(base string, log *statusLog, retries int) *openai.Client {
	client := openai.NewClient(openaioption.WithBaseURL(base+"/v1"), openaioption.WithAPIKey("test"),
		openaioption.WithMaxRetries(retries), openaioption.WithHTTPClient(&http.Client{Transport: log}))
	return &client
}

func meteredAnthropic(base string, log *statusLog, retries int) *anthropic.Client {
	client := anthropic.NewClient(anthropicoption.WithBaseURL(base), anthropicoption.WithAPIKey("test"),
		anthropicoption.WithMaxRetries(retries), anthropicoption.WithHTTPClient(&http.Client{Transport: log}))
	return &client
}

func sdkCalls() map[string]sdkCall {
	chat := func(prompt string) openai.ChatCompletionNewParams {
		return openai.ChatCompletionNewParams{
			Model: "fake", MaxCompletionTokens: openai.Int(5), Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)},
		}
	}
	response := func(prompt string) responses.ResponseNewParams {
		return responses.ResponseNewParams{
			Model: "fake", MaxOutputTokens: openai.Int(5), Input: responses.ResponseNewParamsInputUnion{OfString: openai.String(prompt)},
		}
	}
	message := func(prompt string) anthropic.MessageNewParams {
		return anthropic.MessageNewParams{
			Model: "fake", MaxTokens: 5, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(prompt))},
		}
	}
	return map[string]sdkCall{
		"OpenAI chat": func(t *testing.T, base string, log *statusLog, retries int, prompt string) (string, error) {
			reply, err := meteredOpenAI(base, log, retries).Chat.Completions.New(t.Context(), chat(prompt))
			if err != nil {
				return "", err
			}
			return reply.Choices[0].Message.Content, nil
		},
		"OpenAI chat stream": func(t *testing.T, base string, log *statusLog, retries int, prompt string) (text string, _ error) {
			stream := meteredOpenAI(base, log, retries).Chat.Completions.NewStreaming(t.Context(), chat(prompt))
			defer stream.Close()
			for stream.Next() {
				text += stream.Current().Choices[0].Delta.Content // a usage chunk has no choice
			}
			return text, stream.Err()
		},
		"OpenAI response": func(t *testing.T, base string, log *statusLog, retries int, prompt string) (string, error) {
			reply, err := meteredOpenAI(base, log, retries).Responses.New(t.Context(), response(prompt))
			if err != nil {
				return "", err
			}
			return reply.OutputText(), nil
		},
		"OpenAI response stream": func(t *testing.T, base string, log *statusLog, retries int, prompt string) (text string, _ error) {
			stream := meteredOpenAI(base, log, retries).Responses.NewStreaming(t.Context(), response(prompt))
			defer stream.Close()
			for stream.Next() {
				text += stream.Current().AsResponseOutputTextDelta().Delta
			}
			return text, stream.Err()
		},
		"Anthropic message": func(t *testing.T, base string, log *statusLog, retries int, prompt string) (string, error) {
			reply, err := meteredAnthropic(base, log, retries).Messages.New(t.Context(), message(prompt))
			if err != nil {
				return "", err
			}
			return reply.Content[0].Text, nil
		},
		"Anthropic message stream": func(t *testing.T, base string, log *statusLog, retries int, prompt string) (string, error) {
			stream := meteredAnthropic(base, log, retries).Messages.NewStreaming(t.Context(), message(prompt))
			defer stream.Close()
			var reply anthropic.Message
			for stream.Next() {
				if err := reply.Accumulate(stream.Current()); err != nil {
					return "", err
				}
			}
			if len(reply.Content) == 0 {
				return "", errors.Join(stream.Err(), io.ErrUnexpectedEOF)
			}
			return reply.Content[0].Text, stream.Err()
		},
	}
}

// One retry is enough only if the SDK waits as long as it was told to: its own
// first pause is half a second.
func TestSDKsCompleteCallsAndWaitOutARefusal(t *testing.T) {
	for name, call := range sdkCalls() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			base, log := meteredGateway(t, "{rate: 5/800ms, unit: output-tokens}"), new(statusLog)
			// On a stalled machine the limit may refill between two calls.
			for calls := 0; !slices.Contains(log.statuses, http.StatusTooManyRequests); calls++ {
				if text, err := call(t, base, log, 1, "Count."); err != nil || text != fiveWords || calls == 50 {
					t.Fatalf("got %q, %v after statuses %v", text, err, log.statuses)
				}
			}
		})
	}
}

func TestSDKsRaiseTheirOwnErrors(t *testing.T) {
	describe := func(err error) string {
		if e, ok := errors.AsType[*openai.Error](err); ok {
			return e.Code + ": " + e.Message
		}
		if e, ok := errors.AsType[*anthropic.Error](err); ok {
			return string(e.Type())
		}
		return ""
	}
	for name, call := range sdkCalls() {
		tooLarge, exceeded := "cost_exceeds_limit: This request", "rate_limit_exceeded: Rate limit exceeded."
		if strings.HasPrefix(name, "Anthropic") {
			tooLarge, exceeded = "request_too_large", "rate_limit_error"
		}
		base, log := meteredGateway(t, "{rate: 100/h, unit: input-tokens}"), new(statusLog)
		_, err := call(t, base, log, 2, strings.Repeat(" word", 200))
		if !strings.HasPrefix(describe(err), tooLarge) || !slices.Equal(log.statuses, []int{413}) {
			t.Errorf("%s: a prompt that can never fit got %v after statuses %v", name, err, log.statuses)
		}
		if _, err := call(t, base, log, 0, strings.Repeat(" word", 80)); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if _, err := call(t, base, log, 0, strings.Repeat(" word", 80)); !strings.HasPrefix(describe(err), exceeded) {
			t.Errorf("%s: over the limit got %v", name, err)
		}
	}
}
