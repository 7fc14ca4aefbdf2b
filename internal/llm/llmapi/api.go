// Package llmapi knows the wire formats of the LLM APIs: what a request will
// cost, what a reply says it did cost, and how each API words a refusal.
package llmapi

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
)

// An API is a format of requests and replies.
type API uint8

// The APIs. None is any endpoint that spends no tokens.
const (
	None API = iota
	Chat
	Completions
	Responses
	Embeddings
	Messages
	Mistral // Chat, with usage in every stream and errors of its own
	Gemini
	Custom // bodies are opaque, and the reply states its cost in a header
)

// Names returns the names that ParseAPI reads, in the order of the constants.
func Names() []string {
	return []string{
		"openai-chat", "openai-completions", "openai-responses", "openai-embeddings",
		"anthropic-messages", "mistral-chat", "gemini", "custom",
	}
}

// ParseAPI returns the API of a name.
func ParseAPI(name string) (API, error) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return None, fmt.Errorf("unknown API %q; write one of %s", name, strings.Join(Names(), ", "))
	}
	return API(i + 1), nil
}

func (a API) String() string {
	if a == None {
		return "none"
	}
	return Names()[a-1]
}

// Detect tells the API from the end of a decoded path, in any spelling that a
// lenient server would route to the same endpoint.
func Detect(method, urlPath string) API {
	if !strings.EqualFold(method, http.MethodPost) {
		return None
	}
	p := strings.ToLower(plainPath(urlPath))
	ends := func(suffix string) bool { return strings.HasSuffix(p, suffix) }
	switch {
	case ends("/chat/completions"):
		return Chat
	case ends("/completions"):
		return Completions
	case ends("/responses"), ends("/responses/compact"):
		return Responses
	case ends("/embeddings"):
		return Embeddings
	case ends("/messages") && !strings.Contains(p, "/threads/"):
		return Messages
	case ends(":generatecontent"), ends(":streamgeneratecontent"):
		return Gemini
	}
	return None
}

// plainPath drops ;parameters and redundant slashes.
func plainPath(p string) string {
	if strings.Contains(p, ";") {
		segments := strings.Split(p, "/")
		for i, segment := range segments {
			segments[i], _, _ = strings.Cut(segment, ";")
		}
		p = strings.Join(segments, "/")
	}
	return path.Clean(p)
}

// modelInPath returns the model of Gemini's /models/NAME:method and of Azure's
// /deployments/NAME/. Those servers ignore a model named in the body.
func modelInPath(api API, urlPath string) string {
	segments := strings.Split(plainPath(urlPath), "/")
	if api == Gemini {
		last := segments[len(segments)-1]
		return last[:max(0, strings.LastIndexByte(last, ':'))]
	}
	for i, segment := range segments[:len(segments)-1] {
		if strings.EqualFold(segment, "deployments") {
			return segments[i+1]
		}
	}
	return ""
}
