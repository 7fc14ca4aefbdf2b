package outbound

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/sluice/sluice/internal/algorithm"
	"github.com/sluice/sluice/internal/llm/llmapi"
	"github.com/sluice/sluice/internal/llm/translate"
)

// The APIs that a target can speak. With none, requests are passed on as they are.
const (
	OpenAI    = "openai"
	Anthropic = "anthropic"
	Mistral   = "mistral"
	Gemini    = "gemini"
)

// A Target is one place that can answer a call.
type Target struct {
	// Name is the host of URL if empty.
	Name string
	URL  *url.URL
	API  string
	// Key is sent in place of the caller's credentials.
	Key string
	// Models maps the callers' names to the target's. If it is not empty, the
	// target serves no other model.
	Models map[string]string
	Limits []algorithm.Spec
	// MaxTokens is the output cap for an API that needs one.
	MaxTokens int64
	// Admit, if set, says why a request may not go to the target.
	Admit func(*http.Request) error
}

// A target is a Target in use.
type target struct {
	Target
	pacer *Pacer
	// trusted targets get the caller's credentials.
	trusted bool
	strip   func(*http.Request)
}

func (t Target) check() error {
	switch {
	case t.URL == nil || t.URL.Host == "" || t.URL.Scheme != "http" && t.URL.Scheme != "https":
		return errors.New("the URL must be like https://api.example.com")
	case t.URL.User != nil:
		return errors.New("the URL must not hold a user or password: give the target a key")
	case t.API != "" && t.API != OpenAI && t.API != Anthropic && t.API != Mistral && t.API != Gemini:
		return fmt.Errorf("unknown API %q; write openai, anthropic, mistral or gemini", t.API)
	case strings.ContainsFunc(t.Key, func(r rune) bool { return r < ' ' || r > '~' }):
		return errors.New("the key holds a line break or another character that a header cannot")
	case t.MaxTokens < 1:
		return errors.New("the default output cap must be at least 1")
	}
	return nil
}

// speaks reports whether t takes calls of api, as they are or translated.
func (t *target) speaks(api llmapi.API) bool {
	switch t.API {
	case OpenAI:
		return api != llmapi.Messages && api != llmapi.Gemini
	case Anthropic:
		return api == llmapi.Chat || api == llmapi.Messages
	case Mistral:
		return api == llmapi.Chat || api == llmapi.Embeddings || api == llmapi.Completions
	case Gemini:
		return api == llmapi.Gemini
	}
	return true
}

// translates reports whether c changes its format on the way to t.
func (t *target) translates(c *call) bool {
	return c.model != nil && c.model.API == llmapi.Chat && (t.API == Anthropic || t.API == Mistral)
}

// carry returns c as t has to receive it, or why t cannot take it.
func (t *target) carry(c *call) (*call, error) {
	if t.Admit != nil {
		if err := t.Admit(c.req); err != nil {
			return nil, err
		}
	}
	req, body := c.req.Clone(c.req.Context()), c.body
	if req.Header == nil {
		req.Header = http.Header{}
	}
	api := llmapi.Detect(req.Method, req.URL.Path)
	var err error
	switch {
	case c.model != nil && !t.speaks(api):
		return nil, fmt.Errorf("it does not speak %s", api)
	case c.model != nil:
		body, err = t.rewrite(c, req.URL)
	case api != llmapi.None && len(t.Models) > 0:
		err = errors.New(`it has a list of models, and the field "model" cannot be read: send one uncompressed JSON object of at most 32 MiB`)
	}
	if err != nil {
		return nil, err
	}
	t.address(req)
	if !c.whole {
		return &call{req: req}, nil
	}
	if !t.translates(c) && len(t.Models) == 0 {
		return &call{req: req, body: body, whole: true, model: c.model}, nil
	}
	return newCall(req, body), nil
}

