package llmapi

import (
	"fmt"
	"strings"
	"testing"
)

func parse(t *testing.T, api API, body string) *Request {
	t.Helper()
	r, err := ParseRequest(api, "/", []byte(body))
	if err != nil {
		t.Fatalf("%.100s: %v", body, err)
	}
	return r
}

func TestDetect(t *testing.T) {
	for path, want := range map[string]API{
		"/v1/chat/completions":                            Chat,
		"/V1//Chat/./Completions/":                        Chat,
		"/v1/chat;a=b/completions;c":                      Chat,
		"/openai/deployments/gpt/chat/completions":        Chat,
		"/v1/completions":                                 Completions,
		"/v1/responses":                                   Responses,
		"/v1/embeddings":                                  Embeddings,
		"/v1/messages":                                    Messages,
		"/v1beta/models/gemini-pro:generateContent":       Gemini,
		"/v1beta/models/gemini-pro:streamGenerateContent": Gemini,
		"/v1/messages/count_tokens":                       None,
		"/v1/threads/t1/messages":                         None,
		"/v1/models":                                      None,
	} {
		if got := Detect("POST", path); got != want || Detect("GET", path) != None {
			t.Errorf("%s: POST is %v and GET %v, want %v and none", path, got, Detect("GET", path), want)
		}
	}
}

func TestAModelInThePathWinsOverTheBody(t *testing.T) {
	for path, want := range map[string]string{
		"/v1/chat/completions":                            "cheap",
		"/openai/deployments/large/chat/completions":      "large",
		"/v1beta/models/gemini-pro:streamGenerateContent": "gemini-pro",
	} {
		r, err := ParseRequest(Detect("POST", path), path, []byte(`{"model":"cheap"}`))
		if err != nil || r.Model != want {
			t.Errorf("%s: got %+v, %v; want %s", path, r, err, want)
		}
	}
}

func TestOutputCap(t *testing.T) {
	const guess = 7
	for _, c := range []struct {
		api  API
		body string
		want int64
	}{
		{Chat, `{}`, guess},
		{Chat, `{"n":3}`, 3 * guess},
		{Chat, `{"max_tokens":100,"n":2}`, 200},
		{Chat, `{"max_tokens":1,"max_completion_tokens":50}`, 50},
		{Chat, `{"max_tokens":-5,"n":-2}`, guess},
		{Chat, `{"max_tokens":"NaN"}`, guess},
		{Chat, `{"max_tokens":"90"}`, 90},
		{Chat, `{"max_tokens":1e300,"n":1e300}`, MaxCount},
		{Completions, `{"max_tokens":10,"prompt":["a","b"],"best_of":3}`, 60},
		{Completions, `{"max_tokens":10,"prompt":[1,2,3]}`, 10},
		{Responses, `{"max_output_tokens":30}`, 30},
		{Embeddings, `{"max_tokens":30}`, 0},
		{Gemini, `{"generationConfig":{"maxOutputTokens":20,"candidateCount":2}}`, 40},
		{Gemini, `{"generationConfig":{"maxOutputTokens":1},"generation_config":{"max_output_tokens":20}}`, 20},
	} {
		if got := parse(t, c.api, c.body).Output(guess); got != c.want {
			t.Errorf("%v %s: got %d, want %d", c.api, c.body, got, c.want)
		}
	}
}

func TestUnreadableRequestsSayWhy(t *testing.T) {
	for body, want := range map[string]string{
		``:                                   "not valid JSON",
		`{"model":`:                          "not valid JSON",
		`{} {}`:                              "not valid JSON",
		strings.Repeat("[", 1<<20):           "not valid JSON",
		`[]`:                                 "JSON object",
		`{"model":"a","model":"b"}`:          `"model" twice`,
		`{"model":null,"mod\u0065l":"b"}`:    `"model" twice`,
		`{"max_tokens":1,"max_tokens":9999}`: `"max_tokens" twice`,
		`{"model":"a","MODEL":"b"}`:          `write "model"`,
		`{"model":"` + strings.Repeat("m", 600) + `"}`:                    "model name",
		`{"stream_options":{"include_usage":true,"include_usage":false}}`: `"include_usage" twice`,
	} {
		if _, err := ParseRequest(Chat, "/", []byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %s", body, err, want)
		}
	}
}

func TestTextCountsWhereverItIsInThePrompt(t *testing.T) {
	text := strings.Repeat(" word", 500)
	for api, bodies := range map[API][]string{
		Chat: {
			`{"messages":[{"role":"user","content":%q}]}`,
			`{"messages":[{"role":"user","content":[{"type":"text","text":%q}]}]}`,
			`{"messages":[{"role":"assistant","tool_calls":[{"function":{"arguments":%q}}]}]}`,
			`{"tools":[{"type":"function","function":{"description":%q}}]}`,
			`{"messages":[],"messages":[{"content":"","content":%q}]}`,
			`{"messages":[[[[[[[[[[[[%q]]]]]]]]]]]]}`,
		},
		Completions: {`{"prompt":%q}`, `{"suffix":%q}`},
		Embeddings:  {`{"input":[%q]}`},
		Responses:   {`{"instructions":%q}`, `{"input":[{"type":"function_call_output","output":%q}]}`},
		Messages: {
			`{"system":[{"type":"text","text":%q}]}`,
			`{"messages":[{"content":[{"type":"tool_use","input":{"data":%q}}]}]}`,
			`{"messages":[{"content":[{"type":"tool_result","content":[{"type":"text","text":%q}]}]}]}`,
			`{"messages":[{"content":[{"type":"document","source":{"type":"text","data":%q}}]}]}`,
		},
		Gemini: {`{"contents":[{"parts":[{"text":%q}]}]}`, `{"systemInstruction":{"parts":[{"text":%q}]}}`},
	} {
		for _, body := range bodies {
			if got := parse(t, api, fmt.Sprintf(body, text)).Input(); got < 500 || got > 520 {
				t.Errorf("%v %s: %d tokens for 500 words", api, body, got)
			}
		}
	}
}

func TestMediaGetsAnEstimateAndIsNotCountedAsText(t *testing.T) {
	blob := strings.Repeat("iVBORw0KGgo", 20_000)
	for part, want := range map[string]int64{
		`{"type":"image_url","image_url":{"url":%q}}`:                                    imageTokens,
		`{"type":"input_image","image_url":%q}`:                                          imageTokens,
		`{"type":"input_audio","input_audio":{"data":%q}}`:                               audioTokens,
		`{"type":"file","file":{"file_data":%q}}`:                                        fileTokens,
		`{"type":"input_file","file_data":%q}`:                                           fileTokens,
		`{"type":"image","source":{"type":"base64","media_type":"image/png","data":%q}}`: imageTokens,
		`{"type":"document","source":{"type":"base64","data":%q}}`:                       fileTokens,
		`{"inlineData":{"mimeType":"audio/wav","data":%q}}`:                              audioTokens,
		`{"type":"image_generation_call","result":%q}`:                                   imageTokens,
		`{"type":"thinking","signature":%q}`:                                             0,
	} {
		body := `{"messages":[{"role":"user","content":[` + fmt.Sprintf(part, blob) + `]}]}`
		if got := parse(t, Chat, body).Input() - messageTokens - primingTokens; got != want {
			t.Errorf("%s: got %d, want %d", part, got, want)
		}
	}
}

func TestTokenIDsCountOneEach(t *testing.T) {
	if got := parse(t, Embeddings, `{"input":[[100000,200000],[3]]}`).Input(); got != 3 {
		t.Errorf("got %d, want 3", got)
	}
}

func TestAskForUsage(t *testing.T) {
	const asked = `{"stream":true,"stream_options":{"include_usage":true}}`
	for _, c := range []struct {
		api        API
		body, want string
	}{
		{Chat, `{"stream":true}`, asked},
		{Completions, `{"stream":true,"stream_options":null}`, asked},
		{Chat, `{"stream":true,"stream_options":{"include_usage":false}}`, asked},
		{Chat, `{"stream":true,"stream_options":{"x":1}}`, `{"stream":true,"stream_options":{"x":1,"include_usage":true}}`},
		{Chat, asked, asked},
		{Chat, `{}`, `{}`},
		{Mistral, `{"stream":true}`, `{"stream":true}`},
		{Messages, `{"stream":true}`, `{"stream":true}`},
	} {
		if got, changed := parse(t, c.api, c.body).AskForUsage(); string(got) != c.want || changed != (c.want != c.body) {
			t.Errorf("%v %s: got %s, %v", c.api, c.body, got, changed)
		}
	}
}