// rewrite returns the body of a model call for t, and changes the path to match.
func (t *target) rewrite(c *call, u *url.URL) (body []byte, err error) {
	body = c.body
	if len(t.Models) > 0 {
		name, ok := t.Models[c.model.Model]
		if !ok {
			return nil, fmt.Errorf(`its models lack %.80q, the value of the field "model"`, c.model.Model)
		}
		for _, place := range [...]string{"/deployments/%s/", "/models/%s:"} { // Azure and Gemini
			u.Path = strings.Replace(u.Path, fmt.Sprintf(place, c.model.Model), fmt.Sprintf(place, name), 1)
		}
		if gjson.GetBytes(body, "model").Exists() {
			if body, err = sjson.SetBytes(body, "model", name); err != nil {
				return nil, err
			}
		}
	}
	switch {
	case !t.translates(c):
		return body, nil
	case t.API == Mistral:
		return translate.ToMistral(body)
	}
	base, ok := strings.CutSuffix(strings.TrimRight(u.Path, "/"), "/chat/completions")
	if !ok {
		return nil, errors.New("the path does not end in /chat/completions")
	}
	u.Path = base + "/messages"
	return translate.ToMessages(body, t.MaxTokens)
}

// address points req at t, with the credentials that t is to see and no others.
func (t *target) address(req *http.Request) {
	if !t.trusted && t.strip != nil {
		t.strip(req)
	}
	u := *t.URL
	u.Path = strings.TrimSuffix(u.Path, "/") + req.URL.Path
	u.RawPath = strings.TrimSuffix(t.URL.EscapedPath(), "/") + req.URL.EscapedPath()
	var query []string
	for pair := range strings.SplitSeq(req.URL.RawQuery, "&") {
		name, _, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); pair != "" && (t.trusted || !isCredential(name)) {
			query = append(query, pair)
		}
	}
	if u.RawQuery != "" {
		query = append([]string{u.RawQuery}, query...)
	}
	u.RawQuery = strings.Join(query, "&")
	req.URL, req.Host = &u, ""

	if !t.trusted {
		maps.DeleteFunc(req.Header, func(name string, _ []string) bool {
			// An override would turn a request that was admitted into another.
			return isCredential(name) || t.Admit != nil && strings.Contains(name, "-Method")
		})
	}
	if t.API == Anthropic {
		req.Header.Set("Anthropic-Version", cmp.Or(req.Header.Get("Anthropic-Version"), "2023-06-01"))
	}
	switch {
	case t.Key == "":
	case t.API == Anthropic:
		req.Header.Set("X-Api-Key", t.Key)
	case t.API == Gemini:
		req.Header.Set("X-Goog-Api-Key", t.Key)
	default:
		req.Header.Set("Authorization", "Bearer "+t.Key)
	}
}

// conceal removes the reply headers that belong to the account of t's key.
func (t *target) conceal(h http.Header) {
	if t.Key == "" {
		return
	}
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return isCredential(name) || name == "Set-Cookie" || name == "Anthropic-Organization-Id" || name == "Anthropic-Workspace-Id"
	})
}

// restore turns the reply of t into the format that c was made in.
func (t *target) restore(c *call, resp *http.Response) error {
	if !t.translates(c) {
		return nil
	}
	wantsUsage := gjson.GetBytes(c.body, "stream_options.include_usage").Bool()
	switch stream := llmapi.IsStream(resp.Header); {
	case resp.StatusCode >= 400:
		return replaceBody(resp, func(body []byte) ([]byte, error) { return translate.Error(resp.StatusCode, body), nil })
	case resp.StatusCode != http.StatusOK, t.API == Mistral && (!stream || !wantsUsage):
		return nil
	case !stream:
		return replaceBody(resp, translate.FromMessages)
	case t.API == Mistral:
		resp.Body = readCloser{translate.FromMistralStream(resp.Body), resp.Body}
	default:
		resp.Body = readCloser{translate.FromMessagesStream(resp.Body, wantsUsage), resp.Body}
	}
	resp.ContentLength = -1
	resp.Header.Del("Content-Length")
	return nil
}

func replaceBody(resp *http.Response, convert func([]byte) ([]byte, error)) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, MaxBody))
	_ = resp.Body.Close()
	if err == nil {
		body, err = convert(body)
	}
	if err != nil {
		return fmt.Errorf("reading the reply: %w", err)
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Set("Content-Type", "application/json")
	resp.Header.Set("Content-Length", fmt.Sprint(len(body)))
	return nil
}
